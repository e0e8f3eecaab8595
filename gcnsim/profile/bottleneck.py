"""Find what limits a launch, by the first rule that applies. docs/profiling.md lists the rules."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

from gcnsim.api.module import Kernel
from gcnsim.device.run import Run
from gcnsim.isa import Instruction, Unit, decode
from gcnsim.isa.processors import processor_named
from gcnsim.profile.figures import ISSUING, counted, rate, wave_time
from gcnsim.profile.listing import ListingEntry
from gcnsim.timing import Timing

# The share from which a unit counts as saturated, and under which the chip counts as underfilled.
_MOST = 0.7
_CONFLICTED = 1 / 3  # of the cycles of LDS; a two-way conflict in every access takes a half
_QUEUEING = 0.2  # of the time of waves; barriers pass the wait on to others
_WAIT_REASONS = {Unit.VMEM: "vector memory", Unit.FLAT: "vector memory", Unit.SMEM: "scalar memory"}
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


class Evidence:
    """The figures that the rules test. Shares count from the first wave's start."""

    def __init__(
        self, kernel: Kernel, run: Run, workgroups: int, listing: Sequence[ListingEntry]
    ) -> None:
        timing, cycles = cast(Timing, run.timing), cast(int, run.cycles)
        self._kernel, self._listing = kernel, listing
        self.simds = processor_named(kernel.target.processor).compute_unit.simds  # in each unit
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
        self.room = self.units * timing.occupancy.workgroups_per_cu  # workgroups that fit the chip
        self.resident_waves = self.waves // workgroups * min(workgroups, self.room)

    @cached_property
    def executed(self) -> list[tuple[ListingEntry, Instruction]]:
        image, fetch = self._kernel.image, self._kernel.module.images.fetch
        target, ran = self._kernel.target.processor, (e for e in self._listing if e.executions)
        return [(entry, decode(fetch(image.base + entry.pc), target=target)) for entry in ran]

    @property
    def time_spent(self) -> str:
        return f"waves spend {self.waiting:.0%} of their time {_WAITS[self.wait][2]}"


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
    unit, timing = facts.busiest, facts.timing
    if facts.busy[unit] < _MOST:
        return None
    load = f"{facts.busy[unit]:.0%} busy while waves run"
    if unit == "LDS":
        lost = timing.counters["SQ_LDS_BANK_CONFLICT"] / timing.counters["SQ_LDS_IDX_ACTIVE"]
        if lost >= _CONFLICTED:
            sentence = (
                f"Bound by bank conflicts: LDS is {load}, and loses {lost:.0%} of that to them."
            )
            return Bottleneck("bank conflicts", sentence)
    if unit in timing.traffic:
        moved = timing.traffic[unit] / timing.seconds * facts.cycles / facts.running
        peak = timing.machine.peak_bandwidth[unit]
        load += f", and moves {rate(moved, 'B')} of at most {rate(peak, 'B')}"
    return Bottleneck(unit, f"Bound by {_UNITS[unit]}: {_SUBJECTS.get(unit, unit)} is {load}.")


def _idle(facts: Evidence) -> Bottleneck | None:
    """Detect a launch in which so many SIMDs never get a wave that no unit could be saturated."""
    simds = facts.units * facts.simds
    used = min(facts.resident_waves, facts.simds * min(facts.workgroups, facts.units))
    if used >= _MOST * simds:
        return None
    idle = f"{simds - used:,} of {simds:,} SIMDs"
    if facts.workgroups < facts.room:
        grid = counted(facts.workgroups, "workgroup")
        return Bottleneck(
            "grid",
            f"Bound by too small a grid: with {grid}, {idle} stay idle, and {facts.time_spent}.",
        )
    fit = facts.timing.occupancy
    held = counted(fit.workgroups_per_cu, "workgroup")
    return Bottleneck(
        "occupancy",
        f"Bound by occupancy: a compute unit holds only {held}, limited by {fit.limiter},"
        f" so {idle} stay idle.",
    )


def _atomics(facts: Evidence) -> Bottleneck | None:
    """Detect atomics that queue at one slice of L2, which its average load does not show.

    A wait is taken to be for the last access of its kind that comes before it in the code.
    """
    follows_atomic, cycles = dict[str, bool](), 0
    for entry, instruction in facts.executed:
        if instruction.access and (reason := _WAIT_REASONS.get(instruction.unit)):
            follows_atomic[reason] = instruction.access.kind == "atomic"
            cycles += follows_atomic[reason] * entry.stalls.get("memory queue", 0)
        cycles += sum(entry.stalls.get(wait, 0) for wait, does in follows_atomic.items() if does)
    if (share := cycles / facts.timing.wave_cycles) <= 1 / 2:
        return None
    return Bottleneck(
        "atomics",
        f"Bound by atomics: waves spend {share:.0%} of their time waiting for them, and those on"
        " one address take turns.",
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
    kind, name, _ = _WAITS[facts.wait]
    resident = counted(round(facts.resident_waves / (facts.units * facts.simds), 1), "wave")
    limiter = "the grid" if facts.workgroups < facts.room else facts.timing.occupancy.limiter
    return Bottleneck(
        kind,
        f"Bound by {name}: {facts.time_spent}, and with {resident} a SIMD (limited by {limiter})"
        f" no unit is more than {facts.busy[facts.busiest]:.0%} busy.",
    )
