"""Works out, once as an instruction is translated, what the model needs to know of it."""

from collections.abc import Mapping

from gcnsim.engine.translate.memory import KINDS, memory_traits
from gcnsim.isa import Flow, Instruction, Register, Trait, Unit
from gcnsim.isa.processors import LANES, Processor
from gcnsim.isa.traits import Scope
from gcnsim.semantics.state import Access
from gcnsim.timing.machine import matrix_flops
from gcnsim.timing.model.state import Effect, Pipe, TimedOp
from gcnsim.timing.parameters import TURN
from gcnsim.timing.waivers import FLOAT_CONVERSIONS, Waiver

_SLEEP_CYCLES = 64
_INVALIDATIONS = {
    Unit.VMEM: Effect.EMPTY_L1,
    Unit.SMEM: Effect.EMPTY_SCALAR_CACHE,
    Unit.CONTROL: Effect.EMPTY_INSTRUCTION_CACHE,
}
_CLOCKS = {"s_memtime": Effect.READ_CLOCK, "s_memrealtime": Effect.READ_REAL_TIME}


def operation_of(
    instruction: Instruction, accesses: bool, processor: Processor, given: Mapping[str, float]
) -> TimedOp:
    """Describe an instruction. `accesses` says whether its micro-ops reach memory."""
    unit, (most_vm, most_lgkm) = instruction.unit, processor.wait_counters.limits
    if shape := instruction.matrix:
        cycles, busy = int(given["mfma.issue"]), shape.passes * int(given["mfma.pass"])
        kind, operations = matrix_flops(shape)
        flops = kind, operations // LANES
        return TimedOp(Pipe.MFMA, cycles, busy, counters=("VALU", "MFMA"), flops=flops)
    if unit is Unit.VALU:
        return _vector(instruction, given)
    # An access issues only when its counter has room for one more.
    if unit is Unit.LDS:
        return _lds(instruction, accesses, most_lgkm - 1)
    if unit is Unit.SMEM:
        return _transfer(instruction, accesses, Effect.SCALAR_ACCESS)._replace(
            pipe=Pipe.SCALAR, busy=TURN, lgkmcnt=most_lgkm - 1, counters=("SMEM",)
        )
    if unit not in Unit.SCALAR:
        return _vector_memory(instruction, accesses, most_vm - 1, most_lgkm - 1)
    if instruction.flow not in (Flow.NEXT, Flow.END, Flow.TRAP):
        return TimedOp(Pipe.BRANCH, busy=TURN, counters=("BRANCH",))
    if unit is Unit.CONTROL:
        return _internal(instruction, processor)
    return TimedOp(Pipe.SCALAR, busy=TURN, counters=("SALU",))


def waiving(operation: TimedOp, instruction: Instruction, waived: int) -> TimedOp:
    """Describe an instruction without some of its costs."""
    if waived & Waiver.DOUBLE_PRECISION:
        cycles = 0 if instruction.semantic in FLOAT_CONVERSIONS else TURN
        operation = operation._replace(cycles=cycles, busy=cycles)
    if waived & Waiver.INSTRUCTION:
        operation = operation._replace(cycles=0, busy=0)
    return operation._replace(waived=waived)


def _vector(instruction: Instruction, given: Mapping[str, float]) -> TimedOp:
    cycles = int(given[f"valu.{instruction.form.cost}"]) if instruction.form.cost else TURN
    writes_scalars = any(register.file not in ("v", "a") for register in instruction.writes)
    return TimedOp(
        Pipe.VALU,
        cycles=cycles,
        busy=cycles,
        holds_scalars=cycles - TURN + int(given["issue.vector_to_scalar"]) if writes_scalars else 0,
        counters=("VALU",),
        flops=instruction.form.flops,
    )


def _dwords(*operands: object) -> int:
    return sum(operand.count for operand in operands if isinstance(operand, Register))


def _invalidation(instruction: Instruction) -> Effect:
    invalidates = Trait.INVALIDATE in instruction.traits
    return _INVALIDATIONS[instruction.unit] if invalidates else Effect.NONE


def _transfer(instruction: Instruction, accesses: bool, effect: Effect) -> TimedOp:
    if not accesses:
        return TimedOp(effect=_CLOCKS.get(instruction.semantic) or _invalidation(instruction))
    access = memory_traits(instruction)
    coherent = access.kind == "atomic" or instruction.scope >= Scope.DEVICE
    return TimedOp(effect=effect, access=KINDS[access.kind], size=access.size, coherent=coherent)


def _vector_memory(instruction: Instruction, accesses: bool, vmcnt: int, lgkmcnt: int) -> TimedOp:
    counters: tuple[str, ...] = ("VMEM",)
    operation = _transfer(instruction, accesses, Effect.VECTOR_ACCESS)
    if accesses:
        counters += ("VMEM_RD" if operation.access is Access.READ else "VMEM_WR",)
    if accesses and instruction.unit is Unit.FLAT:
        rows = -(-operation.size // 4) + (operation.access is not Access.READ)
        operation = operation._replace(effect=Effect.FLAT_ACCESS, lgkmcnt=lgkmcnt, operand=rows)
    if instruction.access and instruction.access.space != "buffer":
        counters += ("FLAT",)
    return operation._replace(pipe=Pipe.VECTOR_MEMORY, busy=TURN, vmcnt=vmcnt, counters=counters)


def _lds(instruction: Instruction, accesses: bool, lgkmcnt: int) -> TimedOp:
    access, operands = instruction.access, instruction.operands
    # A lone counter is served to all lanes at once, like a read.
    is_atomic = accesses and access and access.kind == "atomic" and access.addressing != "counter"
    sent = 1 + _dwords(operands.get("data0"), operands.get("data1"))  # with the addresses
    return TimedOp(
        Pipe.LDS,
        busy=TURN,
        effect=Effect.LDS_ACCESS,
        lgkmcnt=lgkmcnt,
        access=Access.ATOMIC if is_atomic else Access.READ,
        size=access.size if access and accesses else 0,
        pieces=2 if access and (access.addresses == 2 or access.addressing == "src2") else 1,
        operand=max(sent, _dwords(operands.get("vdst"))),
        counters=("LDS",),
    )


def _internal(instruction: Instruction, processor: Processor) -> TimedOp:
    immediate = instruction.simm16
    match instruction.semantic:
        case "s_waitcnt":
            vmcnt, lgkmcnt = processor.wait_counters.counts(immediate)
            return TimedOp(vmcnt=vmcnt, lgkmcnt=lgkmcnt)
        case "s_endpgm":  # a wave keeps its place until its stores have landed
            return TimedOp(vmcnt=0, lgkmcnt=0)
        case "s_nop":
            return TimedOp(cycles=TURN * (immediate % 16 + 1))
        case "s_sleep":  # the manual allows anything up to one unit more
            cycles = _SLEEP_CYCLES * (immediate % 128) + _SLEEP_CYCLES // 2
            return TimedOp(effect=Effect.SLEEP, operand=cycles)
        case "s_setprio":
            return TimedOp(effect=Effect.SET_PRIORITY, operand=immediate % 4)
        case "s_sendmsg":
            return TimedOp(effect=Effect.INTERRUPT)
    return TimedOp(effect=_invalidation(instruction))
