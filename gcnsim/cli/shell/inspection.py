"""The debugger's commands that look at a paused run, or change it."""

import itertools
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from gcnsim.cli.output import DOUBTFUL, say, say_output
from gcnsim.cli.shell.numbers import count_in, number_in, numbers_among
from gcnsim.cli.shell.prompt import Prompt, unabbreviated
from gcnsim.cli.shell.reports import Reports
from gcnsim.cli.shell.values import Format
from gcnsim.debug.debugger import Debugger
from gcnsim.debug.expressions import Expression, pointed_at, repeated
from gcnsim.debug.storage import Storage
from gcnsim.errors import Error

_ASSIGNMENT = re.compile(r"(?:var(?:iable)? +)?(.+?)(?<![=!<>])=(?!=)(.+)")
_LISTED_LINES = 10


class Inspection(Prompt):
    """A prompt with those commands. The docstring of each `do_` method is that command's help."""

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger, self.reports = debugger, Reports(debugger)
        self._displays: dict[int, str] = {}
        self._display_numbers = itertools.count(1)
        self._listed: tuple[str, int] | None = None  # the path and line at which `list` continues
        self._examined: Callable[[], None] | None = None  # what a bare `x` does next

    def do_wave(self, wave: str) -> None:
        """wave [WAVE]
        Select a wave. WAVE is 13, or (3,0,0)/1 for wave 1 of that workgroup.
        """
        if wave:
            self._debugger.select(wave)
        self.do_frame("")

    def do_lane(self, lane: str) -> None:
        """lane [LANE | all]
        Choose the lane whose values print shows.
        """
        debugger = self._debugger
        if lane:
            debugger.lane = None if lane == "all" else number_in(lane, "a lane")
        if debugger.lane is None:
            say("all lanes")
        else:
            is_active = debugger.view.active >> debugger.lane & 1
            say(f"lane {debugger.lane}" + ("" if is_active else ", which is inactive"))

    def do_frame(self, number: str) -> None:
        """frame [NUMBER]
        Show where the selected wave is, or choose the frame whose variables print shows.
        """
        if number:
            self._debugger.frame = number_in(number, "a frame")
        self._listed = None
        self.reports.frame() if self._debugger.frame else self.reports.position(in_full=True)

    def do_up(self, count: str) -> None:
        """up [COUNT]
        Choose the frame of the caller.
        """
        self._move_frame(count_in(count), "outermost")

    def do_down(self, count: str) -> None:
        """down [COUNT]
        Choose the frame that this one called.
        """
        self._move_frame(-count_in(count), "innermost")

    def do_set(self, text: str) -> None:
        """set [var] TARGET = EXPRESSION
        Change a register, memory or a variable. For example $s4 = 3, $v1.f32[5] = 0.5 or c[7] = 0.
        Going back to before this point undoes it, and passing the point again redoes it.
        """
        if not (match := _ASSIGNMENT.fullmatch(text)):
            raise Error("set takes a target, = and a value, as in: set $s4 = 3")
        self._debugger.assign(*match.groups())

    def do_backtrace(self, count: str) -> None:
        """backtrace [COUNT]
        List the calls that the selected wave is in.
        """
        self.reports.backtrace(count_in(count) if count else None)

    def do_print(self, text: str) -> None:
        """print[/FORMAT] EXPRESSION
        Show a value. Lanes that EXEC turns off are in parentheses.

        i  p->x  tile[threadIdx.x]     variables, in a build with -g
        $s4  $s[4:5]  $v1  $a0  $exec  $vcc  $scc  $m0  $mode  $pc  $wave
        $v1[3]                         lane 3
        $v1.f32  $v[2:3].f64           the same bits as u8..u64, i8..i64, f16, bf16, f32 or f64
        c  c[5]  c[5]@8  &c[5]  arg2   an argument or a device variable; 8 elements from c[5]
        mem[$s[8:9] + 4]               the dword at an address; also lds[64] and scratch[8]
        $s4 == 3 && $v0 > 70           C's operators

        FORMAT is x, t (binary), d, u or f, or a type.
        """
        form, expression = Format.split(text)
        if form.count is not None or form.letter == "i":
            raise Error("print takes no count and shows no instructions; x does")
        self.reports.value(expression, form)

    def do_x(self, text: str) -> None:
        """x[/FORMAT] ADDRESS
        Show memory. For example x/16f c, x/8xg $s[8:9], x/32f16 lds[0] or x/5i $pc.

        FORMAT is a count, a letter (x t d u f i), and a unit (b h w g) or a type.
        """
        if text:
            form, address = Format.split(text)
            if form.letter == "i":
                pc = self._debugger.locations.nearest(address or "$pc", self._debugger.selected_pc)
                self._examine_code(pc, form.count or 1)
            else:
                view = self._debugger.view
                first = pointed_at(Expression(address).term(view), view)
                self._examine(first, form)
        elif self._examined:
            self._examined()
        else:
            raise Error("x needs an address")
        self.repeat_line = "x"

    def do_display(self, text: str) -> None:
        """display[/FORMAT] EXPRESSION
        Print it at every stop.
        """
        if text:
            self.do_print(text)
            self._displays[next(self._display_numbers)] = text
        else:
            self._display()

    def do_undisplay(self, numbers: str) -> None:
        """undisplay [NUMBER...]
        Stop displaying. Without numbers, all.
        """
        for number in numbers_among(numbers, self._displays, "display"):
            self._displays.pop(number, None)

    def do_list(self, location: str) -> None:
        """list [LOCATION]
        Show source lines. They are around the pc, and then those that follow.
        """
        if location or not self._listed:
            debugger = self._debugger
            frame = None if location else debugger.backtrace()[debugger.frame]
            if frame and frame.path and frame.line:
                path, line = frame.path, frame.line
            else:
                path, line = debugger.locations.source_line(location or "$pc", debugger.selected_pc)
            self._listed = path, max(line - _LISTED_LINES // 2, 1)
        path, first = self._listed
        if not self.reports.source(path, range(first, first + _LISTED_LINES)):
            raise Error(f"{path} cannot be read, or has no line {first}")
        self._listed, self.repeat_line = (path, first + _LISTED_LINES), "list"

    def do_disassemble(self, text: str) -> None:
        """disassemble[/s] [WHERE]
        Show the instructions around the pc. Or those of a function, a line, FIRST..LAST, START,END
        or START,+BYTES; with /s, among their source lines.
        """
        where = re.sub(r"^/[sm]\b *", "", text)
        pcs = self._debugger.locations.listing(where or "$pc", self._debugger.selected_pc)
        self.reports.instructions(pcs, with_source=where != text)

    def do_info(self, text: str) -> None:
        """info TOPIC
        List waves, registers, breakpoints and more. TOPIC is waves, registers [NAME...],
        all-registers, breakpoints, args, locals, findings, display or output.
        """
        topic, *names = text.split() or [""]
        debugger, reports = self._debugger, self.reports
        next_up = debugger.stop.findings if debugger.stop.reason == "finding" else ()
        topics: dict[str, Callable[[], None]] = {
            "waves": reports.waves,
            "threads": reports.waves,
            "registers": lambda: reports.registers(with_vectors=False),
            "all-registers": lambda: reports.registers(with_vectors=True),
            "breakpoints": lambda: _each(reports.point, debugger.breakpoints.values()),
            "args": reports.arguments,
            "locals": lambda: reports.variables(debugger.locals),
            "findings": lambda: _each(
                partial(say, colour=DOUBTFUL), [*debugger.findings, *next_up]
            ),
            "display": lambda: _each(say, [f"{n}: {e}" for n, e in self._displays.items()]),
            "output": lambda: say_output(debugger.stdout),
        }
        if not topic:
            raise Error(f"info takes one of {', '.join(topics)}")
        topic = unabbreviated(topic, topics, "info")
        if names and topic.endswith("registers"):
            for name in names:
                reports.value(f"${name.removeprefix('$')}", Format(letter="x"))
        else:
            topics[topic]()

    def _move_frame(self, distance: int, end: str) -> None:
        debugger = self._debugger
        number = min(max(debugger.frame + distance, 0), len(debugger.backtrace()) - 1)
        if number == debugger.frame:
            raise Error(f"this is the {end} frame")
        debugger.frame, self._listed = number, None
        self.reports.frame()

    def _display(self) -> None:
        for text in self._displays.values():
            self.do_print(text)

    def _examine(self, first: Storage, form: Format) -> None:
        if form.kind:
            first = replace(first, is_raw=True).as_type(form.kind)
        storage = repeated(first, 1 if form.count is None else form.count)
        is_plain = storage.is_raw and not form.letter
        self.reports.memory(storage, replace(form, letter="x") if is_plain else form)
        following = replace(first, offset=storage.offset + storage.size)
        self._examined = lambda: self._examine(following, form)

    def _examine_code(self, pc: int, count: int) -> None:
        pcs = [each for each in self._debugger.code.function_around(pc) if each >= pc]
        self.reports.instructions(pcs[:count])
        self._examined = (lambda: self._examine_code(pcs[count], count)) if pcs[count:] else None


def _each(show: Callable[[Any], None], items: Collection[object]) -> None:
    for item in items:
        show(item)
    if not items:
        say("there are none")
