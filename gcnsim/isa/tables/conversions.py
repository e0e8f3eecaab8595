"""The opcode tables of conversions to and from bf16 and the small float formats.

A row is (first opcode, names, words). The rest follows from a name: it ends with the result's
format and the source's, "pk" or "pk32" counts the values, "sr" adds random bits and "scalef32" a
scale.
"""

from collections.abc import Iterator

from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP1, VOP1_SDWA, VOP3A
from gcnsim.isa.tables.features import Features, rows_for
from gcnsim.isa.tables.matrix import small_float
from gcnsim.isa.tables.vector_encodings import VectorOpcode, encodings, sdwa
from gcnsim.isa.traits import Conversion, bits_in

_SELECTS = "op_sel no_clamp no_omod"
_BYTE = f"{_SELECTS} byte_sel"  # op_sel[3:2] chooses the destination's byte
_WHOLE = "no_clamp no_omod no_signs"


def _scaled(first: int, names: str, words: str) -> tuple[int, str, str]:
    return first, " ".join(f"scalef32_{name}" for name in names.split()), words


_VOP1 = {
    "cdna3": [(84, "f32_fp8 f32_bf8 pk_f32_fp8 pk_f32_bf8", "source_sel_only")],
    "cdna4": [(91, "f32_bf16", "")],
}
_VOP3 = {
    "cdna3": [(674, "pk_fp8_f32 pk_bf8_f32", _SELECTS), (676, "sr_fp8_f32 sr_bf8_f32", _BYTE)],
    "cdna4": [
        _scaled(565, "pk_fp8_f32 pk_bf8_f32 sr_fp8_f32 sr_bf8_f32", _SELECTS),
        _scaled(569, "pk_f32_fp8 pk_f32_bf8 f32_fp8 f32_bf8", _SELECTS),
        _scaled(573, "pk_fp4_f32 sr_pk_fp4_f32 pk_f32_fp4", _SELECTS),
        _scaled(576, "pk_fp8_f16 pk_bf8_f16 sr_fp8_f16 sr_bf8_f16", _SELECTS),
        _scaled(580, "pk_fp8_bf16 pk_bf8_bf16 sr_fp8_bf16 sr_bf8_bf16", _SELECTS),
        _scaled(584, "pk_f16_fp8 pk_f16_bf8 f16_fp8 f16_bf8", _SELECTS),
        _scaled(588, "pk_fp4_f16 pk_fp4_bf16", _BYTE),
        _scaled(590, "sr_pk_fp4_f16 sr_pk_fp4_bf16 pk_f16_fp4 pk_bf16_fp4", _SELECTS),
        _scaled(594, "2xpk16_fp6_f32 2xpk16_bf6_f32 sr_pk32_fp6_f32 sr_pk32_bf6_f32", _WHOLE),
        _scaled(598, "pk32_f32_fp6 pk32_f32_bf6", _WHOLE),
        _scaled(600, "pk32_fp6_f16 pk32_fp6_bf16 pk32_bf6_f16 pk32_bf6_bf16", _WHOLE),
        _scaled(604, "sr_pk32_fp6_f16 sr_pk32_fp6_bf16 sr_pk32_bf6_f16 sr_pk32_bf6_bf16", _WHOLE),
        _scaled(608, "pk32_f16_fp6 pk32_bf16_fp6 pk32_f16_bf6 pk32_bf16_bf6", _WHOLE),
        (615, "pk_f16_f32 pk_bf16_f32", ""),
        _scaled(617, "pk_bf16_fp8 pk_bf16_bf8", _SELECTS),
        (678, "sr_f16_f32 sr_bf16_f32", _SELECTS),
    ],
}
_COUNTS = {"pk": 2, "pk32": 32, "2xpk16": 32}


def forms(features: Features) -> Iterator[Form]:
    for layout, table in ((VOP1, _VOP1), (VOP3A, _VOP3)):
        for first, names, words in rows_for(features, table):
            for opcode, name in enumerate(names.split(), first):
                operation = _operation(name, words, features)
                yield from encodings(operation, layout, opcode, features)
                if layout is VOP1 and operation.is_wide:
                    yield sdwa(operation, VOP1_SDWA, opcode)


def _operation(name: str, words: str, features: Features) -> VectorOpcode:
    *marks, result, source = name.split("_")
    count = max(_COUNTS.get(mark, 1) for mark in ("", *marks))
    formats = small_float(source, features), small_float(result, features)
    conversion = Conversion(*formats, count, "sr" in marks, "scalef32" in marks)
    # Two f32 values come as two operands, unless the random bits need the second's place.
    is_split = "2xpk16" in marks or (source == "f32" and count == 2 and "sr" not in marks)
    sources = [_type(source, count // 2)] * 2 if is_split else [_type(source, count)]
    sources += ["u32"] * conversion.is_stochastic + ["f32"] * conversion.is_scaled
    becomes = "+=" if bits_in(result) * count < 32 else "="
    signature = f"{_type(result, count)} {becomes} {' '.join(sources)}"
    return VectorOpcode(f"v_cvt_{name}", signature, words, conversion=conversion)


def _type(format: str, count: int) -> str:
    """Return the type of an operand that holds these values. Small floats are bits to it."""
    bits = bits_in(format)
    return f"{count}{format}" if bits >= 16 else f"{-(-bits * count // 32)}b32"
