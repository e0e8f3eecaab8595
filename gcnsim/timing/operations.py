"""What the model needs to know of an instruction, worked out once as it is translated."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from gcnsim.isa import Flow, Instruction, Register
from gcnsim.isa.accesses import access_of
from gcnsim.isa.processors import LANES
from gcnsim.isa.symbols import wait_counts
from gcnsim.semantics.state import Access
from gcnsim.timing.model.state import MOST_LGKMCNT, MOST_VMCNT, NO_WAIT, Effect, Pipe
from gcnsim.timing.parameters import MATRIX_FLOPS_A_PASS, TURN


_TRANSCENDENTAL = "(?:exp|log|rcp|rsq|sqrt|sin|cos)"
# The first that matches names the parameter that gives a vector instruction's cycles.
_SLOW_VECTORS = {
    "valu.double_transcendental": re.compile(rf"v_{_TRANSCENDENTAL}_f64|v_trig_preop"),
    "valu.transcendental": re.compile(rf"v_{_TRANSCENDENTAL}_"),
    "valu.wide_multiply": re.compile(r"v_mad_[iu]64|v_m?qsad"),
    "valu.multiply": re.compile(r"v_mul_(lo|hi)_[iu]32$"),
    "valu.double": re.compile(r"v_.*_[biuf]64|v_swap"),
}
_ARITHMETIC = re.compile(
    rf"v_(?P<packed>pk_)?(?:(?P<fused>fma|ma[cd]|div_fmas)|add|sub|mul|{_TRANSCENDENTAL})"
    r"\w*?(?P<type>f16|f32|f64)"
)
_MATRIX = re.compile(r"v_mfma_[fi]32_(?P<rows>\d+)x\d+x\d+(?P<type>\w+)")
_PASSES = {"4": 2, "16": 8, "32": 16}
_KINDS = {"load": Access.READ, "store": Access.WRITE, "atomic": Access.ATOMIC}
_SLEEP_CYCLES = 64
_INVALIDATIONS = {
    "buffer_wbinvl1": Effect.EMPTY_L1,
    "s_dcache_inv": Effect.EMPTY_SCALAR_CACHE,
    "s_icache_inv": Effect.EMPTY_INSTRUCTION_CACHE,
}
_CLOCKS = {"s_memtime": Effect.READ_CLOCK, "s_memrealtime": Effect.READ_REAL_TIME}


def operation_of(instruction: Instruction, located: bool, given: Mapping[str, float]) -> TimedOp:
    """`located` says whether its steps compute addresses."""
    name, encoding = instruction.mnemonic, instruction.encoding
    if name.startswith("v_mfma"):
        return _matrix(name, given)
    if name.startswith("v_"):
        return _vector(instruction, given)
    if encoding == "DS":
        return _lds(instruction, located)
    if encoding == "SMEM":
        return _scalar_memory(instruction, located)
    if not name.startswith("s_"):
        return _vector_memory(instruction, located)
    if instruction.flow not in (Flow.NEXT, Flow.END, Flow.TRAP):
        return TimedOp(Pipe.BRANCH, busy=TURN, counters=("BRANCH",))
    if encoding == "SOPP":
        return _internal(instruction)
    return TimedOp(Pipe.SCALAR, busy=TURN, counters=("SALU",))


def _matrix(name: str, given: Mapping[str, float]) -> TimedOp:
    shape = _MATRIX.fullmatch(name)
    assert shape, name
    passes, kind = _PASSES[shape["rows"]], shape["type"]
    return TimedOp(
        Pipe.MFMA,
        cycles=int(given["mfma.issue"]),
        busy=passes * int(given["mfma.pass"]),
        counters=("VALU", "MFMA"),
        flops=(f"mfma {kind}", passes * MATRIX_FLOPS_A_PASS[kind] // LANES),
    )


def _vector(instruction: Instruction, given: Mapping[str, float]) -> TimedOp:
    name = instruction.mnemonic
    cycles = next(
        (int(given[key]) for key, slow in _SLOW_VECTORS.items() if slow.match(name)), TURN
    )
    writes_scalars = any(register.file not in ("v", "a") for register in instruction.writes)
    return TimedOp(
        Pipe.VALU,
        cycles=cycles,
        busy=cycles,
        holds_scalars=cycles - TURN + int(given["issue.vector_to_scalar"]) if writes_scalars else 0,
        counters=("VALU",),
        flops=_flops(name),
    )


def _flops(name: str) -> tuple[str, int] | None:
    if name.startswith("v_dot2") and name.endswith("f16"):
        return "f16", 4
    if not (match := _ARITHMETIC.fullmatch(name)):
        return None
    kind = "f32" if "_mix" in name else match["type"]
    return kind, (2 if match["fused"] else 1) * (2 if match["packed"] else 1)


def _dwords(*operands: object) -> int:
    return sum(operand.count for operand in operands if isinstance(operand, Register))


def _transfer(instruction: Instruction, effect: Effect) -> TimedOp:
    access = access_of(instruction)
    assert access, instruction
    coherent = access.kind == "atomic" or bool(instruction.modifiers.get("glc"))
    return TimedOp(effect=effect, access=_KINDS[access.kind], size=access.size, coherent=coherent)


def _invalidation(name: str) -> Effect:
    return _INVALIDATIONS.get(name.removesuffix("_vol"), Effect.NONE)


def _vector_memory(instruction: Instruction, located: bool) -> TimedOp:
    counters: tuple[str, ...] = ("VMEM",)
    operation = TimedOp(effect=_invalidation(instruction.mnemonic))
    if located:
        operation = _transfer(instruction, Effect.VECTOR_ACCESS)
        counters += ("VMEM_RD" if operation.access is Access.READ else "VMEM_WR",)
    if located and instruction.encoding == "FLAT":
        rows = -(-operation.size // 4) + (operation.access is not Access.READ)
        operation = operation._replace(
            effect=Effect.FLAT_ACCESS, lgkmcnt=MOST_LGKMCNT - 1, operand=rows
        )
    if instruction.encoding in ("FLAT", "GLOBAL", "SCRATCH"):
        counters += ("FLAT",)
    return operation._replace(
        pipe=Pipe.VECTOR_MEMORY, busy=TURN, vmcnt=MOST_VMCNT - 1, counters=counters
    )


def _scalar_memory(instruction: Instruction, located: bool) -> TimedOp:
    name = instruction.mnemonic
    operation = (
        _transfer(instruction, Effect.SCALAR_ACCESS)
        if located
        else TimedOp(effect=_CLOCKS.get(name) or _invalidation(name))
    )
    return operation._replace(
        pipe=Pipe.SCALAR, busy=TURN, lgkmcnt=MOST_LGKMCNT - 1, counters=("SMEM",)
    )


def _lds(instruction: Instruction, located: bool) -> TimedOp:
    name, operands = instruction.mnemonic, instruction.operands
    access = access_of(instruction) if located else None
    # A lone counter is served to all lanes at once, like a read.
    is_atomic = access and access.kind == "atomic" and name not in ("ds_append", "ds_consume")
    sent = 1 + _dwords(operands.get("data0"), operands.get("data1"))  # with the addresses
    return TimedOp(
        Pipe.LDS,
        busy=TURN,
        effect=Effect.LDS_ACCESS,
        lgkmcnt=MOST_LGKMCNT - 1,
        access=Access.ATOMIC if is_atomic else Access.READ,
        size=access.size if access else 0,
        pieces=2 if "offset1" in instruction.modifiers or "_src2_" in name else 1,
        operand=max(sent, _dwords(operands.get("vdst"))),
        counters=("LDS",),
    )


def _internal(instruction: Instruction) -> TimedOp:
    name, immediate = instruction.mnemonic, instruction.operands.get("simm16", 0)
    assert isinstance(immediate, int)
    match name:
        case "s_waitcnt":
            vmcnt, lgkmcnt = wait_counts(immediate)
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
    return TimedOp(effect=_invalidation(name))
