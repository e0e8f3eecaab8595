"""VOP3P: packed and mixed-precision math, dot products, and the matrix unit."""

from collections.abc import Container, Iterator

from gcnsim.isa.constants import type_named
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP3P, VOP3P_MAI
from gcnsim.isa.registers import EXEC, FIRST_VGPR, MODE
from gcnsim.isa.slots import (
    AGPR,
    B32,
    INLINE,
    VECTOR_SOURCE,
    VGPR,
    Access,
    Coded,
    MixedSource,
    Modifier,
    plain,
    vgpr,
)
from gcnsim.isa.tables.vector_encodings import Operation

_PACKED = [
    (0, "pk_mad_i16", "2T = 2T 2T 2T"),
    (1, "pk_mul_lo_u16 pk_add_i16 pk_sub_i16", "2T = 2T 2T"),
    (4, "pk_lshlrev_b16 pk_lshrrev_b16 pk_ashrrev_i16 pk_max_i16 pk_min_i16", "2T = 2T 2T"),
    (9, "pk_mad_u16", "2T = 2T 2T 2T"),
    (10, "pk_add_u16 pk_sub_u16 pk_max_u16 pk_min_u16", "2T = 2T 2T"),
    (14, "pk_fma_f16", "2T = 2T 2T 2T"),
    (15, "pk_add_f16 pk_mul_f16 pk_min_f16 pk_max_f16", "2T = 2T 2T"),
]

_PACKED_BY_FEATURE = {
    "mad_mix": [
        (32, "mad_mix_f32", "f32 = f16 f16 f16"),
        (33, "mad_mixlo_f16 mad_mixhi_f16", "f16 += f16 f16 f16"),
    ],
    "fma_mix": [
        (32, "fma_mix_f32", "f32 = f16 f16 f16"),
        (33, "fma_mixlo_f16 fma_mixhi_f16", "f16 += f16 f16 f16"),
    ],
    "dot": [
        (35, "dot2_f32_f16", "f32 = 2T 2T f32"),
        (38, "dot2_i32_i16 dot2_u32_u16", "b32 = 2T 2T b32"),
        (40, "dot4_i32_i8 dot4_u32_u8 dot8_i32_i4 dot8_u32_u4", "b32 = b32 b32 b32"),
    ],
}

# Opcode, name, the accumulator's type, and the dwords of A and of B.
_MFMA = [
    (64, "f32_32x32x1f32", "32f32", 1),
    (65, "f32_16x16x1f32", "16f32", 1),
    (66, "f32_4x4x1f32", "4f32", 1),
    (68, "f32_32x32x2f32", "16f32", 1),
    (69, "f32_16x16x4f32", "4f32", 1),
    (72, "f32_32x32x4f16", "32f32", 2),
    (73, "f32_16x16x4f16", "16f32", 2),
    (74, "f32_4x4x4f16", "4f32", 2),
    (76, "f32_32x32x8f16", "16f32", 2),
    (77, "f32_16x16x16f16", "4f32", 2),
    (80, "i32_32x32x4i8", "32i32", 1),
    (81, "i32_16x16x4i8", "16i32", 1),
    (82, "i32_4x4x4i8", "4i32", 1),
    (84, "i32_32x32x8i8", "16i32", 1),
    (85, "i32_16x16x16i8", "4i32", 1),
    (104, "f32_32x32x2bf16", "32f32", 1),
    (105, "f32_16x16x2bf16", "16f32", 1),
    (107, "f32_4x4x2bf16", "4f32", 1),
    (108, "f32_32x32x4bf16", "16f32", 1),
    (109, "f32_16x16x8bf16", "4f32", 1),
]


def forms(features: Container[str]) -> Iterator[Form]:
    optional = [
        row for name, rows in _PACKED_BY_FEATURE.items() if name in features for row in rows
    ]
    for first, names, signature in _PACKED + optional:
        for opcode, name in enumerate(names.split(), first):
            yield _packed(opcode, Operation(f"v_{name}", signature))
    if "mfma" in features:
        yield from (_mfma(*row) for row in _MFMA)
        yield from _accumulator_moves()


def _packed(opcode: int, operation: Operation) -> Form:
    assert operation.result is not None
    slots = [vgpr("vdst", VOP3P["vdst"], operation.result, operation.access)]
    is_mix = operation.sources[0].is_half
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


def _mfma(opcode: int, name: str, accumulator_type: str, dwords: int) -> Form:
    layout = VOP3P_MAI
    accumulator, factor = type_named(accumulator_type), type_named(f"{dwords}b32")
    slots = [
        Coded("vdst", layout["vdst"], accumulator, Access.WRITE, accepts=AGPR, flip=FIRST_VGPR),
        Coded("src0", layout["src0"] + layout["src0_is_agpr"], factor, accepts=VGPR | AGPR),
        Coded("src1", layout["src1"] + layout["src1_is_agpr"], factor, accepts=VGPR | AGPR),
        Coded("src2", layout["src2"], accumulator, accepts=AGPR | INLINE),
    ]
    reads = [EXEC, MODE] if accumulator.is_float else [EXEC]
    return Form(
        layout, opcode, f"v_mfma_{name}", slots, plain(layout, "cbsz abid blgp"), reads=reads
    )


def _accumulator_moves() -> Iterator[Form]:
    vdst, src0, filler = VOP3P["vdst"], VOP3P["src0"], VOP3P["op_sel_hi"].mask
    read = [vgpr("vdst", vdst, B32, Access.WRITE), Coded("src0", src0, accepts=AGPR)]
    write = [
        Coded("vdst", vdst, B32, Access.WRITE, accepts=AGPR, flip=FIRST_VGPR),
        Coded("src0", src0, accepts=VGPR | INLINE),
    ]
    yield Form(VOP3P, 88, "v_accvgpr_read_b32", read, reads=[EXEC], filler=filler)
    yield Form(VOP3P, 89, "v_accvgpr_write_b32", write, reads=[EXEC], filler=filler)
