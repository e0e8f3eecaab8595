"""Lowers MFMA: it arranges the operands, and chooses how the processor sums their products."""

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate.arithmetic import denormal_mode
from gcnsim.engine.translate.vector import is_out_of_range, source_rows
from gcnsim.isa import Constant, Instruction, MatrixShape, Register, Trait
from gcnsim.isa.traits import bits_in
from gcnsim.semantics.matrix.plans import SCALED_TOGETHER, items_of, packed_plan
from gcnsim.semantics.matrix.tiles import tile_for
from gcnsim.semantics.state import FP16_OVERFLOW, KEEPS_INPUT_DENORMALS, LANES, ROW_BYTES
from gcnsim.semantics.types import f32


def lower(out: Emitter, instruction: Instruction) -> None:
    shape, operands = instruction.matrix, instruction.operands
    assert shape
    d = operands["vdst"]
    assert isinstance(d, Register)
    if is_out_of_range(out, d):
        out.emit("v_nop")
        return
    rounding, step = _rounding(out, instruction, shape)
    if out.mode & FP16_OVERFLOW and out.config.processor.matrix_rounding == "aligned":
        raise DeferredFault("how FP16_OVFL clamps the sums of an MFMA is not documented exactly")
    # The handler accumulates in place, so C is first copied unless it is D.
    result = out.destination(d)
    total = result if shape.is_sparse or operands["src2"] == d else _copy_of_c(out, instruction, d)
    a, b = _factors(out, instruction, shape)
    extras = [operands.get(each) for each in ("scale0", "scale1")]
    if shape.is_sparse:
        extras[0] = operands["src2"]
    plan, tile = out.constant_bytes(_plan(out, instruction, shape, rounding, step)), tile_for(shape)
    out.emit(
        f"mfma_{rounding}_{tile.height}x{tile.width}", total, a, b, *map(out.rows, extras), plan
    )
    if total != result:
        out.emit("copy", result, total, d.count * ROW_BYTES)


def _rounding(out: Emitter, instruction: Instruction, shape: MatrixShape) -> tuple[str, int]:
    """Return the way in which products are summed, and how many of them make a step."""
    by_type = {"f32": "fused", "f64": "double", "i8": "integer"}
    if shape.factor in by_type:
        return by_type[shape.factor], SCALED_TOGETHER
    if instruction.form.matrix != shape:  # its modifiers have chosen the formats
        return "exact", SCALED_TOGETHER
    rounding, bits = out.config.processor.matrix_rounding, bits_in(shape.factor)
    if rounding != "aligned":
        return rounding, items_of(shape, is_a=True)
    name = "bytes" if bits == 8 else "aligned" if shape.factor == "f16" else "wide_aligned"
    return name, 128 // bits


def _plan(
    out: Emitter, instruction: Instruction, shape: MatrixShape, rounding: str, step: int
) -> bytes:
    modifiers, flushes = instruction.modifiers, rounding == "pairwise"
    if rounding == "fused" and out.config.processor.matrix_rounding != "exact":
        flushes = not denormal_mode(out.mode, f32) & KEEPS_INPUT_DENORMALS
    negated = modifiers["blgp"] if Trait.NEGATED_BY_BLGP in instruction.traits else 0
    index_set = modifiers["abid"] if shape.is_sparse and not modifiers["cbsz"] & 3 else 0
    tile = tile_for(shape).height, tile_for(shape).width
    if "op_sel" not in modifiers:
        return packed_plan(shape, tile, step, flushes, negated, index_set)
    return packed_plan(
        shape, tile, step, scale_bytes=(_scale_byte(instruction, 0), _scale_byte(instruction, 1))
    )


def _scale_byte(instruction: Instruction, n: int) -> int:
    low, high = (instruction.modifiers[name] >> n & 1 for name in ("op_sel", "op_sel_hi"))
    scale = instruction.operands[f"scale{n}"]
    if isinstance(scale, Constant) and scale.bits > 64 and scale.bits >> 8 != 0xFF_FFFF:
        raise DeferredFault("which byte of a float constant is a scale is not documented")
    return 2 * high + low


def _copy_of_c(out: Emitter, instruction: Instruction, d: Register) -> int:
    c, total = instruction.operands["src2"], out.temporary(d.count)
    dwords = instruction.form.slots[0].type.bits // 32
    for n in range(d.count):
        if isinstance(c, Register):
            part = c.dwords()[n]
            source = out.rows(out.config.first_of(c.file) if is_out_of_range(out, part) else part)
        else:
            source = out.rows(c, dwords) + n % dwords * ROW_BYTES
        out.emit("copy", total + n * ROW_BYTES, source, ROW_BYTES)
    return total


def _factors(out: Emitter, instruction: Instruction, shape: MatrixShape) -> list[int]:
    """Return the rows of A and B, after any broadcast of their lanes."""
    registers = [instruction.operands[role] for role in ("src0", "src1")]
    rows = [source_rows(out, each, n) for n, each in enumerate(registers)]
    if (
        shape.is_sparse
        or instruction.form.matrix != shape
        or Trait.NEGATED_BY_BLGP in instruction.traits
    ):
        return rows
    cbsz, abid, blgp = (instruction.modifiers[name] for name in ("cbsz", "abid", "blgp"))
    if not abid < 1 << cbsz <= shape.blocks:
        raise DeferredFault(f"cbsz:{cbsz} abid:{abid} broadcasts a block that does not exist")
    if shape.factor == "f64" and (cbsz or blgp):
        raise DeferredFault("what cbsz and blgp do to f64 on this processor is not documented")
    # Each run of 2**cbsz neighbouring blocks shares the A of its block number `abid`.
    side = shape.side
    of_a = [lane - lane % (side << cbsz) + side * abid + lane % side for lane in range(LANES)]
    of_b = [_lane_of_b(lane, blgp) for lane in range(LANES)]
    for n, (register, lanes) in enumerate(zip(registers, (of_a, of_b), strict=True)):
        if isinstance(register, Register) and lanes != [*range(LANES)]:
            count = register.count
            sources = out.table([row * LANES + lane for row in range(count) for lane in lanes])
            rows[n] = out.compute("gather", rows[n], sources, count, rows=count)
    return rows


def _lane_of_b(lane: int, blgp: int) -> int:
    if blgp in (0, 3):
        return (lane + (16 if blgp else 0)) % LANES
    return lane % 32 + 32 * (blgp - 1) if blgp < 3 else lane % 16 + 16 * (blgp - 4)
