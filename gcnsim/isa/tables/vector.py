"""The opcode tables of the vector ALU: VOP1, VOP2, VOPC and VOP3.

A row is (first opcode, names, signature, words). In a signature T is the type that ends the
name, and "+=" marks a result whose old value matters. `vector_encodings` explains the words.
"""

from collections.abc import Iterator

from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP1, VOP2, VOP3A, VOPC
from gcnsim.isa.tables.features import Features, rows_for
from gcnsim.isa.tables.vector_encodings import VectorOpcode, encodings

Row = tuple[int, str, str, str]

# fmt: off
_VOP1: list[Row] = [
    (0, "nop", "=", "no_sdwa no_suffix"),
    (1, "mov_b32", "T = T", "move"),
    (2, "readfirstlane_b32", "T = T", "e32_only lane_read move"),
    (3, "cvt_i32_f64", "i32 = T", "omod"),
    (4, "cvt_f64_i32", "f64 = T", ""),
    (5, "cvt_f32_i32 cvt_f32_u32", "f32 = T", ""),
    (7, "cvt_u32_f32 cvt_i32_f32", "b32 = T", "omod"),
    (10, "cvt_f16_f32", "f16 = T", ""),
    (11, "cvt_f32_f16", "f32 = T", ""),
    (12, "cvt_rpi_i32_f32 cvt_flr_i32_f32", "i32 = T", ""),
    (14, "cvt_off_f32_i4", "f32 = b32", ""),
    (15, "cvt_f32_f64", "f32 = T", ""),
    (16, "cvt_f64_f32", "f64 = T", ""),
    (17, "cvt_f32_ubyte0 cvt_f32_ubyte1 cvt_f32_ubyte2 cvt_f32_ubyte3", "f32 = b32", ""),
    (21, "cvt_u32_f64", "u32 = T", "omod"),
    (22, "cvt_f64_u32", "f64 = T", ""),
    (23, "trunc_f64 ceil_f64 rndne_f64 floor_f64", "T = T", ""),
    (27, "fract_f32 trunc_f32 ceil_f32 rndne_f32 floor_f32", "T = T", ""),
    (32, "exp_f32 log_f32 rcp_f32 rcp_iflag_f32 rsq_f32", "T = T", "transcendental flop"),
    (37, "rcp_f64 rsq_f64 sqrt_f32 sqrt_f64 sin_f32 cos_f32", "T = T", "transcendental flop"),
    (43, "not_b32 bfrev_b32 ffbh_u32 ffbl_b32 ffbh_i32", "T = T", ""),
    (48, "frexp_exp_i32_f64", "i32 = T", "omod"),
    (49, "frexp_mant_f64 fract_f64", "T = T", ""),
    (51, "frexp_exp_i32_f32", "i32 = T", ""),
    (52, "frexp_mant_f32", "T = T", ""),
    (53, "clrexcp", "=", "no_sdwa no_dpp no_suffix"),
    (57, "cvt_f16_u16 cvt_f16_i16", "f16 = T", ""),
    (59, "cvt_u16_f16 cvt_i16_f16", "b16 = T", "omod"),
    (61, "rcp_f16 sqrt_f16 rsq_f16 log_f16 exp_f16", "T = T", "transcendental flop"),
    (66, "frexp_mant_f16", "T = T", ""),
    (67, "frexp_exp_i16_f16", "i16 = T", "omod"),
    (68, "floor_f16 ceil_f16 trunc_f16 rndne_f16 fract_f16", "T = T", ""),
    (73, "sin_f16 cos_f16 exp_legacy_f32 log_legacy_f32", "T = T", "transcendental flop"),
]
_OPTIONAL_VOP1: dict[str, list[Row]] = {
    "not gfx9": [
        (54, "movreld_b32", "T += T", "no_sdwa no_dpp move relative_result"),
        (55, "movrels_b32", "T = T", "no_sdwa no_dpp move relative_source"),
        (56, "movrelsd_b32", "T += T", "no_sdwa no_dpp move relative_source relative_result"),
    ],
    "gfx9": [
        (55, "screen_partition_4se_b32", "T = T", "graphics"),
        (77, "cvt_norm_i16_f16 cvt_norm_u16_f16", "b16 = T", "omod"),
        (79, "sat_pk_u8_i16", "b32 = b32", ""),
        (81, "swap_b32", "T += T", "e32_only swap"),
    ],
    "cdna2": [(82, "accvgpr_mov_b32", "T = T", "e32_only move agpr_move")],
    "cdna3": [(56, "mov_b64", "T = T", "move")],
    "cdna4": [
        (88, "prng_b32", "T = T", ""),
        (89, "permlane16_swap_b32 permlane32_swap_b32", "T += T", "no_sdwa no_dpp swap lane_swap"),
    ],
}

_VOP2: list[Row] = [
    (0, "cndmask_b32", "T = T T", "mask_in select move"),
    (1, "add_f32 sub_f32 subrev_f32", "T = T T", "flop"),
    (5, "mul_f32", "T = T T", "flop scales"),
    (6, "mul_i32_i24", "i32 = i32 i32", "clamp"),
    (7, "mul_hi_i32_i24", "i32 = i32 i32", ""),
    (8, "mul_u32_u24", "u32 = u32 u32", "clamp"),
    (9, "mul_hi_u32_u24", "u32 = u32 u32", ""),
    (10, "min_f32 max_f32 min_i32 max_i32 min_u32 max_u32", "T = T T", ""),
    (16, "lshrrev_b32 ashrrev_i32 lshlrev_b32 and_b32 or_b32 xor_b32", "T = T T", ""),
    (25, "add_co_u32 sub_co_u32 subrev_co_u32", "T = T T", "clamp mask_out"),
    (28, "addc_co_u32 subb_co_u32 subbrev_co_u32", "T = T T", "clamp mask_out mask_in"),
    (31, "add_f16 sub_f16 subrev_f16", "T = T T", "flop"),
    (34, "mul_f16", "T = T T", "flop scales"),
    (38, "add_u16 sub_u16 subrev_u16", "T = T T", "clamp"),
    (41, "mul_lo_u16 lshlrev_b16 lshrrev_b16 ashrrev_i16", "T = T T", ""),
    (45, "max_f16 min_f16 max_u16 max_i16 min_u16 min_i16", "T = T T", ""),
    (51, "ldexp_f16", "T = T i32", "sext scales"),
]
_OPTIONAL_VOP2: dict[str, list[Row]] = {
    "not gfx9": [
        (22, "mac_f32", "T += T T", "fused"),
        (35, "mac_f16", "T += T T", "fused"),
        (36, "madmk_f16", "T = T T", "e32_only literal_factor fused"),
        (37, "madak_f16", "T = T T", "e32_only literal_addend fused"),
    ],
    "gfx9": [
        (35, "mac_f16", "T += T T", "no_sdwa fused keeps_high_half"),
        (36, "madmk_f16", "T += T T", "e32_only literal_factor fused keeps_high_half"),
        (37, "madak_f16", "T += T T", "e32_only literal_addend fused keeps_high_half"),
        (52, "add_u32 sub_u32 subrev_u32", "T = T T", "clamp"),
    ],
    "not cdna2": [(4, "mul_legacy_f32", "T = T T", "flop scales")],
    "cdna2": [(4, "fmac_f64", "T += T T", "fused")],
    "gfx9, not cdna3": [(22, "mac_f32", "T += T T", "no_sdwa fused")],
    "not cdna3": [
        (23, "madmk_f32", "T = T T", "e32_only literal_factor fused"),
        (24, "madak_f32", "T = T T", "e32_only literal_addend fused"),
    ],
    "cdna3": [
        (23, "fmamk_f32", "T = T T", "e32_only literal_factor fused"),
        (24, "fmaak_f32", "T = T T", "e32_only literal_addend fused"),
    ],
    "cdna4": [(22, "dot2c_f32_bf16", "f32 += 2T 2T", "no_sdwa fused dot")],
    "dot_accumulate": [
        (55, "dot2c_f32_f16", "f32 += 2f16 2f16", "no_sdwa fused dot"),
        (56, "dot2c_i32_i16", "i32 += 2i16 2i16", "no_sdwa clamp dot"),
        (57, "dot4c_i32_i8 dot8c_i32_i4", "i32 += b32 b32", "no_sdwa clamp dot"),
    ],
    "fmac": [(59, "fmac_f32", "T += T T", "no_sdwa fused")],
    "pk_fmac, cdna2": [(60, "pk_fmac_f16", "2f16 += 2f16 2f16", "no_sdwa fused packed")],
    "pk_fmac, not cdna2": [(60, "pk_fmac_f16", "2f16 += 2f16 2f16", "no_sdwa no_e64 fused packed")],
    "xnor": [(61, "xnor_b32", "T = T T", "")],
}

_VOP3: list[Row] = [
    (450, "mad_i32_i24 mad_u32_u24", "b32 = b32 b32 b32", "clamp"),
    (452, "cubeid_f32 cubesc_f32 cubetc_f32 cubema_f32", "T = T T T", ""),
    (456, "bfe_u32 bfe_i32 bfi_b32", "T = T T T", ""),
    (459, "fma_f32 fma_f64", "T = T T T", "fused"),
    (461, "lerp_u8 alignbit_b32 alignbyte_b32", "b32 = b32 b32 b32", ""),
    (464, "min3_f32 min3_i32 min3_u32 max3_f32 max3_i32 max3_u32", "T = T T T", ""),
    (470, "med3_f32 med3_i32 med3_u32", "T = T T T", ""),
    (473, "sad_u8 sad_hi_u8 sad_u16 sad_u32", "u32 = b32 b32 u32", "clamp"),
    (477, "cvt_pk_u8_f32", "b32 = T u32 b32", "sext"),
    (478, "div_fixup_f32 div_fixup_f64", "T = T T T", "scales"),
    (480, "div_scale_f32 div_scale_f64", "T = T T T", "mask_out"),
    (482, "div_fmas_f32 div_fmas_f64", "T = T T T", "reads_vcc fused"),
    (484, "msad_u8", "u32 = b32 b32 u32", "clamp"),
    (485, "qsad_pk_u16_u8 mqsad_pk_u16_u8", "b64 = b64 b32 b64", "clamp wide_multiply"),
    (487, "mqsad_u32_u8", "4u32 = b64 b32 4u32", "clamp wide_multiply"),
    (488, "mad_u64_u32", "u64 = T T u64", "clamp mask_out wide_multiply"),
    (489, "mad_i64_i32", "i64 = T T i64", "clamp mask_out wide_multiply"),
    (490, "mad_legacy_f16 mad_legacy_u16 mad_legacy_i16", "T = T T T", "clamp fused"),
    (493, "perm_b32", "T = T T T", ""),
    (494, "fma_legacy_f16", "T = T T T", "fused"),
    (495, "div_fixup_legacy_f16", "T = T T T", "scales"),
    (496, "cvt_pkaccum_u8_f32", "b32 += T u32", "sext"),
    (640, "add_f64", "T = T T", "flop"),
    (641, "mul_f64", "T = T T", "flop scales"),
    (642, "min_f64 max_f64", "T = T T", ""),
    (644, "ldexp_f64", "T = T i32", "sext scales"),
    (645, "mul_lo_u32 mul_hi_u32 mul_hi_i32", "T = T T", "multiply"),
    (648, "ldexp_f32", "T = T i32", "sext scales"),
    (649, "readlane_b32", "T = T u32", "lane_read lane_select move"),
    (650, "writelane_b32", "T += T u32", "lane_write lane_select move"),
    (651, "bcnt_u32_b32 mbcnt_lo_u32_b32 mbcnt_hi_u32_b32", "u32 = T u32", ""),
    (655, "lshlrev_b64 lshrrev_b64 ashrrev_i64", "T = u32 T", ""),
    (658, "trig_preop_f64", "T = T u32", "sext transcendental"),
    (659, "bfm_b32", "T = T T", ""),
    (660, "cvt_pknorm_i16_f32 cvt_pknorm_u16_f32", "2b16 = T T", ""),
    (662, "cvt_pkrtz_f16_f32", "2f16 = T T", ""),
    (663, "cvt_pk_u16_u32 cvt_pk_i16_i32", "2b16 = T T", ""),
]
_OPTIONAL_VOP3: dict[str, list[Row]] = {
    "gfx9": [
        (497, "mad_u32_u16 mad_i32_i16", "b32 = T T b32", "op_sel"),
        (499, "xad_u32", "T = T T T", ""),
        (500, "min3_f16 min3_i16 min3_u16 max3_f16 max3_i16 max3_u16", "T += T T T", "op_sel"),
        (506, "med3_f16 med3_i16 med3_u16", "T += T T T", "op_sel"),
        (509, "lshl_add_u32 add_lshl_u32 add3_u32 lshl_or_b32 and_or_b32 or3_b32", "T = T T T", ""),
        (515, "mad_f16 mad_u16 mad_i16 fma_f16", "T += T T T", "op_sel fused"),
        (519, "div_fixup_f16", "T += T T T", "op_sel scales"),
        (665, "cvt_pknorm_i16_f16 cvt_pknorm_u16_f16", "2b16 = T T", "op_sel"),
        (668, "add_i32 sub_i32", "T = T T", "clamp"),
        (670, "add_i16 sub_i16", "T += T T", "op_sel"),
        (672, "pack_b32_f16", "b32 = T T", "op_sel"),
    ],
    "cdna2": [(673, "mul_legacy_f32", "T = T T", "flop scales")],
    "not cdna3": [(448, "mad_legacy_f32 mad_f32", "T = T T T", "fused")],
    "cdna3": [(520, "lshl_add_u64", "T = T u32 T", "")],
    "cdna4": [
        (563, "bitop3_b16", "T += T T T", "op_sel no_clamp truth_table"),
        (564, "bitop3_b32", "T = T T T", "truth_table"),
        (613, "ashr_pk_i8_i32 ashr_pk_u8_i32", "b16 += T T u32", "op_sel no_clamp"),
        (680, "minimum3_f32 maximum3_f32", "T = T T T", ""),
    ],
}

# GFX9 gave these names to new opcodes, and renamed the old ones.
_GFX8_NAMES = {
    **{f"v_{name}_co_u32": f"v_{name}_u32" for name in ("add", "sub", "subrev")},
    **{f"v_{name}_co_u32": f"v_{name}_u32" for name in ("addc", "subb", "subbrev")},
    **{f"v_{name}_legacy_f16": f"v_{name}_f16" for name in ("mad", "fma", "div_fixup")},
    **{f"v_mad_legacy_{type}": f"v_mad_{type}" for type in ("u16", "i16")},
}

_FLOAT_RELATIONS = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru"
_INTEGER_RELATIONS = "f lt eq le gt ne ge t"
_FIRST_COMPARE = {
    "f16": 32, "f32": 64, "f64": 96,
    "i16": 160, "u16": 168, "i32": 192, "u32": 200, "i64": 224, "u64": 232,
}
# fmt: on


def _compares() -> Iterator[Row]:
    for opcode, type in ((16, "f32"), (18, "f64"), (20, "f16")):
        yield opcode, f"cmp_class_{type}", "b64 = T b32", "compare no_clamp"
        yield opcode + 1, f"cmpx_class_{type}", "b64 = T b32", "compare no_clamp cmpx"
    for type, first in _FIRST_COMPARE.items():
        relations = _FLOAT_RELATIONS if type.startswith("f") else _INTEGER_RELATIONS
        for opcode, relation in enumerate(relations.split(), first):
            yield opcode, f"cmp_{relation}_{type}", "b64 = T T", "compare"
            yield opcode + 16, f"cmpx_{relation}_{type}", "b64 = T T", "compare cmpx"


def forms(features: Features) -> Iterator[Form]:
    tables = {
        VOP1: [*_VOP1, *rows_for(features, _OPTIONAL_VOP1)],
        VOP2: [*_VOP2, *rows_for(features, _OPTIONAL_VOP2)],
        VOPC: [*_compares()],
        VOP3A: [*_VOP3, *rows_for(features, _OPTIONAL_VOP3)],
    }
    for layout, rows in tables.items():
        for first, names, signature, words in rows:
            for opcode, name in enumerate(names.split(), first):
                operation = VectorOpcode(f"v_{name}", signature, words)
                if "gfx9" not in features:
                    operation.mnemonic = _GFX8_NAMES.get(operation.semantic, operation.semantic)
                yield from encodings(operation, layout, opcode, features)
