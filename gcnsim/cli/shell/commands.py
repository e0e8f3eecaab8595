"""The debugger's commands. Each reads its arguments, calls the `Debugger`, and shows the result."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

from gcnsim.cli.output import DOUBTFUL, say, say_output
from gcnsim.cli.shell.prompt import Prompt, unabbreviated
from gcnsim.cli.shell.reports import Reports
from gcnsim.cli.shell.values import Format
from gcnsim.debug.debugger import Debugger
from gcnsim.debug.expressions import Expression, pointed_at, repeated
from gcnsim.debug.stops import Breakpoint
from gcnsim.debug.storage import Storage
from gcnsim.errors import Error

_POINT = re.compile(r"(.*?)(?:\b(?:wave|thread) +([\d(][\d(), /]*?))? *(?:\bif\b(.*))?")
_ASSIGNMENT = re.compile(r"(?:var(?:iable)? +)?(.+?)(?<![=!<>])=(?!=)(.+)")
_LISTED_LINES = 10
_MOTIONS = ("continue", "step", "next", "stepi", "nexti", "finish")


class Shell(Prompt):
    """The debugger's prompt. The docstring of each `do_` method is that command's help."""

    ALIASES: ClassVar[Mapping[str, str]] = {
        "b": "break", "c": "continue", "s": "step", "n": "next", "si": "stepi", "ni": "nexti",
        "rc": "reverse-continue", "rs": "reverse-step", "rn": "reverse-next",
        "rsi": "reverse-stepi", "rni": "reverse-nexti", "fin": "finish", "r": "run",
        "u": "until", "advance": "until", "starti": "start", "d": "delete", "dis": "disable",
        "wa": "watch", "p": "print", "i": "info", "l": "list", "bt": "backtrace",
        "where": "backtrace", "f": "frame", "t": "wave", "thread": "wave", "exit": "quit",
    }  # fmt: skip
    REPEATED = frozenset({*_MOTIONS, *(f"reverse-{name}" for name in _MOTIONS), "print"})

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self._debugger, self.reports = debugger, Reports(debugger)
        self._temporary: set[int] = set()
        self._displays: dict[int, str] = {}
        self._display_numbers = itertools.count(1)
        self._listed: tuple[str, int] | None = None  # the path and line at which `list` continues
        self._examined: Callable[[], None] | None = None  # what a bare `x` does next

    def run(self, script: Iterable[str], then_prompt: bool) -> None:
        self.reports.stop()
        super().run(script, then_prompt)

    def do_break(self, text: str) -> None:
        """break [LOCATION] [wave WAVE] [if CONDITION]
        Stop at a pc, a symbol or a source line. LOCATION is *0x1a2c, vadd, vadd+0x2c, vadd.cl:5 or
        5, and by default the pc. WAVE is 13, or (3,0,0)/1 for wave 1 of that workgroup.
        """
        self._break(text)

    def do_tbreak(self, text: str) -> None:
        """tbreak [LOCATION] [wave WAVE] [if CONDITION]
        Break once.
        """
        self._temporary.add(self._break(text).number)

    def do_watch(self, text: str) -> None:
        """watch EXPRESSION [wave WAVE] [if CONDITION]
        Stop when a register or memory changes. For example $s4, $v1[3], c[70] or lds[64]@16.
        Registers, LDS and scratch are by default those of the selected wave.
        """
        expression, wave, condition = _point(text)
        self.reports.point(self._debugger.watch(expression, wave=wave, condition=condition))

    def do_rwatch(self, text: str) -> None:
        """rwatch EXPRESSION [wave WAVE] [if CONDITION]
        Stop when memory is read. For example a[70] or tile[3].
        """
        expression, wave, condition = _point(text)
        point = self._debugger.watch(expression, wave=wave, condition=condition, reads=True)
        self.reports.point(point)

    def do_condition(self, text: str) -> None:
        """condition NUMBER [CONDITION]
        Give a breakpoint a condition, or take it away.
        """
        number, _, condition = text.partition(" ")
        [point] = self._points(number or "none")
        if condition:
            self._debugger.check_condition(point, condition)
        point.condition = condition or None
        self.reports.point(point)

    def do_delete(self, numbers: str) -> None:
        """delete [NUMBER...]
        Remove breakpoints and watchpoints. Without numbers, all.
        """
        for point in self._points(numbers):
            self._debugger.breakpoints.pop(point.number, None)

    def do_disable(self, numbers: str) -> None:
        """disable [NUMBER...]
        Turn breakpoints off.
        """
        for point in self._points(numbers):
            point.enabled = False

    def do_enable(self, numbers: str) -> None:
        """enable [NUMBER...]
        Turn breakpoints on again.
        """
        for point in self._points(numbers):
            point.enabled = True

    def do_run(self, _: str) -> None:
        """run
        Start again, and continue.
        """
        self._move(lambda: self._debugger.restart().reason != "start" or self._debugger.resume())

    def do_start(self, _: str) -> None:
        """start
        Go back to the first instruction.
        """
        self._move(self._debugger.restart)

    def do_continue(self, count: str) -> None:
        """continue [COUNT]
        Run all waves until something stops them. With a count, to that many hits.
        """
        self._resume(count, reverse=False)

    def do_reverse_continue(self, count: str) -> None:
        """reverse-continue [COUNT]
        Go back to the last breakpoint, change or finding.
        """
        self._resume(count, reverse=True)

    def do_until(self, location: str) -> None:
        """until LOCATION
        Continue until the selected wave gets there.
        """
        point = self._debugger.break_at(location, wave=self._debugger.wave.number)
        try:
            self._move(self._debugger.resume)
        finally:
            del self._debugger.breakpoints[point.number]

    def do_step(self, count: str) -> None:
        """step [COUNT]
        Run the selected wave for a source line, into calls. Without lines, for an instruction.
        """
        self._step(count, "line")

    def do_next(self, count: str) -> None:
        """next [COUNT]
        Run it for a source line, over calls.
        """
        self._step(count, "line", over=True)

    def do_stepi(self, count: str) -> None:
        """stepi [COUNT]
        Run it for an instruction.
        """
        self._step(count, "instruction")

    def do_nexti(self, count: str) -> None:
        """nexti [COUNT]
        Run it for an instruction, over a call.
        """
        self._step(count, "instruction", over=True)

    def do_finish(self, _: str) -> None:
        """finish
        Run it until its innermost function returns.
        """
        self._move(self._debugger.finish)

    def do_reverse_step(self, count: str) -> None:
        """reverse-step [COUNT]
        Go back to the start of the line before, into calls.
        """
        self._step(count, "line", reverse=True)

    def do_reverse_next(self, count: str) -> None:
        """reverse-next [COUNT]
        Go back to the start of the line before, over calls.
        """
        self._step(count, "line", over=True, reverse=True)

    def do_reverse_stepi(self, count: str) -> None:
        """reverse-stepi [COUNT]
        Go back by an instruction.
        """
        self._step(count, "instruction", reverse=True)

    def do_reverse_nexti(self, count: str) -> None:
        """reverse-nexti [COUNT]
        Go back by an instruction, over a call.
        """
        self._step(count, "instruction", over=True, reverse=True)

    def do_reverse_finish(self, _: str) -> None:
        """reverse-finish
        Go back to the call of the innermost function.
        """
        self._move(lambda: self._debugger.finish(reverse=True))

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
            debugger.lane = None if lane == "all" else _number(lane, "a lane")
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
            self._debugger.frame = _number(number, "a frame")
        self._listed = None
        self.reports.frame() if self._debugger.frame else self.reports.position(in_full=True)

    def do_up(self, count: str) -> None:
        """up [COUNT]
        Choose the frame of the caller.
        """
        self._move_frame(_count(count), "outermost")

    def do_down(self, count: str) -> None:
        """down [COUNT]
        Choose the frame that this one called.
        """
        self._move_frame(-_count(count), "innermost")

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
        self.reports.backtrace(_count(count) if count else None)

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
        for number in _among(numbers, self._displays, "display"):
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

    def _move(self, motion: Callable[[], object]) -> None:
        """Make a movement, and show where it ended, even if Ctrl-C or a bad condition ended it."""
        before = self._debugger.stop
        try:
            motion()
        except KeyboardInterrupt:
            has_stayed = self._debugger.stop is before
            say("\ninterrupted on the way back; nothing has moved" if has_stayed else "")
            raise
        finally:
            if self._debugger.stop is not before:
                self._arrived()

    def _arrived(self) -> None:
        self._listed = None
        self.reports.stop()
        self._drop_temporaries()
        if self._debugger.stop.reason not in ("end", "wave-end"):
            self._display()

    def _resume(self, count: str, reverse: bool) -> None:
        def motion() -> None:
            for _ in range(_count(count)):
                stop = self._debugger.resume(reverse=reverse)
                if stop.reason not in ("breakpoint", "watchpoint"):
                    break
                self._drop_temporaries()

        self._move(motion)

    def _drop_temporaries(self) -> None:
        for hit in self._debugger.stop.hits:
            if hit.breakpoint.number in self._temporary:
                self._debugger.breakpoints.pop(hit.breakpoint.number, None)

    def _step(
        self,
        count: str,
        by: Literal["instruction", "line"],
        over: bool = False,
        reverse: bool = False,
    ) -> None:
        self._move(lambda: self._debugger.step(_count(count), by=by, over=over, reverse=reverse))

    def _break(self, text: str) -> Breakpoint:
        location, wave, condition = _point(text)
        point = self._debugger.break_at(location or "$pc", wave=wave, condition=condition)
        self.reports.point(point)
        return point

    def _points(self, numbers: str) -> list[Breakpoint]:
        points = self._debugger.breakpoints
        return [points[number] for number in _among(numbers, points, "breakpoint")]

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


def _point(text: str) -> tuple[str, str | None, str | None]:
    """Split text into a location or an expression, a wave and a condition."""
    match = _POINT.fullmatch(" ".join(text.split()))
    assert match
    return match[1].strip(), match[2], match[3] and match[3].strip()


def _each(show: Callable[[Any], None], items: Collection[object]) -> None:
    for item in items:
        show(item)
    if not items:
        say("there are none")


def _number(text: str, what: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text):
        raise Error(f"{what} is a whole number, not {text}")
    return int(text)


def _count(text: str) -> int:
    if not re.fullmatch(r"|[1-9]\d{0,17}", text):
        raise Error(f"a count is a positive whole number, not {text}")
    return int(text or 1)


def _among(numbers: str, known: Iterable[int], noun: str) -> list[int]:
    """Parse the numbers of known items. No numbers means all of them."""
    by_name = {str(number): number for number in known}
    for number in numbers.split():
        if number not in by_name:
            raise Error(f"there is no {noun} {number}")
    return [by_name[number] for number in numbers.split() or by_name]
