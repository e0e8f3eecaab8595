"""The debugger as a Python object."""

import itertools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self

from gcnsim.api.module import Kernel
from gcnsim.debug.criteria import ALL_WAVES
from gcnsim.debug.cursor import Cursor
from gcnsim.debug.expressions import Expression, narrowed
from gcnsim.debug.names import arguments_of, variables_of
from gcnsim.debug.probe import Space
from gcnsim.debug.replay import Replay, Script
from gcnsim.debug.source.code import Code, Frame
from gcnsim.debug.source.locations import Locations
from gcnsim.debug.stepping import Step
from gcnsim.debug.stops import Breakpoint, Stop
from gcnsim.debug.storage import Storage
from gcnsim.debug.timeline import Timeline
from gcnsim.debug.view import View
from gcnsim.debug.waves import Wave
from gcnsim.device.options import LaunchOptions, whole_number
from gcnsim.device.run import Finding
from gcnsim.errors import Error
from gcnsim.semantics.state import LANES

MOST_WATCHED = 1 << 16  # bytes: all of LDS


class Debugger:
    """Made by `gcnsim.debug`. It starts before the first instruction of wave 0."""

    def __init__(self, kernel: Kernel, arguments: Sequence[Any], options: LaunchOptions) -> None:
        script = Script(kernel, arguments, options)
        launch, self._grid = script.launch, script.grid
        self._code = Code(launch.places.images)
        self._locations = Locations(self._code, launch.kernel.image)
        self._arguments = arguments_of(launch, arguments)
        by_position = {f"arg{n}": term for n, (_, term) in enumerate(self._arguments)}
        self._names = {**variables_of(launch), **by_position, **dict(self._arguments)}
        self.breakpoints: dict[int, Breakpoint] = {}
        """And watchpoints, by number. To delete one, remove it."""
        self._numbers, self._timeline = itertools.count(1), Timeline(script)
        self._finalizer = weakref.finalize(self, self._timeline.close)
        self._cursor = Cursor(self._timeline, self._names, self.breakpoints)
        if traps := dict.fromkeys(self._code.debug_traps()):
            self._add(Breakpoint(0, "__builtin_debugtrap", None, None, _levels=traps))
        with self._timeline.interruptible():
            self._cursor.begin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """It can then be examined, but not moved."""
        self._finalizer()

    def break_at(
        self, location: int | str, *, wave: int | str | None = None, condition: str | None = None
    ) -> Breakpoint:
        """At a pc, "symbol", "symbol+0x2c" or "file:line"."""
        levels = self._locations.resolve(location, self._here)
        number = None if wave is None else self._grid.number_of(wave)
        waves = ALL_WAVES if number is None else range(number, number + 1)
        what = location if isinstance(location, str) else hex(location)
        return self._add(Breakpoint(0, what, number, condition, _waves=waves, _levels=levels))

    def watch(
        self, expression: str, *, wave: int | str | None = None, condition: str | None = None
    ) -> Breakpoint:
        """Registers, LDS and scratch are those of `wave`, by default the selected one. Global
        memory is watched for changes by `wave`, by default by any.
        """
        view = self._view
        storage = Expression(expression).term(view)
        if not isinstance(storage, Storage):
            raise Error(f"{expression} is no register and no place in memory, so it never changes")
        if (size := storage.size * (LANES if storage.by_lane else 1)) > MOST_WATCHED:
            raise Error(
                f"{expression} has {size:,} bytes, and at most {MOST_WATCHED:,} are watched"
            )
        view.read(storage)  # which holds it against its bounds
        number = self._cursor.wave if wave is None else self._grid.number_of(wave)
        point = Breakpoint(0, expression, number, condition, _watched=storage)
        point._waves = range(number, number + 1)
        if storage.space is Space.LDS:
            point._waves = self._grid.neighbours_of(number)
        elif storage.space is Space.GLOBAL and wave is None:
            point.wave, point._waves = None, ALL_WAVES
        return self._add(point)

    def resume(self, *, reverse: bool = False) -> Stop:
        """Run all waves, to a breakpoint, a watchpoint, a finding, a fault or the end."""
        with self._moving(reverse):
            self._cursor.backward() if reverse else self._cursor.forward()
        return self.stop

    def step(
        self,
        count: int = 1,
        *,
        by: Literal["instruction", "line"] = "instruction",
        over: bool = False,
        reverse: bool = False,
    ) -> Stop:
        """Move the selected wave, into calls or `over` them. Others run when it is their turn."""
        count = whole_number("count", count, 1)
        if by not in ("instruction", "line"):
            raise Error(f"a step is by 'instruction' or by 'line', not by {by!r}")
        stride = count if by == "instruction" and not over else 1
        with self._moving(reverse):
            for _ in range(count // stride):
                step = Step(self._cursor, self._code, over)
                if by == "line":
                    step.line_back() if reverse else step.line()
                else:
                    step.instructions_back(stride) if reverse else step.instructions(stride)
                if self.stop.reason != "step" or self._timeline.is_interrupted:
                    break
        return self.stop

    def finish(self, *, reverse: bool = False) -> Stop:
        """Until the selected wave's innermost function returns; in reverse, to its call."""
        with self._moving(reverse):
            Step(self._cursor, self._code, over=True).out(reverse)
        return self.stop

    def restart(self) -> Stop:
        """Go back to the start. A breakpoint that is there is hit."""
        with self._moving(reverse=True):
            self._timeline.restart()
            self._cursor.begin()
        return self.stop

    @property
    def stop(self) -> Stop:
        """Why it is where it is."""
        return self._cursor.stop

    @property
    def wave(self) -> Wave:
        """A copy of the selected wave as it is now."""
        return self._view.snapshot()

    @property
    def waves(self) -> list[Wave]:
        """Copies of all that are resident."""
        residents = self._replay.residents().values()
        return [View(self._replay, self._names, wave).snapshot() for wave in residents]

    def select(self, wave: int | str) -> Wave:
        number = self._grid.number_of(wave)
        if number not in self._replay.residents():
            raise Error(f"wave {number} is not resident now; a breakpoint for it stops where it is")
        self._cursor.wave, self._cursor.levels = number, None
        return self.wave

    def evaluate(self, expression: str) -> Any:
        """A number, or an array whose first axis is the lane's if each lane has a value."""
        return narrowed(Expression(expression).value(self._view).data)

    def backtrace(self) -> list[Frame]:
        """Of the selected wave, the innermost first."""
        view = self._view
        outer = (frame for pc in view.resident.calls for frame in self._code.frames(pc))
        return [*self._code.frames(view.pc, self._cursor.levels), *outer]

    def disassemble(self, where: int | str = "$pc") -> dict[int, str]:
        """By pc: a function, a line, "first..last", or the instructions around a pc."""
        places = self._replay.launch.places
        return {
            places.relative(pc): places.text(pc)
            for pc in self._locations.listing(where, self._here)
        }

    @property
    def instructions(self) -> int:
        """How many wave-instructions have run."""
        return self._replay.now

    @property
    def stdout(self) -> str:
        """What the kernel has printed so far."""
        return self._replay.running.host.stdout

    @property
    def findings(self) -> Sequence[Finding]:
        """Of the instructions that have run so far."""
        return self._replay.running.findings().reported

    @property
    def _replay(self) -> Replay:
        return self._timeline.replay

    @property
    def _view(self) -> View:
        return self._cursor.view

    @property
    def _here(self) -> int:
        """The selected wave's pc, or if that wave is gone another's."""
        residents = self._replay.residents()
        return self._replay.pc_of(residents.get(self._cursor.wave) or self._replay.current())

    def _add(self, point: Breakpoint) -> Breakpoint:
        if point.condition is not None:
            Expression(point.condition).check_names(self._view)
        point.number = next(self._numbers)
        self.breakpoints[point.number] = point
        return point

    @contextmanager
    def _moving(self, reverse: bool) -> Iterator[None]:
        if not self._finalizer.alive:
            raise Error("the debugger is closed")
        if not reverse and self._replay.outcome is not None:
            raise Error("the launch is over; it can go backwards, or start again")
        with self._timeline.interruptible():
            yield
