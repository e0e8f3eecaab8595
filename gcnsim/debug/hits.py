"""Decide which breakpoints and watchpoints a paused run has hit."""

from collections.abc import Mapping

import numpy as np

from gcnsim.debug.criteria import Criteria, Goal, Watch
from gcnsim.debug.expressions import parsed
from gcnsim.debug.names import Names
from gcnsim.debug.probe import BREAKPOINT, CHANGE, READ
from gcnsim.debug.replay import Replay
from gcnsim.debug.source.objects import NoActiveLane
from gcnsim.debug.stops import Breakpoint, Hit
from gcnsim.debug.view import Focus, WaveView
from gcnsim.errors import Error
from gcnsim.isa.processors import LANES


class HitDetector:
    """The points that one command can hit. In a step, only the stepped wave hits breakpoints."""

    def __init__(self, points: Mapping[int, Breakpoint], names: Names, goal: Goal | None) -> None:
        self._names, self._goal = names, goal
        enabled = [point for point in points.values() if point.enabled]
        self._watched = [(point, point.watched) for point in enabled if point.watched]
        self._breaks: dict[int, list[Breakpoint]] = {}
        for point in enabled:
            for pc in point.levels if not goal or goal.wave in point.waves else ():
                self._breaks.setdefault(pc, []).append(point)

    @property
    def are_set(self) -> bool:
        return bool(self._watched or self._breaks)

    @property
    def criteria(self) -> Criteria:
        watches = [Watch(each.waves, place.spans(), each.on_read) for each, place in self._watched]
        return Criteria(self._waves_at, watches, self._goal or Criteria.goal)

    def changes(self, replay: Replay, reasons: int) -> list[Hit]:
        """Return the watchpoints that the last instruction hit."""
        hits = []
        for index, data in replay.probes.changes().items() if reasons & (CHANGE | READ) else ():
            (point, storage), (wave, pc) = self._watched[index], replay.previous()
            if _holds(point, view := WaveView(replay, self._names, wave)):
                values = [view.read(storage)] * 2 if point.on_read else map(storage.decode, data)
                hits.append(Hit(point, wave.number, replay.launch.places.relative(pc), *values))
        return hits

    def arrivals(self, replay: Replay, reasons: int) -> list[Hit]:
        """Return the breakpoints that are hit at the next instruction."""
        if not reasons & BREAKPOINT:
            return []
        number, pc = (wave := replay.current()).number, replay.pc_of(wave)
        return [
            Hit(point, number, replay.launch.places.relative(pc))
            for point in self._breaks[pc]
            if number in point.waves
            and _holds(point, WaveView(replay, self._names, wave, Focus(point.levels[pc])))
        ]

    def _waves_at(self, pc: int) -> list[range]:
        if self._goal and pc in self._breaks:
            return [range(self._goal.wave, self._goal.wave + 1)]
        return [point.waves for point in self._breaks.get(pc, ())]


def _holds(point: Breakpoint, view: WaveView) -> bool:
    """Test a condition. One with a value for each lane holds if it does in any active lane."""
    if point.condition is None:
        return True
    try:
        data, by_lane, _ = parsed(point.condition).value(view)
    except NoActiveLane:
        return False
    except Error as error:
        raise Error(f"in the condition of breakpoint {point.number}: {error}") from None
    active = [bool(view.active >> lane & 1) for lane in range(LANES)]
    return bool(np.any(data[active] if by_lane else data))
