"""Find the loop that a hung wave is in, by letting a copy of the wave run on."""

from collections import Counter
from itertools import pairwise

import numpy as np

from gcnsim.analysis.graph import CALLS
from gcnsim.device.reports.jumps import JumpOrigin
from gcnsim.device.reports.places import Places, labelled
from gcnsim.engine.execute.stepper import Stepper
from gcnsim.isa import EXEC, Flow, Instruction, Register

_MOST_STEPS, _TRIPS = 3000, 9
_MOST_LINES, _MOST_REGISTERS = 16, 8
_Snapshot = dict[Register, np.ndarray]
_Trace = list[tuple[int, Instruction]]


def describe_loop(stepper: Stepper, places: Places, entry: int) -> list[str]:
    """Describe the loop. There are no lines if the wave ends, faults or does not come round."""
    # The first pass may begin before the loop, or while lanes are still leaving it.
    trace = _follow(stepper) and _follow(stepper)
    visits = Counter(pc for pc, _ in trace)
    loop = {pc: instruction for pc, instruction in trace if visits[pc] > 1}
    if not loop:
        return []
    used = {register for each in loop.values() for register in each.reads | each.writes}
    trips = _snapshots(stepper, min(loop), sorted({*used, *EXEC.dwords()}))
    if len(trips) < 2:
        return []
    last = trips[-1]
    lanes = int(last[Register("exec", 1)][0]) << 32 | int(last[Register("exec")][0])
    changing = [r for r in last if any(not np.array_equal(trip[r], last[r]) for trip in trips)]
    still = [r for r in last if r not in changing and r.file not in ("exec", "scc", "vcc")]
    still.sort(key=lambda register: register.file != "v")
    exec_changes = any(register.file == "exec" for register in changing)

    lines = [
        places.line("" if n else "loop", pc) for n, pc in enumerate(sorted(loop)[:_MOST_LINES])
    ]
    if len(loop) > _MOST_LINES:
        lines.append(labelled("", f"and {len(loop) - _MOST_LINES} more instructions"))
    trend = "and changing" if exec_changes else "on every trip"
    lines.append(labelled("EXEC", f"{lanes:#018x} {trend}"))
    lines.append(labelled("still", _listed([_shown(r, last[r], lanes) for r in still])))
    lines.append(labelled("moving", _listed([str(register) for register in changing])))
    blames = (JumpOrigin(places, entry, pc).as_spoilt_return() for pc in _unmatched(trace, loop))
    return lines + next(filter(None, blames), [])


def addresses_read(stepper: Stepper) -> list[int]:
    """Return the addresses that the loop reads again and again, the most often read first."""
    reads: Counter[int] = Counter()
    for _ in range(_MOST_STEPS // _TRIPS):
        if (instruction := stepper.step()) is None:
            return []
        if (access := instruction.access) and access.kind != "store" and access.space != "lds":
            reads.update(stepper.addresses[:1])
    return [address for address, times in reads.most_common() if times > 1]


def _follow(stepper: Stepper) -> _Trace:
    """Step the wave, and return what it runs, if it comes round."""
    visits: Counter[int] = Counter()
    trace = []
    for _ in range(_MOST_STEPS):
        pc, instruction = stepper.pc, stepper.step()
        if instruction is None:
            return []
        trace.append((pc, instruction))
        visits[pc] += 1
        if visits[pc] > 8 * _TRIPS:
            break
    return trace if len(trace) > len(visits) else []


def _unmatched(trace: _Trace, loop: dict[int, Instruction]) -> list[int]:
    """Return the loop's indirect jumps that go to the end of none of its calls."""
    returns = {
        pc + instruction.size for pc, instruction in loop.items() if instruction.flow in CALLS
    }
    strays = Counter(
        pc
        for (pc, instruction), (target, _) in pairwise(trace)
        if instruction.flow is Flow.INDIRECT_JUMP and target not in returns
    )
    return [pc for pc, times in strays.items() if times > 1]


def _snapshots(stepper: Stepper, head: int, registers: list[Register]) -> list[_Snapshot]:
    trips: list[_Snapshot] = []
    for _ in range(_MOST_STEPS):
        if stepper.pc == head:
            values = {register: stepper.value(register) for register in registers}
            trips.append(
                {register: value for register, value in values.items() if value is not None}
            )
        if len(trips) == _TRIPS or stepper.step() is None:
            break
    return trips


def _shown(register: Register, value: np.ndarray, lanes: int) -> str:
    if len(value) == 1 or not lanes:
        return f"{register} = {value[0]:#x}"
    lane = (lanes & -lanes).bit_length() - 1
    return f"{register}[lane {lane}] = {value[lane]:#x}"


def _listed(items: list[str]) -> str:
    more = [f"and {len(items) - _MOST_REGISTERS} more"] if len(items) > _MOST_REGISTERS else []
    return ", ".join(items[:_MOST_REGISTERS] + more) or "no register"
