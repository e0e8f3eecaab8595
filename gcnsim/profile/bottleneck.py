"""Find what limits a launch, by the first rule that applies. docs/profiling.md lists the rules."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gcnsim.isa.hardware import SIMDS
from gcnsim.profile.figures import ISSUING, counted, rate, wave_time
from gcnsim.profile.listing import ListingEntry
from gcnsim.timing import Timing

# The share from which a unit counts as saturated, and under which the chip counts as underfilled.
_MOST = 0.7
_CONFLICTED = 1 / 3  # of the cycles of LDS; a two-way conflict in every access takes a half
_QUEUEING = 0.2  # of the time of waves; barriers pass the wait on to others
_ACCESSES = {
    "vector memory": re.compile("(global|flat|scratch|t?buffer)_(load|store|atomic)"),
    "scalar memory": re.compile("s_(buffer_|scratch_)?(load|store|atomic)"),
}
_SUBJECTS = {"scalar": "the scalar unit", "dispatch": "the dispatcher", "host": "the host"}
_UNITS = {
    "VALU": "vector arithmetic",
    "MFMA": "matrix arithmetic",
    "scalar": "scalar arithmetic",
    "LDS": "LDS bandwidth",
    "L1": "L1 bandwidth",
    "L2": "L2 bandwidth",
    "HBM": "HBM bandwidth",
    "dispatch": "the rate at which waves start",
    "host": "the host's rate of answering hostcalls",
}
# For each way in which waves spend their time: the kind of bottleneck, its name, and what they do.
_WAITS = {
    "vector memory": ("latency", "memory latency", "waiting for vector memory"),
    "scalar memory": ("latency", "memory latency", "waiting for scalar memory"),
    "LDS": ("latency", "LDS latency", "waiting for LDS"),
    "memory queue": ("memory queue", "a full memory queue", "waiting for room in it"),
    "barrier": ("barrier", "barriers", "waiting at one"),
    "sleep": ("sleep", "s_sleep", "asleep"),
    "hostcall": ("host", "hostcall latency", "waiting for the host"),
    "fetch": ("issue", "instruction fetch", "waiting for their next instruction"),
    "dependency": ("issue", "dependencies", "waiting for a vector instruction's scalar result"),
    "pipe busy": ("issue", "instruction issue", "waiting for a unit that another wave holds"),
    ISSUING: ("issue", "instruction issue", "issuing one instruction after another"),
}


class Bottleneck(NamedTuple):
    """What limits a launch, as a keyword and as a sentence."""

    kind: str
    sentence: str


class _Evidence:
    """The figures that the rules test. Shares count from the first wave's start."""

    def __init__(self, timing: Timing, cycles: int, workgroups: int) -> None:
        self.timing, self.cycles, self.workgroups = timing, cycles, workgroups
        self.running = cycles - min(wave.start for wave in timing.waves)
        self.busy = {
            unit: min(share * cycles / self.running, 1)
            for unit, share in timing.utilisation.items()
        }
        self.busiest = max(self.busy, key=self.busy.__getitem__)
        self.wait, self.waiting = next(iter(wave_time(timing).items()))
        self.units = int(timing.machine.parameters["chip.compute_units"])
        self.waves = timing.counters["SQ_WAVES"]
        self.room = self.units * timing.occupancy.workgroups_per_cu
        self.resident_waves = self.waves // workgroups * min(workgroups, self.room)

    @property
    def time_spent(self) -> str:
        return f"waves spend {self.waiting:.0%} of their time {_WAITS[self.wait][2]}"


def find_bottleneck(
    timing: Timing, cycles: int, workgroups: int, listing: Sequence[ListingEntry]
) -> Bottleneck:
    seen = _Evidence(timing, cycles, workgroups)
    return (
        _too_short(seen)
        or _saturated(seen)
        or _idle(seen)
        or _atomics(seen, listing)
        or _queueing_for_lds(seen, listing)
        or _emptying(seen)
        or _waiting(seen)
    )


def _too_short(seen: _Evidence) -> Bottleneck | None:
    if seen.running > seen.cycles / 2:
        return None
    return Bottleneck(
        "launch",
        f"Bound by the cost of a launch: {1 - seen.running / seen.cycles:.0%} of the time passes"
        " before the first wave starts.",
    )


def _saturated(seen: _Evidence) -> Bottleneck | None:
    unit, timing = seen.busiest, seen.timing
    if seen.busy[unit] < _MOST:
        return None
    load = f"{seen.busy[unit]:.0%} busy while waves run"
    if unit == "LDS":
        lost = timing.counters["SQ_LDS_BANK_CONFLICT"] / timing.counters["SQ_LDS_IDX_ACTIVE"]
        if lost >= _CONFLICTED:
            sentence = (
                f"Bound by bank conflicts: LDS is {load}, and loses {lost:.0%} of that to them."
            )
            return Bottleneck("bank conflicts", sentence)
    if unit in timing.traffic:
        moved = timing.traffic[unit] / timing.seconds * seen.cycles / seen.running
        peak = timing.machine.peak_bandwidth[unit]
        load += f", and moves {rate(moved, 'B')} of at most {rate(peak, 'B')}"
    return Bottleneck(unit, f"Bound by {_UNITS[unit]}: {_SUBJECTS.get(unit, unit)} is {load}.")


def _idle(seen: _Evidence) -> Bottleneck | None:
    """Detect a launch in which so many SIMDs never get a wave that no unit could be saturated."""
    simds = seen.units * SIMDS
    used = min(seen.resident_waves, SIMDS * min(seen.workgroups, seen.units))
    if used >= _MOST * simds:
        return None
    idle = f"{simds - used:,} of {simds:,} SIMDs"
    if seen.workgroups < seen.room:
        grid = counted(seen.workgroups, "workgroup")
        return Bottleneck(
            "grid",
            f"Bound by too small a grid: with {grid}, {idle} stay idle, and {seen.time_spent}.",
        )
    fit = seen.timing.occupancy
    held = counted(fit.workgroups_per_cu, "workgroup")
    return Bottleneck(
        "occupancy",
        f"Bound by occupancy: a compute unit holds only {held}, limited by {fit.limiter},"
        f" so {idle} stay idle.",
    )


def _atomics(seen: _Evidence, listing: Sequence[ListingEntry]) -> Bottleneck | None:
    """Detect atomics that queue at one slice of L2, which its average load does not show.

    A wait is taken to be for the last access of its kind that comes before it in the code.
    """
    follows_atomic, cycles = dict.fromkeys(_ACCESSES, False), 0
    for entry in listing:
        for memory, access in _ACCESSES.items():
            if entry.executions and (match := access.match(entry.text)):
                follows_atomic[memory] = match[0].endswith("atomic")
                cycles += follows_atomic[memory] * entry.stalls.get("memory queue", 0)
            cycles += follows_atomic[memory] * entry.stalls.get(memory, 0)
    if (share := cycles / seen.timing.wave_cycles) <= 1 / 2:
        return None
    return Bottleneck(
        "atomics",
        f"Bound by atomics: waves spend {share:.0%} of their time waiting for them, and those on"
        " one address take turns.",
    )


def _queueing_for_lds(seen: _Evidence, listing: Sequence[ListingEntry]) -> Bottleneck | None:
    """Detect saturated LDS ports. The measured load is that of the banks, which may be low."""
    accesses = (entry for entry in listing if entry.text.startswith("ds_"))
    share = sum(each.stalls.get("memory queue", 0) for each in accesses) / seen.timing.wave_cycles
    if share < _QUEUEING:
        return None
    return Bottleneck(
        "LDS",
        f"Bound by {_UNITS['LDS']}: waves spend {share:.0%} of their time waiting for room in its"
        " queue.",
    )


def _emptying(seen: _Evidence) -> Bottleneck | None:
    """Detect a launch in which wave slots are empty for much of the time."""
    available = seen.resident_waves * seen.running
    empty = 1 - seen.timing.wave_cycles / available
    if empty <= 1 / 2:  # as older waves go first, even equal ones end at different times
        return None
    refills = seen.waves - seen.resident_waves
    refilling = refills * seen.timing.machine.parameters["dispatch.latency"] / available
    vacant = f"their places are empty for {empty:.0%} of the time"
    if refilling + seen.busy["dispatch"] > empty / 2:
        life = seen.timing.wave_cycles // seen.waves
        return Bottleneck(
            "dispatch", f"Bound by {_UNITS['dispatch']}: they last {life:,} cycles, and {vacant}."
        )
    return Bottleneck(
        "imbalance", f"Bound by uneven work: some waves end long before others, so {vacant}."
    )


def _waiting(seen: _Evidence) -> Bottleneck:
    kind, name, _ = _WAITS[seen.wait]
    resident = counted(round(seen.resident_waves / (seen.units * SIMDS), 1), "wave")
    limiter = "the grid" if seen.workgroups < seen.room else seen.timing.occupancy.limiter
    return Bottleneck(
        kind,
        f"Bound by {name}: {seen.time_spent}, and with {resident} a SIMD (limited by {limiter})"
        f" no unit is more than {seen.busy[seen.busiest]:.0%} busy.",
    )
