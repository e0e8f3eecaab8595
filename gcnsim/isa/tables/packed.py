"""The opcode tables of VOP3P: packed and mixed-precision math, dot products and MFMA."""

from collections.abc import Container, Iterator

from gcnsim.isa.constants import type_named
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP3P, VOP3P_MAI
from gcnsim.isa.registers import EXEC, FIRST_VGPR, LANES, MODE
from gcnsim.isa.slots import (
    AGPR,
    B32,
    INLINE,
    VECTOR_SOURCE,
    VGPR,
    Coded,
    MixedSource,
    Modifier,
    Use,
    plain,
    vgpr,
)
from gcnsim.isa.tables.vector_encodings import VectorOpcode
from gcnsim.isa.traits import MatrixShape, Trait

_PACKED = [
    (0, "pk_mad_i16", "2T = 2T 2T 2T", "packed"),
    (1, "pk_mul_lo_u16 pk_add_i16 pk_sub_i16 pk_lshlrev_b16", "2T = 2T 2T", "packed"),
    (5, "pk_lshrrev_b16 pk_ashrrev_i16 pk_max_i16 pk_min_i16", "2T = 2T 2T", "packed"),
    (9, "pk_mad_u16", "2T = 2T 2T 2T", "packed"),
    (10, "pk_add_u16 pk_sub_u16 pk_max_u16 pk_min_u16", "2T = 2T 2T", "packed"),
    (14, "pk_fma_f16", "2T = 2T 2T 2T", "packed fused"),
    (15, "pk_add_f16 pk_mul_f16", "2T = 2T 2T", "packed flop"),
    (17, "pk_min_f16 pk_max_f16", "2T = 2T 2T", "packed"),
]
_DOT = [
    (35, "dot2_f32_f16", "f32 = 2T 2T f32", "fused"),
    (38, "dot2_i32_i16 dot2_u32_u16", "b32 = 2T 2T b32", ""),
    (40, "dot4_i32_i8 dot4_u32_u8 dot8_i32_i4 dot8_u32_u4", "b32 = b32 b32 b32", ""),
]
# A processor has these as v_mad_mix* or as v_fma_mix*.
_MIXED = [
    (32, "mix_f32", "f32 = f16 f16 f16", "mixed fused"),
    (33, "mixlo_f16", "f16 += f16 f16 f16", "mixed fused"),
    (34, "mixhi_f16", "f16 += f16 f16 f16", "mixed fused to_high_half"),
]

# Every type of factor comes in the same five shapes: (side, blocks, passes).
_MFMA_SHAPES = ((32, 2, 16), (16, 4, 8), (4, 16, 2), (32, 1, 16), (16, 1, 8))
# A row is (opcodes by shape, factor type, accumulator type, values of a factor in each lane).
_MFMA = [
    ((64, 65, 66, 68, 69), "f32", "f32", 1),
    ((72, 73, 74, 76, 77), "f16", "f32", 4),
    ((80, 81, 82, 84, 85), "i8", "i32", 4),
    ((104, 105, 107, 108, 109), "bf16", "f32", 2),
]


def forms(features: Container[str]) -> Iterator[Form]:
    for first, names, signature, words in _PACKED + _DOT * ("dot" in features):
        for opcode, name in enumerate(names.split(), first):
            yield _packed(opcode, VectorOpcode(f"v_{name}", signature, words))
    for stem in (stem for stem in ("mad", "fma") if f"{stem}_mix" in features):
        for opcode, name, signature, words in _MIXED:
            mixed = VectorOpcode(f"v_{stem}_{name}", signature, words, f"v_{stem}_f32")
            yield _packed(opcode, mixed)
    if "mfma" in features:
        yield from matrix_forms()
        yield from _accumulator_moves()


def matrix_forms() -> Iterator[Form]:
    for opcodes, factor, accumulator, values in _MFMA:
        for opcode, (side, blocks, passes) in zip(opcodes, _MFMA_SHAPES, strict=True):
            k = values * LANES // (side * blocks)
            yield _mfma(opcode, MatrixShape(side, k, blocks, factor, accumulator, passes), values)


def _packed(opcode: int, operation: VectorOpcode) -> Form:
    assert operation.result is not None
    slots = [vgpr("vdst", VOP3P["vdst"], operation.result, operation.use)]
    is_mix = "mixed" in operation
    source = MixedSource if is_mix else Coded
    for n, type in enumerate(operation.sources):
        slots.append(source(f"src{n}", VOP3P[f"src{n}"], type, accepts=VECTOR_SOURCE))
    used = operation.all_sources
    modifiers = [
        Modifier("op_sel", VOP3P["op_sel"], only=used),
        Modifier("op_sel_hi", VOP3P["op_sel_hi"], only=used, default=0 if is_mix else used),
        Modifier("neg_lo", VOP3P["neg_lo"], only=used),
        Modifier("neg_hi", VOP3P["neg_hi"], only=used),
        *plain(VOP3P, "clamp"),
    ]
    form = operation.form(VOP3P, opcode, slots, modifiers, "")
    form.filler = VOP3P["op_sel_hi"].put(0b111 & ~used)
    return form


def _mfma(opcode: int, shape: MatrixShape, values: int) -> Form:
    layout, side = VOP3P_MAI, shape.side
    name = f"v_mfma_{shape.accumulator}_{side}x{side}x{shape.k}{shape.factor}"
    accumulator = type_named(f"{shape.blocks * side * side // LANES}{shape.accumulator}")
    factor = type_named(f"{values * int(shape.factor.lstrip('bfi')) // 32}b32")
    slots = [
        Coded("vdst", layout["vdst"], accumulator, Use.WRITE, accepts=AGPR, flip=FIRST_VGPR),
        Coded("src0", layout["src0"] + layout["src0_is_agpr"], factor, accepts=VGPR | AGPR),
        Coded("src1", layout["src1"] + layout["src1_is_agpr"], factor, accepts=VGPR | AGPR),
        Coded("src2", layout["src2"], accumulator, accepts=AGPR | INLINE),
    ]
    reads = [EXEC, MODE] if accumulator.is_float else [EXEC]
    modifiers = plain(layout, "cbsz abid blgp")
    return Form(layout, opcode, name, slots, modifiers, reads=reads, matrix=shape)


def _accumulator_moves() -> Iterator[Form]:
    vdst, src0, filler = VOP3P["vdst"], VOP3P["src0"], VOP3P["op_sel_hi"].mask
    read = [vgpr("vdst", vdst, B32, Use.WRITE), Coded("src0", src0, accepts=AGPR)]
    write = [
        Coded("vdst", vdst, B32, Use.WRITE, accepts=AGPR, flip=FIRST_VGPR),
        Coded("src0", src0, accepts=VGPR | INLINE),
    ]
    traits = Trait.MOVE | Trait.AGPR_MOVE
    yield Form(VOP3P, 88, "v_accvgpr_read_b32", read, reads=[EXEC], filler=filler, traits=traits)
    yield Form(VOP3P, 89, "v_accvgpr_write_b32", write, reads=[EXEC], filler=filler, traits=traits)
