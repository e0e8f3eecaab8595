"""The opcode tables of the matrix unit: MFMA, dense and sparse, and moves to and from AGPRs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gcnsim.isa.constants import type_named
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP3P, VOP3P_MAI, VOP3PX2, Field, Layout
from gcnsim.isa.registers import EXEC, FIRST_VGPR, LANES, MODE
from gcnsim.isa.slots import (
    AGPR,
    B32,
    INLINE,
    SCALAR_SOURCE,
    VECTOR_SOURCE,
    VGPR,
    Coded,
    Modifier,
    Slot,
    Use,
    plain,
    vgpr,
)
from gcnsim.isa.tables.features import Features, rows_for
from gcnsim.isa.traits import SMALL_FLOATS, MatrixShape, Trait, bits_in


class _Row(NamedTuple):
    """The MFMAs of one type of factor."""

    factors: str  # "f16", or A's type and B's
    values: int  # of B in each lane
    shapes: dict[int, tuple[int, int, int]]  # (side, blocks, passes) by opcode
    suffix: str = ""  # of the mnemonic
    is_sparse: bool = False


def _blocks(*opcodes: int) -> dict[int, tuple[int, int, int]]:
    """Give opcodes the three shapes that have several blocks."""
    return dict(zip(opcodes, ((32, 2, 16), (16, 4, 8), (4, 16, 2)), strict=True))


def _whole(large: int, small: int, passes: int) -> dict[int, tuple[int, int, int]]:
    """Give opcodes the two shapes of one block. The smaller takes half the passes."""
    return {large: (32, 1, passes), small: (16, 1, passes // 2)}


_BYTE_FLOATS = "bf8 bf8", "bf8 fp8", "fp8 bf8", "fp8 fp8"
_TABLE = {
    "mfma": [_Row("f32", 1, _blocks(64, 65, 66) | _whole(68, 69, 16))],
    "mfma, not cdna3": [
        _Row("f16", 4, _blocks(72, 73, 74) | _whole(76, 77, 16)),
        _Row("i8", 4, _blocks(80, 81, 82) | _whole(84, 85, 16)),
        _Row("bf16", 2, _blocks(104, 105, 107) | _whole(108, 109, 16)),
    ],
    "cdna2, not cdna3": [_Row("bf16", 4, _blocks(99, 100, 101) | _whole(102, 103, 16), "_1k")],
    "cdna2, not cdna4": [_Row("f64", 1, {110: (16, 1, 8), 111: (4, 4, 4)})],
    "cdna3": [
        _Row("f16", 4, _blocks(72, 73, 74) | _whole(76, 77, 8)),
        _Row("bf16", 4, _blocks(93, 94, 95) | _whole(96, 97, 8)),
        _Row("i8", 4, _blocks(80, 81, 82)),
        _Row("i8", 8, _whole(86, 87, 8)),
        *(_Row(each, 8, _whole(116 + n, 112 + n, 8)) for n, each in enumerate(_BYTE_FLOATS)),
        _Row("f16", 8, _whole(100, 98, 8), is_sparse=True),
        _Row("bf16", 8, _whole(104, 102, 8), is_sparse=True),
        _Row("i8", 16, _whole(108, 106, 8), is_sparse=True),
        *(
            _Row(each, 16, _whole(124 + n, 120 + n, 8), is_sparse=True)
            for n, each in enumerate(_BYTE_FLOATS)
        ),
    ],
    "cdna3, not cdna4": [_Row("xf32", 2, _whole(63, 62, 8))],
    "cdna4": [
        _Row("f64", 1, {110: (16, 1, 16), 111: (4, 4, 4)}),
        _Row("f16", 8, _whole(85, 84, 8)),
        _Row("bf16", 8, _whole(55, 53, 8)),
        _Row("i8", 16, _whole(56, 54, 8)),
        _Row("f8f6f4", 32, _whole(46, 45, 16)),
        _Row("f16", 16, _whole(91, 90, 8), is_sparse=True),
        _Row("bf16", 16, _whole(70, 57, 8), is_sparse=True),
        _Row("i8", 32, _whole(71, 58, 8), is_sparse=True),
        *(
            _Row(each, 32, _whole(large, small, 8), is_sparse=True)
            for each, large, small in zip(
                _BYTE_FLOATS, (75, 78, 79, 83), (59, 60, 61, 67), strict=True
            )
        ),
    ],
}
_ACCUMULATORS = {"i8": "i32", "f64": "f64"}


def forms(features: Features) -> Iterator[Form]:
    for row in rows_for(features, _TABLE):
        for opcode, (side, blocks, passes) in row.shapes.items():
            a, b, *_ = *(small_float(each, features) for each in row.factors.split()), ""
            k, accumulator = row.values * LANES // (side * blocks), _ACCUMULATORS.get(a, "f32")
            shape = MatrixShape(side, k, blocks, a, accumulator, passes, b, row.is_sparse)
            name = _name(shape, row, features)
            yield _mfma(VOP3P_MAI, opcode, name, shape, features)
            if a == "f8f6f4":
                yield _mfma(VOP3PX2, opcode, name.replace("mfma", "mfma_scale"), shape, features)
    if "mfma" in features:
        yield from _accumulator_moves(features)
    if "cdna4" in features:
        sources = [Coded(role, VOP3P[role], accepts=VECTOR_SOURCE) for role in ("src0", "src1")]
        selects = [Modifier("op_sel", VOP3P["op_sel"], only=0b11)]
        selects.append(Modifier("op_sel_hi", VOP3P["op_sel_hi"], only=0b11, default=0b11))
        filler = VOP3P["op_sel_hi"].put(0b100)
        yield Form(VOP3P, 44, "v_mfma_ld_scale_b32", sources, selects, filler=filler)


def small_float(name: str, features: Features) -> str:
    """Return the format that a mnemonic's type stands for. CDNA3's 8-bit floats are its own."""
    return f"{name}_fnuz" if name in ("fp8", "bf8") and "cdna4" not in features else name


def _name(shape: MatrixShape, row: _Row, features: Features) -> str:
    size = f"{shape.side}x{shape.side}x{shape.k}"
    start = f"v_{'smfmac' if shape.is_sparse else 'mfma'}_{shape.accumulator}_{size}"
    if "cdna3" not in features:
        return start + row.factors + row.suffix
    return "_".join([start, *[f"{shape.blocks}b"] * (shape.blocks > 1), *row.factors.split()])


def _mfma(layout: Layout, opcode: int, name: str, shape: MatrixShape, features: Features) -> Form:
    accumulator = type_named(f"{shape.blocks * shape.side**2 // LANES}{shape.accumulator}")
    acc = layout["acc"].mask if "cdna2" in features else 0
    files, use = VGPR | AGPR if acc else AGPR, Use.UPDATE if shape.is_sparse else Use.WRITE
    slots = [
        Coded("vdst", layout["vdst"], accumulator, use, accepts=files, flip=FIRST_VGPR, acc=acc),
        _factor("src0", layout, shape, "cbsz"),
        _factor("src1", layout, shape, "blgp"),
        Coded("src2", layout["src2"], accumulator, accepts=files | INLINE, acc=acc),
    ]
    modifiers, filler = plain(layout, "cbsz abid blgp"), 0
    if shape.is_sparse:
        slots[3], modifiers = Coded("src2", layout["src2"], accepts=VGPR), modifiers[:2]
    elif shape.factor == "f8f6f4":
        formats = range(len(SMALL_FLOATS))
        modifiers = [Modifier(each, layout[each], choices=formats) for each in ("cbsz", "blgp")]
    if layout is VOP3PX2:
        slots += [Coded(role, layout[role], accepts=VGPR | INLINE) for role in ("scale0", "scale1")]
        modifiers, filler = plain(layout, "op_sel op_sel_hi") + modifiers, layout["abid"].put(1)
    negates = shape.factor == "f64" and "cdna3" in features
    return Form(
        layout,
        opcode,
        name,
        slots,
        modifiers,
        reads=[EXEC, MODE] if accumulator.is_float else [EXEC],
        filler=filler,
        matrix=shape,
        traits=Trait.NEGATED_BY_BLGP if negates else Trait.NONE,
    )


def _factor(role: str, layout: Layout, shape: MatrixShape, format_field: str) -> Slot:
    values = shape.side * shape.k * shape.blocks // LANES
    values //= 2 if shape.is_sparse and role == "src0" else 1
    field, accepts = layout[role] + layout[f"{role}_is_agpr"], VGPR | AGPR
    if shape.factor == "f8f6f4":
        return Coded(role, field, accepts=accepts, dwords=_by_format(layout[format_field]))
    return Coded(
        role, field, type_named(f"{values * bits_in(shape.factor) // 32}b32"), accepts=accepts
    )


def _by_format(field: Field) -> Callable[[int], int]:
    """A lane has 32 values, and so a dword for each bit of the format."""
    return lambda word: bits_in(SMALL_FLOATS[field.get(word) % len(SMALL_FLOATS)])


def _accumulator_moves(features: Features) -> Iterator[Form]:
    vdst, src0, filler = VOP3P["vdst"], VOP3P["src0"], VOP3P["op_sel_hi"].mask
    read = [vgpr("vdst", vdst, B32, Use.WRITE), Coded("src0", src0, accepts=AGPR)]
    write = [
        Coded("vdst", vdst, B32, Use.WRITE, accepts=AGPR, flip=FIRST_VGPR),
        Coded("src0", src0, accepts=VGPR | (SCALAR_SOURCE if "cdna2" in features else INLINE)),
    ]
    traits = Trait.MOVE | Trait.AGPR_MOVE
    yield Form(VOP3P, 88, "v_accvgpr_read_b32", read, reads=[EXEC], filler=filler, traits=traits)
    yield Form(VOP3P, 89, "v_accvgpr_write_b32", write, reads=[EXEC], filler=filler, traits=traits)
