"""Find what limits a launch, by the first rule that applies. docs/profiling.md lists the rules."""

from typing import NamedTuple

from gcnsim.isa import Unit
from gcnsim.profile.evidence import Evidence, is_atomic
from gcnsim.profile.figures import ISSUING, counted, joined, rate

# The share from which a unit counts as saturated, and under which the chip counts as underfilled.
_MOST = 0.7
_QUEUEING = 0.2  # of the time of waves; barriers pass the wait on to others
_SUBJECTS = {"scalar": "the scalar unit", "dispatch": "the dispatcher", "host": "the host"}
_UNITS = {
    "VALU": "vector arithmetic",
    "MFMA": "matrix arithmetic",
    "scalar": "scalar arithmetic",
    "LDS": "LDS bandwidth",
    "L1": "L1 bandwidth",
    "L2": "L2 bandwidth",
    "L3": "L3 bandwidth",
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


def _time_spent(facts: Evidence) -> str:
    shares = [f"{facts.waits[wait]:.0%} of their time {_WAITS[wait][2]}" for wait in facts.longest]
    return f"waves spend {joined(shares)}"


def find_bottleneck(facts: Evidence) -> Bottleneck:
    return (
        _too_short(facts)
        or _saturated(facts)
        or _idle(facts)
        or _atomics(facts)
        or _queueing_for_lds(facts)
        or _emptying(facts)
        or _waiting(facts)
    )


def _too_short(facts: Evidence) -> Bottleneck | None:
    if facts.running > facts.cycles / 2:
        return None
    return Bottleneck(
        "launch",
        f"Bound by the cost of a launch: {1 - facts.running / facts.cycles:.0%} of the time passes"
        " before the first wave starts.",
    )


def _saturated(facts: Evidence) -> Bottleneck | None:
    if facts.busy[facts.busiest[0]] < _MOST:
        return None
    names = joined([_UNITS[unit] for unit in facts.busiest])
    loads = "; ".join(_load_of(facts, unit) for unit in facts.busiest)
    return Bottleneck(facts.busiest[0], f"Bound by {names}: {loads}.")


def _load_of(facts: Evidence, unit: str) -> str:
    timing = facts.timing
    load = f"{_SUBJECTS.get(unit, unit)} is {facts.busy[unit]:.0%} busy while waves run"
    if unit not in timing.traffic:
        return load
    moved = timing.traffic[unit] / timing.seconds * facts.cycles / facts.running
    peak = timing.machine.peak_bandwidth[unit]
    return f"{load}, and moves {rate(moved, 'B')} of at most {rate(peak, 'B')}"


def _idle(facts: Evidence) -> Bottleneck | None:
    """Detect a launch in which so many SIMDs never get a wave that no unit could be saturated."""
    simds = facts.units * facts.simds
    used = min(facts.resident_waves, facts.simds * min(facts.workgroups, facts.units))
    if used >= _MOST * simds:
        return None
    idle = f"{simds - used:,} of {simds:,} SIMDs"
    if facts.workgroups < facts.room:
        grid = counted(facts.workgroups, "workgroup")
        detail = f"with {grid}, {idle} stay idle, and {_time_spent(facts)}"
        return Bottleneck("grid", f"Bound by too small a grid: {detail}.")
    fit = facts.timing.occupancy
    held = counted(fit.workgroups_per_cu, "workgroup")
    return Bottleneck(
        "occupancy",
        f"Bound by occupancy: a compute unit holds only {held}, limited by {fit.limiter},"
        f" so {idle} stay idle.",
    )


def _atomics(facts: Evidence) -> Bottleneck | None:
    """Detect atomics that queue at one slice of L2, which its average load does not show."""
    cycles = sum(e.cycles for e, i in facts.executed if is_atomic(i) and i.unit is not Unit.LDS)
    if (share := cycles / facts.timing.wave_cycles) <= 1 / 2:
        return None
    return Bottleneck(
        "atomics", f"Bound by atomics: waves spend {share:.0%} of their time on them."
    )


def _queueing_for_lds(facts: Evidence) -> Bottleneck | None:
    """Detect saturated LDS ports. The measured load is that of the banks, which may be low."""
    accesses = (entry for entry, instruction in facts.executed if instruction.unit is Unit.LDS)
    share = sum(each.stalls.get("memory queue", 0) for each in accesses) / facts.timing.wave_cycles
    if share < _QUEUEING:
        return None
    return Bottleneck(
        "LDS",
        f"Bound by {_UNITS['LDS']}: waves spend {share:.0%} of their time waiting for room in its"
        " queue.",
    )


def _emptying(facts: Evidence) -> Bottleneck | None:
    """Detect a launch in which wave slots are empty for much of the time."""
    available = facts.resident_waves * facts.running
    empty = 1 - facts.timing.wave_cycles / available
    if empty <= 1 / 2:  # as older waves go first, even equal ones end at different times
        return None
    refills = facts.waves - facts.resident_waves
    refilling = refills * facts.timing.machine.parameters["dispatch.latency"] / available
    vacant = f"their places are empty for {empty:.0%} of the time"
    if refilling + facts.busy["dispatch"] > empty / 2:
        life = facts.timing.wave_cycles // facts.waves
        return Bottleneck(
            "dispatch", f"Bound by {_UNITS['dispatch']}: they last {life:,} cycles, and {vacant}."
        )
    return Bottleneck(
        "imbalance", f"Bound by uneven work: some waves end long before others, so {vacant}."
    )


def _waiting(facts: Evidence) -> Bottleneck:
    kind = _WAITS[facts.longest[0]][0]
    name = joined([*dict.fromkeys(_WAITS[wait][1] for wait in facts.longest)])
    resident = counted(round(facts.resident_waves / (facts.units * facts.simds), 1), "wave")
    limiter = "the grid" if facts.workgroups < facts.room else facts.timing.occupancy.limiter
    return Bottleneck(
        kind,
        f"Bound by {name}: {_time_spent(facts)}, and with {resident} a SIMD (limited by {limiter})"
        f" no unit is more than {facts.busy[facts.busiest[0]]:.0%} busy.",
    )
