"""The results of a timed launch. Times are in core cycles unless their name says otherwise."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from gcnsim.codeobject import Occupancy
from gcnsim.timing.machine import Machine


@dataclass(frozen=True)
class InstructionCost:
    """What an instruction or a source line cost, summed over all waves."""

    executions: int = 0
    cycles: int = 0
    """The cycles that waves spent on it, stalls included. A wait counts for the access."""
    stalls: Mapping[str, int] = field(default_factory=dict)
    """The cycles lost to each reason, without the reasons that cost none."""
    active_lanes: int = 0
    """Of vector instructions, like `idle_lanes`."""
    idle_lanes: int = 0
    lds_cycles: int = 0
    bank_conflicts: int = 0
    """The part of `lds_cycles` that an access with a word to each bank would have saved."""
    lines: int = 0
    """The cache lines that its vector accesses asked L1 for."""
    fewest_lines: int = 0
    """The lines that those bytes would have filled, had they lain side by side."""
    l1_hits: int = 0
    l2_hits: int = 0
    scratch_accesses: int = 0

    @property
    def idle_share(self) -> float | None:
        return _ratio(self.idle_lanes, self.idle_lanes + self.active_lanes)

    @property
    def conflict_share(self) -> float | None:
        return _ratio(self.bank_conflicts, self.lds_cycles)

    @property
    def overfetch(self) -> float | None:
        """The lines as a multiple of the fewest possible."""
        return _ratio(self.lines, self.fewest_lines)

    @property
    def l1_hit_rate(self) -> float | None:
        return _ratio(self.l1_hits, self.lines)

    @property
    def l2_hit_rate(self) -> float | None:
        return _ratio(self.l2_hits, self.lines - self.l1_hits)


_NAMES = [each.name for each in fields(InstructionCost)]
ACCESS_COUNTS = _NAMES[_NAMES.index("lds_cycles") :]  # which the model counts under these names


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def total_cost(costs: Iterable[InstructionCost]) -> InstructionCost:
    sums, stalls = Counter[str](), Counter[str]()
    for cost in costs:
        sums.update({name: getattr(cost, name) for name in _NAMES if name != "stalls"})
        stalls.update(cost.stalls)
    return InstructionCost(**sums, stalls=dict(stalls))


class UnitActivity(NamedTuple):
    """When each compute unit was at work."""

    interval: int
    """In cycles."""
    issued: Sequence[Sequence[int]]
    """For each compute unit that had a wave, the instructions that it issued in each interval."""


class WaveSpan(NamedTuple):
    """Where and when a wave ran, counted from the launch."""

    workgroup: int
    """The workgroup's number, counted along x, then y, then z."""
    wave: int
    compute_unit: int
    simd: int
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Where the time of a launch went, and how busy each part of the chip was."""

    machine: Machine
    seconds: float
    """At the machine's clock, or at a lower one if the matrix units could not sustain that."""
    sampled: bool
    """Whether only `timed_workgroups` were timed, so that every figure is an estimate."""
    timed_workgroups: int
    occupancy: Occupancy
    """What would fit: `waves_per_simd`, `workgroups_per_cu`, and their `limiter`."""
    achieved_occupancy: float
    """Resident waves a SIMD, averaged over the whole chip and the whole launch."""
    utilisation: Mapping[str, float]
    """The share of the launch for which each kind of unit was busy, averaged over the chip:
    "VALU", "MFMA", "scalar", "LDS", "L1", "L2", "L3" if it has one, "HBM", "dispatch" and "host".
    """
    wave_cycles: int
    """The lifetimes of all waves, summed."""
    stalls: Mapping[str, int]
    """The part of `wave_cycles` in which waves could not issue, by reason: "vector memory",
    "scalar memory", "LDS", "memory queue", "pipe busy", "dependency", "fetch", "barrier", "sleep"
    and "hostcall".
    """
    flops: Mapping[str, int]
    """Floating-point operations of active lanes, under the keys of `machine.peak_flops`."""
    traffic: Mapping[str, int]
    """Bytes moved at each level, under the keys of `machine.peak_bandwidth`."""
    counters: Mapping[str, int] = field(repr=False)
    """Hardware counters under rocprof's names, summed over the chip."""
    instructions: Mapping[int, InstructionCost] = field(repr=False)
    """The cost of each instruction that ran in the kernel's own code object, by pc."""
    waves: Sequence[WaveSpan] = field(repr=False)
    """The waves of evenly spaced workgroups: at most 4,096."""
    waves_left_out: int
    activity: UnitActivity = field(repr=False)
