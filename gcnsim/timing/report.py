"""Builds a `Timing` from what the model counted."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from gcnsim.codeobject import Occupancy
from gcnsim.isa.processors import SIMDS
from gcnsim.semantics.state import LANES, Access
from gcnsim.timing.chip import ChipState
from gcnsim.timing.machine import Machine
from gcnsim.timing.model.state import Pipe, Stall, TimedOp
from gcnsim.timing.observer import IssueHooks
from gcnsim.timing.parameters import TURN
from gcnsim.timing.results import InstructionCost, Timing, UnitActivity, WaveSpan, total_cost

_REASONS = [
    each.name if each is Stall.LDS else each.name.lower().replace("_", " ") for each in Stall
]
_VECTOR_PIPES = Pipe.VALU, Pipe.MFMA, Pipe.VECTOR_MEMORY, Pipe.LDS
_CLASSES = ("VALU", "MFMA", "SALU", "SMEM", "VMEM", "VMEM_RD", "VMEM_WR", "FLAT", "LDS", "BRANCH")


class Tally(NamedTuple):
    """What an execution tells the report, beside the counts that lie in the chip and the hooks."""

    cycles: int
    spans: np.ndarray
    activity: UnitActivity
    occupancy: Occupancy
    workgroups: int
    timed_workgroups: int
    scale: float  # from the instructions that were timed to all that ran


def _scaled(counts: Any, scale: float) -> Any:
    """Multiply a structure of integers."""
    numbers = np.frombuffer(counts.tobytes(), np.int64)
    return counts if scale == 1 else np.rint(numbers * scale).astype(np.int64).view(counts.dtype)[0]


def _cost_of(operation: TimedOp, spent: Any) -> InstructionCost:
    executions, lanes, by_reason, *accesses = spent.item()
    stalls = {_REASONS[n]: each for n, each in enumerate(by_reason.tolist()) if each}
    all_lanes = LANES * executions * (operation.pipe in _VECTOR_PIPES)
    active = all_lanes if operation.pipe is Pipe.MFMA else min(lanes, all_lanes)
    cycles = executions * operation.cycles + sum(stalls.values())
    return InstructionCost(executions, cycles, stalls, active, all_lanes - active, *accesses)


class _Totals:
    """The sums over all instructions that ran. One with several translations is listed once."""

    def __init__(self, machine: Machine, hooks: IssueHooks, code: range, scale: float) -> None:
        self.executions = self.valu_cycles = self.valu_lane_cycles = 0
        self.wave_cycles = self.lds_cycles = self.bank_conflicts = 0
        self.classes = dict.fromkeys(_CLASSES, 0)
        self.flops = dict.fromkeys(machine.peak_flops, 0)
        self.stalls = dict.fromkeys(_REASONS, 0)
        self.busy: Counter[Pipe] = Counter()
        self.instructions: dict[int, InstructionCost] = {}
        for pc, operation, spent in sorted(hooks.costs(), key=lambda cost: cost[0]):
            self._add(operation, cost := _cost_of(operation, _scaled(spent, scale)))
            if pc in code:
                other = self.instructions.get(pc - code.start)
                self.instructions[pc - code.start] = total_cost([other, cost]) if other else cost

    def _add(self, operation: TimedOp, cost: InstructionCost) -> None:
        self.executions += cost.executions
        self.wave_cycles += cost.cycles
        self.lds_cycles += cost.lds_cycles
        self.bank_conflicts += cost.bank_conflicts
        self.busy[operation.pipe] += cost.executions * operation.busy
        for name in operation.counters:
            self.classes[name] += cost.executions
        for reason, cycles in cost.stalls.items():
            self.stalls[reason] += cycles
        if "VALU" in operation.counters:
            self.valu_cycles += cost.executions * operation.cycles
            self.valu_lane_cycles += cost.active_lanes * operation.cycles
        if operation.flops:
            self.flops[operation.flops[0]] += cost.active_lanes * operation.flops[1]


def timing_of(
    machine: Machine, state: ChipState, hooks: IssueHooks, tally: Tally, code: range
) -> Timing:
    given, timed, cycles = machine.parameters, state.chip["now"]["counts"], tally.cycles
    counts, totals = _scaled(timed, tally.scale), _Totals(machine, hooks, code, tally.scale)
    counts["waves"] = int(timed["waves"]) * tally.workgroups // tally.timed_workgroups
    units, line = given["chip.compute_units"], int(given["l1.line"])

    def in_channels(calendar: str) -> tuple[float, int]:
        return tally.scale * state.channels[calendar]["busy"].sum(), len(state.channels)

    busy_and_count = {
        "VALU": (totals.valu_cycles, units * SIMDS),
        "MFMA": (totals.busy[Pipe.MFMA], units * SIMDS),
        "scalar": (totals.busy[Pipe.SCALAR], units * SIMDS),
        "LDS": (totals.lds_cycles, units),
        "L1": (counts["l1_busy"], units),
        "L2": in_channels("slice"),
        **({"L3": in_channels("l3")} if given["l3.size"] else {}),
        "HBM": in_channels("bus"),
        "dispatch": (counts["dispatch_busy"], len(state.engines)),
        "host": (counts["host_busy"], 1),
    }
    # Work that no wave waits for, such as a write-back, may run on past the end.
    utilisation = {
        name: min(float(busy / count / cycles), 1.0)
        for name, (busy, count) in busy_and_count.items()
    }
    traffic = {
        "LDS": counts["lds_bytes"],
        "L1": counts["l1_bytes"],
        "L2": line * counts["l2_requests"].sum(),
        "L3": line * (counts["l2_fills"] + counts["l2_write_backs"]),
        "HBM": line * (counts["hbm_reads"] + counts["hbm_writes"]),
    }
    return Timing(
        machine=machine,
        seconds=cycles / _megahertz(machine, utilisation["MFMA"]) / 1e6,
        sampled=tally.timed_workgroups < tally.workgroups,
        timed_workgroups=tally.timed_workgroups,
        occupancy=tally.occupancy,
        achieved_occupancy=totals.wave_cycles / (cycles * units * SIMDS),
        utilisation=utilisation,
        wave_cycles=totals.wave_cycles,
        stalls=totals.stalls,
        flops=totals.flops,
        traffic={level: int(traffic[level]) for level in machine.peak_bandwidth},
        counters={name: int(n) for name, n in _counters(totals, counts, state, tally).items()},
        instructions=totals.instructions,
        waves=tuple(map(WaveSpan._make, tally.spans.tolist())),
        waves_left_out=int(counts["waves"]) - len(tally.spans),
        activity=tally.activity,
    )


def _megahertz(machine: Machine, matrix_load: float) -> float:
    """Return the clock at which the matrix units keep within the chip's power limit."""
    peak = machine.parameters["chip.megahertz"]
    sustained = machine.parameters["mfma.sustained_megahertz"]
    return sustained / matrix_load if 0 < sustained < peak * matrix_load else peak


def _counters(totals: _Totals, counts: Any, state: ChipState, tally: Tally) -> dict[str, Any]:
    skipped = tally.cycles - (state.clock - int(state.chip["now"]["began"]))  # by sampling
    engines = state.engines[state.engines["last_end"] > 0]
    stalled = sum(totals.stalls.values())
    unissued = totals.stalls["pipe busy"] + totals.stalls["memory queue"]
    to_l2, in_l2 = counts["l1_requests"], counts["l2_requests"]
    return {
        "GRBM_GUI_ACTIVE": tally.cycles,
        "SQ_WAVES": counts["waves"],
        "SQ_INSTS": totals.executions,
        **{f"SQ_INSTS_{name}": count for name, count in totals.classes.items()},
        "SQ_BUSY_CYCLES": (engines["last_end"] - engines["first_start"] + skipped).sum(),
        # These six count turns of four cycles.
        "SQ_WAVE_CYCLES": totals.wave_cycles // TURN,
        "SQ_WAIT_ANY": (stalled - unissued) // TURN,
        "SQ_WAIT_INST_ANY": unissued // TURN,
        "SQ_ACTIVE_INST_ANY": (totals.wave_cycles - stalled) // TURN,
        "SQ_ACTIVE_INST_VALU": totals.valu_cycles // TURN,
        "SQ_THREAD_CYCLES_VALU": totals.valu_lane_cycles // TURN,
        "SQ_VALU_MFMA_BUSY_CYCLES": totals.busy[Pipe.MFMA],
        "SQ_LDS_IDX_ACTIVE": totals.lds_cycles,
        "SQ_LDS_BANK_CONFLICT": totals.bank_conflicts,
        **_cache_counters("SQC_DCACHE", counts["scalar_cache"]),
        **_cache_counters("SQC_ICACHE", counts["instruction_cache"]),
        "TCP_TCC_READ_REQ": to_l2[Access.READ],
        "TCP_TCC_WRITE_REQ": to_l2[Access.WRITE],
        "TCP_TCC_READ_REQ_LATENCY": counts["read_latency"],
        "TCP_UTCL1_TRANSLATION_MISS": counts["tlb_misses"],
        "TCC_REQ": in_l2.sum(),
        **{f"TCC_{access.name}": in_l2[access] for access in Access},
        "TCC_HIT": counts["l2_hits"],
        "TCC_MISS": counts["l2_misses"],
        "TCC_EA_RDREQ": counts["l2_fills"],
        "TCC_EA_WRREQ": counts["l2_write_backs"],
    }


def _cache_counters(prefix: str, counts: Any) -> dict[str, int]:
    names = f"{prefix}_HITS", f"{prefix}_MISSES", f"{prefix}_MISSES_DUPLICATE"
    return {f"{prefix}_REQ": sum(counts.item()), **dict(zip(names, counts.item(), strict=True))}
