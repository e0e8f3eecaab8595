"""Builds a `Timing` from what the model counted."""

from collections import Counter
from typing import Any

import numpy as np

from gcnsim.codeobject import Occupancy
from gcnsim.isa.processors import SIMDS
from gcnsim.semantics.state import LANES, Access
from gcnsim.timing.chip import ChipState
from gcnsim.timing.machine import Machine
from gcnsim.timing.model.state import Pipe, Stall
from gcnsim.timing.observer import IssueHooks
from gcnsim.timing.parameters import LINE, TURN
from gcnsim.timing.results import InstructionCost, Timing, WaveSpan

_REASONS = [
    each.name if each is Stall.LDS else each.name.lower().replace("_", " ") for each in Stall
]
_CLASSES = ("VALU", "MFMA", "SALU", "SMEM", "VMEM", "VMEM_RD", "VMEM_WR", "FLAT", "LDS", "BRANCH")


class _Totals:
    """The sums over all instructions that ran. One that ran under several modes is listed once."""

    def __init__(self, machine: Machine, hooks: IssueHooks, code: range) -> None:
        self.executions = self.valu_cycles = self.valu_lane_cycles = 0
        self.classes = dict.fromkeys(_CLASSES, 0)
        self.flops = dict.fromkeys(machine.peak_flops, 0)
        self.stalls = dict.fromkeys(_REASONS, 0)
        self.busy: Counter[Pipe] = Counter()
        self.instructions: dict[int, InstructionCost] = {}
        for pc, operation, spent in sorted(hooks.costs(), key=lambda cost: cost[0]):
            executions, lanes, by_reason = spent.item()
            stalls = {_REASONS[n]: each for n, each in enumerate(by_reason.tolist()) if each}
            lanes = LANES * executions if operation.pipe is Pipe.MFMA else lanes
            self.executions += executions
            self.busy[operation.pipe] += executions * operation.busy
            for name in operation.counters:
                self.classes[name] += executions
            for reason, cycles in stalls.items():
                self.stalls[reason] += cycles
            if "VALU" in operation.counters:
                self.valu_cycles += executions * operation.cycles
                self.valu_lane_cycles += lanes * operation.cycles
            if operation.flops:
                self.flops[operation.flops[0]] += lanes * operation.flops[1]
            if pc in code:
                cycles = executions * operation.cycles + sum(stalls.values())
                self._add(pc - code.start, InstructionCost(executions, cycles, stalls))

    def _add(self, pc: int, cost: InstructionCost) -> None:
        if other := self.instructions.get(pc):
            stalls = dict(Counter(other.stalls) + Counter(cost.stalls))
            cost = InstructionCost(
                other.executions + cost.executions, other.cycles + cost.cycles, stalls
            )
        self.instructions[pc] = cost


def timing_of(
    machine: Machine,
    state: ChipState,
    hooks: IssueHooks,
    spans: np.ndarray,
    cycles: int,
    occupancy: Occupancy,
    code: range,
) -> Timing:
    given, counts = machine.parameters, state.chip["now"]["counts"]
    totals, units = _Totals(machine, hooks, code), given["chip.compute_units"]
    busy_and_count = {
        "VALU": (totals.valu_cycles, units * SIMDS),
        "MFMA": (totals.busy[Pipe.MFMA], units * SIMDS),
        "scalar": (totals.busy[Pipe.SCALAR], units * SIMDS),
        "LDS": (counts["lds_busy"], units),
        "L1": (counts["l1_busy"], units),
        "L2": (state.channels["slice"]["busy"].sum(), len(state.channels)),
        "HBM": (state.channels["bus"]["busy"].sum(), len(state.channels)),
        "dispatch": (counts["dispatch_busy"], len(state.engines)),
        "host": (counts["host_busy"], 1),
    }
    return Timing(
        machine=machine,
        seconds=cycles / given["chip.megahertz"] / 1e6,
        occupancy=occupancy,
        achieved_occupancy=int(counts["wave_cycles"]) / (cycles * units * SIMDS),
        # Work that no wave waits for, such as a write-back, may run on past the end.
        utilisation={
            name: min(float(busy / count / cycles), 1.0)
            for name, (busy, count) in busy_and_count.items()
        },
        wave_cycles=int(counts["wave_cycles"]),
        stalls=totals.stalls,
        flops=totals.flops,
        traffic={
            "LDS": int(counts["lds_bytes"]),
            "L1": int(counts["l1_bytes"]),
            "L2": LINE * int(counts["l2_requests"].sum()),
            "HBM": LINE * int(counts["hbm_reads"] + counts["hbm_writes"]),
        },
        counters={name: int(n) for name, n in _counters(totals, counts, state, cycles).items()},
        instructions=totals.instructions,
        waves=tuple(map(WaveSpan._make, spans.tolist())),
        waves_left_out=int(counts["waves"]) - len(spans),
    )


def _counters(totals: _Totals, counts: Any, state: ChipState, cycles: int) -> dict[str, Any]:
    stalled = sum(totals.stalls.values())
    unissued = totals.stalls["pipe busy"] + totals.stalls["memory queue"]
    to_l2, in_l2 = counts["l1_requests"], counts["l2_requests"]
    return {
        "GRBM_GUI_ACTIVE": cycles,
        "SQ_WAVES": counts["waves"],
        "SQ_INSTS": totals.executions,
        **{f"SQ_INSTS_{name}": count for name, count in totals.classes.items()},
        "SQ_BUSY_CYCLES": (state.engines["last_end"] - state.engines["first_start"]).sum(),
        # These six count turns of four cycles.
        "SQ_WAVE_CYCLES": counts["wave_cycles"] // TURN,
        "SQ_WAIT_ANY": (stalled - unissued) // TURN,
        "SQ_WAIT_INST_ANY": unissued // TURN,
        "SQ_ACTIVE_INST_ANY": (counts["wave_cycles"] - stalled) // TURN,
        "SQ_ACTIVE_INST_VALU": totals.valu_cycles // TURN,
        "SQ_THREAD_CYCLES_VALU": totals.valu_lane_cycles // TURN,
        "SQ_VALU_MFMA_BUSY_CYCLES": totals.busy[Pipe.MFMA],
        "SQ_LDS_IDX_ACTIVE": counts["lds_busy"],
        "SQ_LDS_BANK_CONFLICT": counts["lds_conflicts"],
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
        "TCC_EA_RDREQ": counts["hbm_reads"],
        "TCC_EA_WRREQ": counts["hbm_writes"],
    }


def _cache_counters(prefix: str, counts: Any) -> dict[str, int]:
    names = f"{prefix}_HITS", f"{prefix}_MISSES", f"{prefix}_MISSES_DUPLICATE"
    return {f"{prefix}_REQ": sum(counts.item()), **dict(zip(names, counts.item(), strict=True))}
