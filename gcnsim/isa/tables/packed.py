"""The opcode tables of VOP3P: packed and mixed-precision math, and dot products."""

from collections.abc import Iterator

from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP3P
from gcnsim.isa.slots import VECTOR_SOURCE, Coded, MixedSource, Modifier, plain, vgpr
from gcnsim.isa.tables.features import Features, rows_for
from gcnsim.isa.tables.vector_encodings import VectorOpcode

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
_TABLE = {
    "gfx9": _PACKED,
    "dot": [
        (35, "dot2_f32_f16", "f32 = 2T 2T f32", "fused dot"),
        (38, "dot2_i32_i16 dot2_u32_u16", "b32 = 2T 2T b32", "dot"),
        (40, "dot4_i32_i8 dot4_u32_u8 dot8_i32_i4 dot8_u32_u4", "b32 = b32 b32 b32", "dot"),
    ],
    "cdna2": [
        (48, "pk_fma_f32", "2T = 2T 2T 2T", "packed fused"),
        (49, "pk_mul_f32 pk_add_f32", "2T = 2T 2T", "packed flop"),
        (51, "pk_mov_b32", "2T = 2T 2T", "packed move"),
    ],
    "cdna4": [
        (26, "dot2_f32_bf16", "f32 = 2T 2T f32", "fused dot"),
        (27, "pk_minimum3_f16 pk_maximum3_f16", "2T = 2T 2T 2T", "packed"),
    ],
}
# A processor has these as v_mad_mix* or as v_fma_mix*.
_MIXED = [
    (32, "mix_f32", "f32 = f16 f16 f16", "mixed fused"),
    (33, "mixlo_f16", "f16 += f16 f16 f16", "mixed fused"),
    (34, "mixhi_f16", "f16 += f16 f16 f16", "mixed fused to_high_half"),
]


def forms(features: Features) -> Iterator[Form]:
    for first, names, signature, words in rows_for(features, _TABLE):
        for opcode, name in enumerate(names.split(), first):
            yield _packed(opcode, VectorOpcode(f"v_{name}", signature, words))
    for stem in (stem for stem in ("mad", "fma") if f"{stem}_mix" in features):
        for opcode, name, signature, words in _MIXED:
            mixed = VectorOpcode(f"v_{stem}_{name}", signature, words, f"v_{stem}_f32")
            yield _packed(opcode, mixed)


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
