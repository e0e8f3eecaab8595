"""Run the second kernel with one instruction's results replaced, to see what that mends."""

import functools
from typing import NamedTuple

import numba
import numpy as np

from gcnsim.compare.pair import Side
from gcnsim.compare.results.slicing.dependence import Dependences, TracedValue, bits_of, is_row
from gcnsim.compare.results.slicing.replay import GroupReplay
from gcnsim.engine.emitter import Emitter, is_vector
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import new_struct, struct_of
from gcnsim.isa import SCC, Flow, Instruction, Register
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, struct_at
from gcnsim.semantics.state import LANES, Wave
from gcnsim.semantics.types import Immediate, Row, u32

_MOST_TRIPS = 128  # that one repair covers. A trip is one execution of an instruction by a wave
_ONES = np.uint32(0xFFFF_FFFF)
_PLAN = struct_of(
    *("pc", "place", "words", "by_lane"),  # the instruction, and the part of the wave to change
    *("first_trip", "trips"),
    "table",  # by wave and trip: the bits to keep in each word, and then the bits to flip
)
_plan_at = struct_at(numba.from_dtype(_PLAN))


@helper
def substitute(wave: Wave, shared: Immediate, pc: Immediate, count: Row) -> None:
    plan = _plan_at(shared)
    if plan.pc != pc:
        return
    trip = count[0] - plan.first_trip
    count[0] += 1
    if 0 <= trip < plan.trips:
        edit = at(u32, plan.table + 8 * plan.words * (wave.index * plan.trips + trip))
        words = at(u32, address_of(wave) + plan.place)
        for n in range(plan.words):
            if not plan.by_lane or has_lane(wave.exec, n % LANES):
                words[n] = words[n] & edit[n] ^ edit[plan.words + n]


class Repair(NamedTuple):
    """Gives a value of the second kernel the original's, or with None inverts a condition."""

    value: TracedValue
    right: TracedValue | None
    is_inverted: bool = False
    is_repeated: bool = False  # it applies to the other trips of a loop too


class _Trips:
    """The steps at which each wave ran an instruction."""

    def __init__(self, dependences: Dependences, waves: int) -> None:
        self._steps, self._waves = dependences.steps, waves
        self._of_site = functools.cache(self._tabulate)

    def around(self, step: int) -> tuple[np.ndarray, int]:
        """Return the steps of a step's instruction by wave and trip, and which trip it is."""
        site, wave, *_ = self._steps[step].tolist()
        table = self._of_site(site)
        return table, int((table[wave] == step).argmax())

    def _tabulate(self, site: int) -> np.ndarray:
        steps = np.flatnonzero(self._steps["site"] == site)
        rows = [steps[self._steps["wave"][steps] == wave] for wave in range(self._waves)]
        table = np.full((len(rows), max(map(len, rows))), -1)  # for a trip that a wave lacks
        for row, found in zip(table, rows, strict=True):
            row[: len(found)] = found
        return table


class Repairs(Observer):
    """Replays the second kernel's workgroup with one repair at a time, in all of its waves."""

    def __init__(self, side: Side, workgroup: int, ours: Dependences, theirs: Dependences) -> None:
        self._config, self._ours, self._theirs = side.launch.config, ours, theirs
        waves = side.launch.resources.waves_per_group
        self._our_trips, self._their_trips = _Trips(ours, waves), _Trips(theirs, waves)
        self._plan, self._count = new_struct(_PLAN), side.space.reserve(4)
        self.replay = GroupReplay(
            side, workgroup, self, 2 * max(len(ours.steps), len(theirs.steps))
        )

    def enter(self, out: Emitter) -> None:
        out.emit("s_mov_b32", self._count, out.constant(0))

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if instruction.writes and instruction.flow is Flow.NEXT:
            out.emit("substitute", self._plan.ctypes.data, out.pc, self._count)

    def is_in_loop(self, value: TracedValue) -> bool:
        return bool(self._their_trips.around(value.step)[0].shape[1] > 1)

    def run(self, repair: Repair) -> bool:
        """Say whether the workgroup comes to its end with this repair."""
        value, right, _, is_repeated = repair
        trip = self._their_trips.around(value.step)[1]
        trips = self._our_trips if right else self._their_trips
        steps, column = trips.around((right or value).step)
        earlier = min(trip, column, _MOST_TRIPS // 2) if is_repeated else 0
        steps = steps[:, column - earlier :][:, : _MOST_TRIPS if is_repeated else 1]
        first, table = (self._of_mask if value.is_mask else self._of_number)(repair, steps)
        plan = self._plan
        plan["pc"], plan["place"] = self._theirs.site(value.step).pc, self._config.place(first)
        plan["first_trip"], plan["trips"] = trip - earlier, steps.shape[1]
        plan["table"], plan["words"] = table.ctypes.data, table.shape[-1]
        plan["by_lane"] = is_vector(first)
        return self.replay.run()

    def _of_mask(self, repair: Repair, steps: np.ndarray) -> tuple[Register, np.ndarray]:
        """Return the first register that a repair changes, and the plan's table."""
        value, right, is_inverted, _ = repair
        found = (self._ours if right else self._theirs).steps[steps.clip(0)]
        changed = np.where(steps < 0, 0, found["exec"])[..., np.newaxis].view(np.uint32)
        if value.register == SCC:
            changed = (steps >= 0)[..., np.newaxis].astype(np.uint32)
        if not right:
            return _low_half(value), np.stack([np.full_like(changed, _ONES), changed], axis=2)
        low = found["words"] + self._ours.site(right.step).results[_low_half(right)]
        new = self._ours.trace.words[low[..., np.newaxis] + np.arange(2)]
        table = ~changed, (~new if is_inverted else new) & changed
        return _low_half(value), np.stack(table, axis=2)

    def _of_number(self, repair: Repair, steps: np.ndarray) -> tuple[Register, np.ndarray]:
        """Do likewise for a number. Where both sides write its other half, that goes with it."""
        value, right, _, _ = repair
        assert right
        ours, theirs = self._ours.site(right.step).results, self._theirs.site(value.step).results
        pairs = [(_moved(right.register, n), _moved(value.register, n)) for n in (-1, 0, 1)]
        pairs = [(a, b) for a, b in pairs if a in ours and b in theirs]
        found = self._ours.steps[steps.clip(0)]
        active, lanes = bits_of(np.where(steps < 0, 0, found["exec"])), np.arange(LANES)
        if not is_vector(value.register):
            active, lanes = (steps >= 0)[..., np.newaxis], active.argmax(axis=-1, keepdims=True)
        starts = found["words"][..., np.newaxis] + lanes * is_row(right.register)
        new = np.concatenate([self._ours.trace.words[starts + ours[a]] for a, _ in pairs], axis=-1)
        changed = np.tile(active * _ONES, len(pairs))
        return pairs[0][1], np.stack([~changed, new & changed], axis=2)


def _moved(register: Register, distance: int) -> Register:
    return Register(register.file, register.index + distance)


def _low_half(mask: TracedValue) -> Register:
    return Register(mask.register.file, mask.register.index & ~1)
