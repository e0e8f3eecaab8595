"""The debugger's commands that set breakpoints and move the run."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, Literal

from gcnsim.cli.output import say
from gcnsim.cli.shell.inspection import Inspection
from gcnsim.cli.shell.numbers import count_in, numbers_among
from gcnsim.debug.debugger import Debugger
from gcnsim.debug.stops import Breakpoint

_POINT = re.compile(r"(.*?)(?:\b(?:wave|thread) +([\d(][\d(), /]*?))? *(?:\bif\b(.*))?")
_MOTIONS = ("continue", "step", "next", "stepi", "nexti", "finish")


class Shell(Inspection):
    """The debugger's prompt, with all of its commands."""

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
        super().__init__(debugger)
        self._temporary: set[int] = set()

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
            for _ in range(count_in(count)):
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
        self._move(lambda: self._debugger.step(count_in(count), by=by, over=over, reverse=reverse))

    def _break(self, text: str) -> Breakpoint:
        location, wave, condition = _point(text)
        point = self._debugger.break_at(location or "$pc", wave=wave, condition=condition)
        self.reports.point(point)
        return point

    def _points(self, numbers: str) -> list[Breakpoint]:
        points = self._debugger.breakpoints
        return [points[number] for number in numbers_among(numbers, points, "breakpoint")]


def _point(text: str) -> tuple[str, str | None, str | None]:
    """Split text into a location or an expression, a wave and a condition."""
    match = _POINT.fullmatch(" ".join(text.split()))
    assert match
    return match[1].strip(), match[2], match[3] and match[3].strip()
