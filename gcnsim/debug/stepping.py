"""Step as gdb does: by instruction or by line, over calls or into them, in both directions."""

import itertools
from collections.abc import Iterator

from gcnsim.debug.criteria import Goal
from gcnsim.debug.cursor import Cursor, PastStop
from gcnsim.debug.residents import Resident
from gcnsim.debug.source.code import LoadedCode
from gcnsim.debug.stops import Stop
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.errors import Error


class StepCommand:
    """One step of the selected wave, from where the cursor is now."""

    def __init__(self, cursor: Cursor, code: LoadedCode, over: bool) -> None:
        self._cursor, self._code, self._over = cursor, code, over
        replay = cursor.timeline.replay
        self._resident = wave = replay.residents().get(cursor.wave)
        self._pc = replay.pc_of(wave) if wave and wave.activity != "ended" else None
        self._depth = wave.depth if wave else 0
        self._scopes = [] if self._pc is None else code.scopes(self._pc)[: cursor.levels]

    def instructions(self, count: int) -> None:
        self._cursor.forward(self._any_instruction._replace(count=self._wave.position + count))

    def line(self) -> None:
        """Step to the next line, or by one instruction in a function that has no source lines."""
        cursor, start = self._cursor, self._wave.position
        assert self._pc is not None
        if not self._code.has_lines(self._pc):
            self.instructions(1)
        elif not self._over and self._scopes != self._code.scopes(self._pc):
            cursor.stop, cursor.levels, cursor.frame = Stop("step"), len(self._scopes) + 1, 0
        else:
            cursor.forward(Goal(cursor.wave, start + 1, self._depth, self._leaves, not self._over))
            if cursor.stop.reason == "step":
                cursor.levels = self._levels_at(cursor.view.pc, cursor.view.resident.depth)

    def out(self, reverse: bool) -> None:
        cursor, start, inlined = self._cursor, self._wave.position, self._scopes[-1].call
        goal = Goal(cursor.wave, depth=self._depth)
        if inlined:
            scopes = self._code.scopes
            goal = goal._replace(is_target=lambda pc: all(s.call != inlined for s in scopes(pc)))
        elif not self._depth:
            raise Error("the wave is in the kernel itself, so there is no call to finish")
        if reverse:
            cursor.return_to(next(cursor.past(goal), None))
        else:
            cursor.forward(goal._replace(count=start + 1))
        if inlined and cursor.stop.reason == "step":
            cursor.levels = len(self._scopes) - 1

    def instructions_back(self, count: int) -> None:
        last = None
        for last in itertools.islice(self._cursor.past(self._any_instruction), count):
            if last.hits:
                break
        self._cursor.return_to(last)

    def line_back(self) -> None:
        """Go back to the start of the line before this one."""
        cursor, code = self._cursor, self._code
        past_stops = cursor.past(self._any_instruction)
        last = None
        for last in past_stops:
            has_left = last.depth != self._depth or self._leaves(last.pc)
            if last.hits or has_left or not code.has_lines(last.pc):
                break
        levels = self._levels_at(last.pc, last.depth) if last and self._over else None
        if last and not last.hits and code.has_lines(last.pc):
            last = self._start_of_line(last, levels, past_stops)
        cursor.return_to(last)
        if cursor.stop.reason == "step" and not cursor.timeline.is_interrupted:
            cursor.levels = levels

    def _start_of_line(
        self, start: PastStop, levels: int | None, earlier: Iterator[PastStop]
    ) -> PastStop:
        line = self._code.scopes(start.pc)[:levels]
        for past_stop in earlier:
            scopes = self._code.scopes(past_stop.pc)
            is_on_it = past_stop.depth == start.depth and scopes[:levels] == line
            if past_stop.hits and (is_on_it or past_stop.hits[0].breakpoint.watched):
                return past_stop
            if is_on_it:
                start = past_stop
            elif past_stop.depth > start.depth and self._over:
                continue
            elif scopes[-1].line or past_stop.depth != start.depth:
                break
        return start

    @property
    def _wave(self) -> Resident:
        if not self._resident or self._pc is None:
            raise Error(f"wave {self._cursor.wave} has ended; select another, or go backwards")
        return self._resident

    @property
    def _any_instruction(self) -> Goal:
        return Goal(self._cursor.wave, depth=self._depth + 1 if self._over else UNLIMITED)

    def _leaves(self, pc: int) -> bool:
        scopes = self._code.scopes(pc)
        has_line = scopes[-1].line is not None  # the compiler gives some instructions no line
        levels = len(self._scopes) if self._over and self._scopes else None
        return has_line and scopes[:levels] != self._scopes and self._code.past_prologue(pc) == pc

    def _levels_at(self, pc: int, depth: int) -> int | None:
        """Count the scopes to show: down to the outermost function whose line has changed."""
        if depth != self._depth:
            return 1 if depth > self._depth else None
        pairs = zip(self._code.scopes(pc), self._scopes, strict=False)
        return 1 + len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
