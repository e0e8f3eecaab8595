"""The opcode table of scalar memory instructions."""

from collections.abc import Iterator
from typing import Literal

from gcnsim.isa.form import Form
from gcnsim.isa.layouts import SMEM, bits
from gcnsim.isa.slots import (
    B64,
    SCALAR,
    SCALAR_DATA,
    Coded,
    Immediate,
    Modifier,
    Slot,
    SmemOffset,
    SmemOffsetOrImmediate,
    Use,
    plain,
)
from gcnsim.isa.tables.features import Features
from gcnsim.isa.tables.memory import MemoryRow, atomic_rows, dwords, sized_rows
from gcnsim.isa.traits import Trait

_GFX8_OFFSET = bits(32, 51)


def forms(features: Features) -> Iterator[Form]:
    is_gfx9 = "gfx9" in features
    offset_slot = SmemOffset if is_gfx9 else SmemOffsetOrImmediate

    def address(in_a_buffer: bool) -> list[Slot]:
        base = dwords(4) if in_a_buffer else B64
        return [
            Coded("sbase", SMEM["sbase"], base, accepts=SCALAR, scale=2),
            offset_slot("soffset", SMEM["soffset"], accepts=SCALAR),
        ]

    offset = Modifier(
        "offset",
        SMEM["offset"] if is_gfx9 else _GFX8_OFFSET,
        signed=is_gfx9,
        enabled_by=SMEM["imm"].mask,
    )
    short, long = (1, 2, 4), (1, 2, 4, 8, 16)
    families: dict[Literal["plain", "scratch", "buffer"], list[MemoryRow]] = {
        "plain": [*sized_rows(0, "load", long), *sized_rows(16, "store", short)],
        "buffer": [*sized_rows(8, "load", long), *sized_rows(24, "store", short)],
    }
    if is_gfx9:
        families["plain"] += atomic_rows(128)
        families["buffer"] += atomic_rows(64)
        families["scratch"] = [*sized_rows(5, "load", short), *sized_rows(21, "store", short)]
    for family, rows in families.items():
        stem = "s_" if family == "plain" else f"s_{family}_"
        for opcode, name, size, use, access in rows:
            data = Coded("sdata", SMEM["sdata"], dwords(size), use, accepts=SCALAR_DATA)
            slots = [data, *address(family == "buffer")]
            modifiers = [offset, *plain(SMEM, "glc nv" if is_gfx9 else "glc")]
            access = access._replace(space="scalar", addressing=family)
            yield Form(SMEM, opcode, stem + name, slots, modifiers, access=access)
    for opcode, name, traits in ((32, "inv", Trait.INVALIDATE), (33, "wb", Trait.WRITE_BACK)):
        yield Form(SMEM, opcode, f"s_dcache_{name}", traits=traits)
        yield Form(SMEM, opcode + 2, f"s_dcache_{name}_vol", traits=traits | Trait.VOLATILE_ONLY)
    time = Coded("sdata", SMEM["sdata"], B64, Use.WRITE, accepts=SCALAR_DATA)
    yield Form(SMEM, 36, "s_memtime", [time], traits=Trait.CLOCK)
    yield Form(SMEM, 37, "s_memrealtime", [time], traits=Trait.CLOCK)
    probe = Immediate("sdata", SMEM["sdata"], style="number")
    for opcode, name in enumerate(("s_atc_probe", "s_atc_probe_buffer"), 38):
        yield Form(SMEM, opcode, name, [probe, *address("buffer" in name)], [offset])
    for opcode, name in enumerate(("s_dcache_discard", "s_dcache_discard_x2") * is_gfx9, 40):
        yield Form(SMEM, opcode, name, address(False), [offset], traits=Trait.DISCARD)
