"""The debugger as a Python object."""

import itertools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self

from gcnsim.api.module import Kernel
from gcnsim.debug.assignment import writes_for
from gcnsim.debug.criteria import ALL_WAVES
from gcnsim.debug.cursor import Cursor
from gcnsim.debug.expressions import Expression
from gcnsim.debug.names import Names
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.replay import Replay, Script
from gcnsim.debug.source.code import LoadedCode, StackFrame
from gcnsim.debug.source.locations import Locations
from gcnsim.debug.source.objects import SourceObject
from gcnsim.debug.stepping import StepCommand
from gcnsim.debug.stops import Breakpoint, Stop
from gcnsim.debug.storage import Storage
from gcnsim.debug.timeline import Timeline
from gcnsim.debug.view import WaveView
from gcnsim.debug.waves import Wave
from gcnsim.device.options import LaunchOptions, whole_number
from gcnsim.device.run import Finding
from gcnsim.errors import Error
from gcnsim.semantics.state import LANES

MOST_WATCHED = 1 << 16  # bytes


class Debugger:
    """A launch that can be paused, inspected and moved either way. `gcnsim.debug` makes one."""

    def __init__(self, kernel: Kernel, arguments: Sequence[Any], options: LaunchOptions) -> None:
        script = Script(kernel, arguments, options)
        launch, self._grid = script.launch, script.grid
        self.code = LoadedCode(launch.places.images)
        self._names = Names(launch, arguments, self.code)
        self.arguments = self._names.arguments
        self.breakpoints: dict[int, Breakpoint] = {}  # by number; it holds watchpoints too
        self._numbers, self._timeline = itertools.count(1), Timeline(script)
        self._finalizer = weakref.finalize(self, self._timeline.close)
        self._cursor = Cursor(self._timeline, self._names, self.breakpoints)
        self.locations = Locations(self.code, launch.kernel.image, self._cursor.shown_file)
        if traps := dict.fromkeys(self.code.debug_traps()):
            self._add(Breakpoint(0, "__builtin_debugtrap", None, None, levels=traps))
        with self._timeline.interruptible():
            self._cursor.begin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the run. It can then still be examined, but not moved."""
        self._finalizer()

    def break_at(
        self, location: int | str, *, wave: int | str | None = None, condition: str | None = None
    ) -> Breakpoint:
        """Set a breakpoint at a pc, "symbol", "symbol+0x2c" or "file:line"."""
        found = self.locations.resolve(location, self.selected_pc).items()
        levels = {self.code.past_prologue(pc) if level else pc: level for pc, level in found}
        number = None if wave is None else self._grid.number_of(wave)
        waves = ALL_WAVES if number is None else range(number, number + 1)
        what = location if isinstance(location, str) else hex(location)
        return self._add(Breakpoint(0, what, number, condition, waves=waves, levels=levels))

    def watch(
        self,
        expression: str,
        *,
        wave: int | str | None = None,
        condition: str | None = None,
        reads: bool = False,
    ) -> Breakpoint:
        """Set a watchpoint for changes, or for `reads`.

        Registers, LDS and scratch are those of `wave`, by default the selected one. Global memory
        is watched for accesses by `wave`, by default by any.
        """
        view = self.view
        storage = Expression(expression).term(view)
        storage = storage.storage() if isinstance(storage, SourceObject) else storage
        if not isinstance(storage, Storage):
            raise Error(f"{expression} is no register and no place in memory, so it never changes")
        if reads and storage.space is StorageSpace.REGISTERS:
            raise Error(f"{expression} is a register, and only memory can be watched for reads")
        if (size := storage.size * (LANES if storage.by_lane else 1)) > MOST_WATCHED:
            raise Error(
                f"{expression} has {size:,} bytes, and at most {MOST_WATCHED:,} are watched"
            )
        view.read(storage)  # this raises if it is out of bounds
        number = self._cursor.wave if wave is None else self._grid.number_of(wave)
        point = Breakpoint(0, expression, number, condition, watched=storage, on_read=reads)
        point.waves = range(number, number + 1)
        if storage.space is StorageSpace.LDS:
            point.waves = self._grid.neighbours_of(number)
        elif storage.space is StorageSpace.GLOBAL and wave is None:
            point.wave, point.waves = None, ALL_WAVES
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
                step = StepCommand(self._cursor, self.code, over)
                if by == "line":
                    step.line_back() if reverse else step.line()
                else:
                    step.instructions_back(stride) if reverse else step.instructions(stride)
                if self.stop.reason != "step" or self._timeline.is_interrupted:
                    break
        return self.stop

    def finish(self, *, reverse: bool = False) -> Stop:
        """Run until the selected wave's innermost function returns, or back to its call."""
        with self._moving(reverse):
            StepCommand(self._cursor, self.code, over=True).out(reverse)
        return self.stop

    def restart(self) -> Stop:
        """Go back to the start. A breakpoint that is there is hit."""
        with self._moving(reverse=True):
            self._timeline.restart()
            self._cursor.begin()
        return self.stop

    @property
    def stop(self) -> Stop:
        """The reason why the last movement ended."""
        return self._cursor.stop

    @property
    def wave(self) -> Wave:
        """A copy of the selected wave as it is now."""
        return self.view.snapshot()

    @property
    def waves(self) -> list[Wave]:
        """Copies of all resident waves."""
        residents = self.replay.residents().values()
        return [WaveView(self.replay, self._names, wave).snapshot() for wave in residents]

    def select(self, wave: int | str) -> Wave:
        number = self._grid.number_of(wave)
        if number not in self.replay.residents():
            raise Error(f"wave {number} is not resident now; a breakpoint for it stops where it is")
        self._cursor.wave, self._cursor.levels, self._cursor.frame = number, None, 0
        return self.wave

    def evaluate(self, expression: str) -> Any:
        """Return a number, or an array. If each lane has a value, the first axis is the lane."""
        return Expression(expression).shown(self.view).plain()

    def assign(self, target: str, value: str | float) -> None:
        """Set a register, memory or a variable. Replays do the same at this moment."""
        self._require_open()
        if self.replay.outcome is not None:
            raise Error("the launch is over, so nothing can be set; go backwards first")
        self._timeline.edit(self._cursor.wave, writes_for(target, str(value), self.view))

    @property
    def lane(self) -> int | None:
        """The only lane whose values expressions give, or None for all."""
        return self._cursor.lane

    @lane.setter
    def lane(self, number: int | None) -> None:
        if number is not None and whole_number("a lane", number, 0) >= LANES:
            raise Error(f"there is no lane {number}: they go from 0 to {LANES - 1}")
        self._cursor.lane = number

    @property
    def frame(self) -> int:
        """The frame of `backtrace` whose variables expressions see. Each movement resets it."""
        return self._cursor.frame

    @frame.setter
    def frame(self, number: int) -> None:
        if not 0 <= number < (count := len(self.view.frames)):
            raise Error(f"there is no frame {number}: they go from 0 to {count - 1}")
        self._cursor.frame = number

    @property
    def locals(self) -> list[str]:
        """The names of the chosen frame's local variables."""
        variables = self.view.variables
        return variables.locals if variables else []

    def backtrace(self) -> list[StackFrame]:
        """Return the selected wave's frames, the innermost first."""
        view = self.view
        outer = (frame for pc in view.resident.calls for frame in self.code.frames(pc))
        return [*self.code.frames(view.pc, self._cursor.levels), *outer]

    def disassemble(self, where: int | str = "$pc") -> dict[int, str]:
        """Return the text, by pc, of a function, a line, "first..last", or the code around a pc."""
        places = self.replay.launch.places
        return {
            places.relative(pc): places.text(pc)
            for pc in self.locations.listing(where, self.selected_pc)
        }

    @property
    def instructions(self) -> int:
        """How many wave-instructions have run."""
        return self.replay.now

    @property
    def stdout(self) -> str:
        """What the kernel has printed so far."""
        return self.replay.running.host.stdout

    @property
    def findings(self) -> Sequence[Finding]:
        """The findings of the instructions that have run so far."""
        return self.replay.running.findings().reported

    @property
    def selected(self) -> int:
        """The number of the selected wave, which may have ended."""
        return self._cursor.wave

    @property
    def replay(self) -> Replay:
        return self._timeline.replay

    @property
    def view(self) -> WaveView:
        return self._cursor.view

    @property
    def selected_pc(self) -> int:
        """The selected wave's device address, or the current wave's if that one is gone."""
        residents = self.replay.residents()
        return self.replay.pc_of(residents.get(self._cursor.wave) or self.replay.current())

    def check_condition(self, point: Breakpoint, condition: str) -> None:
        """Refuse a condition with a name that has no meaning where it will be tested."""
        known = {name for pc in point.levels for name in self.code.variables_at(pc)}
        Expression(condition).check_names(self.view, known)

    def _require_open(self) -> None:
        if not self._finalizer.alive:
            raise Error("the debugger is closed")

    def _add(self, point: Breakpoint) -> Breakpoint:
        if point.condition is not None:
            self.check_condition(point, point.condition)
        point.number = next(self._numbers)
        self.breakpoints[point.number] = point
        return point

    @contextmanager
    def _moving(self, reverse: bool) -> Iterator[None]:
        self._require_open()
        if not reverse and self.replay.outcome is not None:
            raise Error("the launch is over; it can go backwards, or start again")
        with self._timeline.interruptible():
            yield
