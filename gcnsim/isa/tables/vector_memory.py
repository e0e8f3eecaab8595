"""The opcode tables of flat, global, scratch and buffer instructions."""

from collections.abc import Iterator

from gcnsim.isa.errors import DecodeError
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import FLAT, GLOBAL, MTBUF, MUBUF, SCRATCH, Layout
from gcnsim.isa.registers import EXEC, FIRST_VGPR, FLAT_SCRATCH
from gcnsim.isa.slots import (
    B32,
    B64,
    SCALAR,
    SCALAR_SOURCE,
    VGPR,
    Coded,
    Modifier,
    Saddr,
    ScratchAddress,
    Slot,
    Use,
    plain,
    vgpr,
)
from gcnsim.isa.tables.features import Features, rows_for
from gcnsim.isa.tables.memory import (
    Kind,
    MemoryRow,
    acc_bit,
    atomic_rows,
    atomic_traits,
    dwords,
    move_row,
    narrow_rows,
    sized_rows,
)
from gcnsim.isa.traits import MemoryTraits, Space, Trait

_SEGMENTS: dict[Layout, Space] = {FLAT: "flat", GLOBAL: "global", SCRATCH: "scratch"}
_CACHE_CONTROL = {
    "not cdna3": [
        (62, "wbinvl1", Trait.INVALIDATE, ""),
        (63, "wbinvl1_vol", Trait.INVALIDATE | Trait.VOLATILE_ONLY, ""),
    ],
    "cdna2, not cdna3": [
        (40, "wbl2", Trait.WRITE_BACK, ""),
        (41, "invl2", Trait.INVALIDATE | Trait.L2_ONLY, ""),
    ],
    "cdna3": [
        (40, "wbl2", Trait.WRITE_BACK, "sc0 sc1"),
        (41, "inv", Trait.INVALIDATE, "sc0 sc1"),
    ],
}


def forms(features: Features) -> Iterator[Form]:
    moves, atomics = list(_moves(features)), list(atomic_rows(64))
    formatted = list(_formatted_moves(features))
    tables = {FLAT: [*moves, *atomics, *_float_atomics(FLAT, features)]}
    if "gfx9" in features:
        tables[GLOBAL] = [*moves, *atomics, *_float_atomics(GLOBAL, features)]
        tables[SCRATCH] = moves
    for layout, rows in tables.items():
        yield from (_flat(layout, row, features) for row in rows)
        yield from _loads_into_lds(layout, features)
    high_halves = [_formatted(38, "load", "x", 16), _formatted(39, "store", "x", 16)]
    rows = [*formatted, *high_halves * ("gfx9" in features), *moves, *atomics]
    yield from (_buffer(MUBUF, row, features) for row in (*rows, *_float_atomics(MUBUF, features)))
    yield from (_buffer(MTBUF, row, features) for row in formatted)
    for opcode, name, traits, policy in rows_for(features, _CACHE_CONTROL):
        scope = plain(MUBUF, policy)
        # LLVM gives gfx90a's write-back the scope bits of gfx942's.
        ignored = MUBUF["glc"].mask | MUBUF["scc"].mask if name == "wbl2" and not scope else 0
        yield Form(MUBUF, opcode, f"buffer_{name}", (), scope, traits=traits, ignored=ignored)
    if "cdna3" not in features:
        yield _store_from_lds(features)


def _moves(features: Features) -> Iterator[MemoryRow]:
    rows = [
        *narrow_rows(16, "load", "ubyte sbyte ushort sshort"),
        *sized_rows(20, "load", (1, 2, 3, 4)),
        *narrow_rows(24, "store", "byte byte_d16_hi short short_d16_hi"),
        *sized_rows(28, "store", (1, 2, 3, 4)),
        *narrow_rows(32, "load", "ubyte_d16 ubyte_d16_hi sbyte_d16 sbyte_d16_hi"),
        *narrow_rows(36, "load", "short_d16 short_d16_hi"),
    ]
    return (row for row in rows if row.access.half is None or "gfx9" in features)


def _float_atomics(layout: Layout, features: Features) -> Iterator[MemoryRow]:
    use = Use.ATOMIC if "cdna2" in features else Use.READ  # gfx908's cannot return a value
    narrow = "cdna3" if layout is FLAT else "atomic_float_add"
    table = {
        narrow: [(77, "add_f32", "add", "f32"), (78, "pk_add_f16", "pk_add", "b32")],
        "cdna2": [(n, f"{op}_f64", op, "f64") for n, op in enumerate(("add", "min", "max"), 79)],
    }
    bfloats = {"cdna4" if layout is MUBUF else "cdna3": [(82, "pk_add_bf16", "pk_add_bf16", "b32")]}
    for opcode, name, *meaning in (*rows_for(features, table), *rows_for(features, bfloats)):
        access = atomic_traits(*meaning)
        yield MemoryRow(opcode, f"atomic_{name}", access.size // 4, use, access)


def _formatted(opcode: int, kind: Kind, channels: str, half: int | None) -> MemoryRow:
    size = len(channels) * (4 if half is None else 2)
    access = MemoryTraits("buffer", kind, size, half=half, components=len(channels))
    stem = {None: "format", 0: "format_d16", 16: "format_d16_hi"}[half]
    return move_row(opcode, f"{stem}_{channels}", access)


def _formatted_moves(features: Features) -> Iterator[MemoryRow]:
    for n, channels in enumerate(("x", "xy", "xyz", "xyzw")):
        for first, half in ((0, None), (8, 0)):
            load = _formatted(first + n, "load", channels, half)
            store = _formatted(first + 4 + n, "store", channels, half)
            if "gfx9" not in features:  # there each half has a register of its own
                access = load.access._replace(size=4 * len(channels))
                load = load._replace(dwords=len(channels), use=Use.WRITE, access=access)
                store = store._replace(dwords=len(channels), access=access._replace(kind="store"))
            yield from (load, store)


def _can_load_to_lds(row: MemoryRow, features: Features) -> bool:
    is_wide = row.dwords > 2 and not row.access.components and "cdna4" in features
    return row.use is Use.WRITE and (row.dwords == 1 or is_wide) and row.access.half is None


def _cache_policy(
    layout: Layout, features: Features, row: MemoryRow | None = None
) -> list[Modifier]:
    if "cdna2" in features:
        return plain(layout, "sc0 nt sc1" if "cdna3" in features else "glc slc scc")
    cannot_return = row and row.access.kind == "atomic" and row.use is Use.READ
    return plain(layout, "slc" if cannot_return else "glc slc")


def _flat_address(layout: Layout, features: Features) -> list[Slot]:
    saddr = layout["saddr"].mask

    def address_dwords(word: int) -> int:
        """SADDR stands in for the high half of a global address, and for all of a scratch one."""
        has_saddr = layout is not FLAT and word & saddr != saddr
        return (1 if layout is SCRATCH else 2) - has_saddr

    vaddr = vgpr("vaddr", layout["vaddr"], dwords=address_dwords, shows_off=True)
    if layout is SCRATCH and "cdna3" in features:
        vaddr = ScratchAddress("vaddr", vaddr.field, accepts=VGPR, flip=FIRST_VGPR, shows_off=True)
    base = B64 if layout is GLOBAL else B32
    with_base = [vaddr, Saddr("saddr", layout["saddr"], base, accepts=SCALAR, shows_off=True)]
    return [vaddr] if layout is FLAT else with_base


def _flat(layout: Layout, row: MemoryRow, features: Features) -> Form:
    opcode, name, size, use, access = row
    has_lds = layout is not FLAT and "cdna3" not in features and _can_load_to_lds(row, features)
    glc, lds, acc = layout["glc"].mask, layout["lds"].mask * has_lds, acc_bit(layout, features)

    def result_dwords(word: int) -> int:
        if use is Use.ATOMIC:
            return (size // 2 if access.operation == "cmpst" else size) if word & glc else 0
        if word & lds and layout["nv"].get(word):
            raise DecodeError(f"lds and {'acc' if acc else 'nv'} exclude each other")
        return 0 if word & lds else size

    slots = _flat_address(layout, features)
    if use in (Use.READ, Use.ATOMIC):
        slots.insert(1, vgpr("vdata", layout["vdata"], dwords(size), acc=acc))
    if use is not Use.READ and not access.to_lds:
        written = Use.UPDATE if use is Use.UPDATE else Use.WRITE
        slots.insert(0, vgpr("vdst", layout["vdst"], B32, written, dwords=result_dwords, acc=acc))
    modifiers = _cache_policy(layout, features, row) + plain(layout, "lds" * has_lds)
    if "gfx9" in features:
        only = 0xFFF if layout is FLAT else -1
        modifiers.insert(0, Modifier("offset", layout["offset"], only=only, signed=only < 0))
        modifiers += plain(layout, "" if acc else "nv")
    reads = [EXEC] if layout is GLOBAL else [EXEC, FLAT_SCRATCH]
    access = access._replace(space=_SEGMENTS[layout])
    name = f"{access.space}_{name}"
    traits = Trait.NONE if "gfx9" in features else Trait.MOSTLY_GLOBAL
    return Form(layout, opcode, name, slots, modifiers, reads=reads, access=access, traits=traits)


def _loads_into_lds(layout: Layout, features: Features) -> Iterator[Form]:
    """From CDNA3 on these are opcodes of their own."""
    if layout is FLAT or "cdna3" not in features:
        return
    rows = [*narrow_rows(38, "load", "ubyte sbyte ushort sshort"), *sized_rows(42, "load", (1,))]
    if layout is GLOBAL and "cdna4" in features:
        rows += sized_rows(125, "load", (4, 3))
    for row in rows:
        name, access = row.name.replace("load", "load_lds"), row.access._replace(to_lds=True)
        yield _flat(layout, row._replace(name=name, access=access), features)


def _buffer_resource(layout: Layout) -> list[Slot]:
    return [
        Coded("srsrc", layout["srsrc"], dwords(4), accepts=SCALAR, scale=4),
        Coded("soffset", layout["soffset"], accepts=SCALAR_SOURCE),
    ]


def _buffer(layout: Layout, row: MemoryRow, features: Features) -> Form:
    opcode, name, size, use, access = row
    acc = acc_bit(layout, features)
    has_lds = layout is MUBUF and _can_load_to_lds(row, features)
    has_tfe = layout is MUBUF and access.kind != "atomic" and not acc
    index_and_offset = layout["idxen"].mask | layout["offen"].mask

    def data_dwords(word: int) -> int:
        to_lds, status = has_lds and layout["lds"].get(word), layout["tfe"].get(word)
        if to_lds and status:
            raise DecodeError(f"lds and {'acc' if acc else 'tfe'} exclude each other")
        return 0 if to_lds else size + status * has_tfe

    def address_dwords(word: int) -> int:
        return (word & index_and_offset).bit_count()

    slots = [
        vgpr("vdata", layout["vdata"], B32, use, dwords=data_dwords, acc=acc),
        vgpr("vaddr", layout["vaddr"], dwords=address_dwords, shows_off=True),
        *_buffer_resource(layout),
    ]
    modifiers = []
    if layout is MTBUF:
        modifiers += [Modifier("dfmt", MTBUF["dfmt"], default=1), *plain(MTBUF, "nfmt")]
    modifiers += plain(layout, "idxen offen offset") + _cache_policy(layout, features, row)
    modifiers += plain(layout, "lds" * has_lds) + plain(layout, "tfe" * has_tfe)
    name = f"tbuffer_{name}" if layout is MTBUF else f"buffer_{name}"
    access = access._replace(space="buffer")
    return Form(layout, opcode, name, slots, modifiers, reads=[EXEC], access=access)


def _store_from_lds(features: Features) -> Form:
    from_lds = Modifier("lds", MUBUF["lds"], default=1, choices=[1])
    modifiers = [*plain(MUBUF, "offset"), from_lds, *_cache_policy(MUBUF, features)]
    slots, access = _buffer_resource(MUBUF), MemoryTraits("buffer", "store", 4)
    return Form(MUBUF, 61, "buffer_store_lds_dword", slots, modifiers, reads=[EXEC], access=access)
