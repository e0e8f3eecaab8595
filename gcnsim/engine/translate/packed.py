"""Lowers packed, mixed-precision and dot-product instructions.

A packed opcode is its namesake run twice, and a mixed one is an f32 opcode between
conversions, so neither has a handler of its own.
"""

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate.arithmetic import apply, high_half, insert, source_types, with_sign
from gcnsim.engine.translate.vector import from_other_lanes, keeping_exec, result_rows, source_rows
from gcnsim.isa import Constant, Instruction, Trait
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import ROW_BYTES
from gcnsim.semantics.types import FLOATS, f16

_HALVES = 0x0100, 0x0302  # v_perm_b32's selectors for the low half and for the high


def lower(out: Emitter, instruction: Instruction) -> None:
    traits, dwords = instruction.traits, instruction.form.slots[0].type.dwords
    sources = [source_rows(out, each, n, dwords) for n, each in enumerate(instruction.sources)]
    family = (
        _packed_dwords
        if dwords > 1
        else _packed
        if Trait.PACKED in traits
        else _mixed
        if Trait.MIXED in traits
        else _dot
    )
    if instruction.modifiers.get("neg") or instruction.modifiers.get("abs"):
        raise DeferredFault("what neg and abs do to a pair of halves is not documented")
    with keeping_exec(out, instruction), result_rows(out, instruction.operands["vdst"]) as result:
        if "dpp_ctrl" in instruction.modifiers:
            sources[0] = from_other_lanes(out, instruction, sources[0])
        family(out, instruction, sources, result)


def _flags(instruction: Instruction, position: int) -> tuple[int, ...]:
    """Return a source's op_sel, op_sel_hi, neg_lo and neg_hi."""
    defaults = {"op_sel": 0, "op_sel_hi": 0b111, "neg_lo": 0, "neg_hi": 0}
    return tuple(instruction.modifiers.get(*each) >> position & 1 for each in defaults.items())


def _refuse_negation(instruction: Instruction) -> None:
    if instruction.modifiers.get("neg_lo") or instruction.modifiers.get("neg_hi"):
        raise DeferredFault("what neg_lo and neg_hi do to integers is not documented")


def _packed(out: Emitter, instruction: Instruction, sources: list[int], result: int) -> None:
    name = instruction.form.base_op
    if name == "v_fmac_f16":
        name, sources = "v_fma_f16", [*sources, result]
    handler = HANDLERS[name]
    if f16 not in source_types(handler):
        _refuse_negation(instruction)
    halves = out.temporary(), out.temporary()
    modifiers = {**instruction.modifiers, "omod": 0}  # which no packed result has
    for high, half in enumerate(halves):
        inputs = []
        for position, row in enumerate(sources):
            takes_high, negate = _flags(instruction, position)[high::2]
            inputs.append(with_sign(out, high_half(out, row) if takes_high else row, 16, negate, 0))
        apply(out, handler, [half], inputs, modifiers)
    out.emit("v_lshl_or_b32", result, halves[1], out.constant_row(16), halves[0])


def _packed_dwords(out: Emitter, instruction: Instruction, sources: list[int], result: int) -> None:
    """Lower an opcode whose two halves are registers. Either may be a source of the other."""
    is_move, low = Trait.MOVE in instruction.traits, out.temporary()
    if is_move:
        _refuse_negation(instruction)
    for high, half in enumerate((low, result + ROW_BYTES)):
        inputs = []
        for position, rows in enumerate(sources):
            takes_high, negate = _flags(instruction, position)[0 if is_move else high :: 2]
            source = instruction.sources[position]
            if takes_high and isinstance(source, Constant) and source.bits:
                raise DeferredFault("the high half of an inline constant is not documented")
            inputs.append(with_sign(out, rows + takes_high * ROW_BYTES, 32, negate, 0))
        with out.reusing_temporaries():
            handler = HANDLERS[instruction.form.base_op]
            apply(out, handler, [half], inputs[high:] if is_move else inputs, instruction.modifiers)
    out.emit("v_mov_b32", result, low)


def _mixed(out: Emitter, instruction: Instruction, sources: list[int], result: int) -> None:
    """op_sel_hi marks a source as a half, op_sel says which, and neg_hi stands for abs."""
    inputs = []
    for position, row in enumerate(sources):
        takes_high, is_half, negate, absolute = _flags(instruction, position)
        if is_half:
            half, row = high_half(out, row) if takes_high else row, out.temporary()
            apply(out, HANDLERS["v_cvt_f32_f16"], [row], [half], {})
        inputs.append(with_sign(out, row, 32, negate, absolute))
    handler = HANDLERS[instruction.form.base_op]
    if not instruction.form.slots[0].type.is_half:
        apply(out, handler, [result], inputs, instruction.modifiers)
        return
    value = out.temporary()
    apply(out, handler, [value], inputs, {})
    apply(out, HANDLERS["v_cvt_f16_f32"], [value], [value], instruction.modifiers)
    insert(out, result, value, 16 if Trait.TO_HIGH_HALF in instruction.traits else 0, 16, result)


def _dot(out: Emitter, instruction: Instruction, sources: list[int], result: int) -> None:
    *pairs, addend = sources
    handler = HANDLERS[instruction.semantic]
    if handler.results[0] not in FLOATS:
        _refuse_negation(instruction)
    for position, row in enumerate(pairs):
        low, high, negate_low, negate_high = _flags(instruction, position)
        if (low, high) != (0, 1):
            selectors = _HALVES[high] << 16 | _HALVES[low]
            row = out.compute("v_perm_b32", row, row, out.constant_row(selectors))
        pairs[position] = with_sign(out, with_sign(out, row, 16, negate_low, 0), 32, negate_high, 0)
    _, _, negate, negate_high = _flags(instruction, 2)
    if negate_high and not negate:  # LLVM sets both to negate it
        raise DeferredFault("what neg_hi alone does to the 32-bit addend is not documented")
    inputs = [*pairs, with_sign(out, addend, 32, negate, 0)]
    apply(out, handler, [result], inputs, instruction.modifiers)
