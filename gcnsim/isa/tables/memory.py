"""The opcode tables of scalar memory, LDS, flat and buffer instructions."""

import re
from collections.abc import Container, Iterator
from typing import Literal, NamedTuple

from gcnsim.isa.constants import Type, type_named
from gcnsim.isa.errors import DecodeError
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import DS, FLAT, GLOBAL, MTBUF, MUBUF, SCRATCH, SMEM, Layout
from gcnsim.isa.registers import EXEC, FLAT_SCRATCH, LANES, M0, MODE
from gcnsim.isa.slots import (
    B32,
    B64,
    SCALAR,
    SCALAR_DATA,
    SCALAR_SOURCE,
    Coded,
    Immediate,
    Modifier,
    Saddr,
    Slot,
    SmemOffset,
    Use,
    plain,
    vgpr,
)
from gcnsim.isa.traits import MemoryTraits, Space, Trait

# Each atomic's name, with the operation and the kind of number that stand for it.
ATOMICS = {
    "swap": "swap b", "cmpswap": "cmpst b", "add": "add u", "sub": "sub u",
    "smin": "min i", "umin": "min u", "smax": "max i", "umax": "max u",
    "and": "and b", "or": "or b", "xor": "xor b", "inc": "inc u", "dec": "dec u",
}  # fmt: skip
_SEGMENTS: dict[Layout, Space] = {FLAT: "flat", GLOBAL: "global", SCRATCH: "scratch"}
_Kind = Literal["load", "store"]


class _Row(NamedTuple):
    """A memory opcode that several encodings may have. Each puts in its own space."""

    opcode: int
    name: str
    dwords: int  # of its data registers
    use: Use  # of those
    access: MemoryTraits


def dwords(count: int) -> Type:
    return type_named(f"{count}b32")


def forms(features: Container[str]) -> Iterator[Form]:
    yield from _smem()
    yield from _ds()
    moves, atomics = list(_vector_moves()), list(_atomics(64))
    float_atomics = []
    if "atomic_float_add" in features:
        float_atomics = [  # these two cannot return a value
            _Row(77, "atomic_add_f32", 1, Use.READ, _atomic("add", "f32")),
            _Row(78, "atomic_pk_add_f16", 1, Use.READ, _atomic("pk_add", "b32")),
        ]
    yield from (_flat(FLAT, row) for row in moves + atomics)
    yield from (_flat(GLOBAL, row) for row in moves + atomics + float_atomics)
    yield from (_flat(SCRATCH, row) for row in moves)
    formatted = list(_formatted_moves())
    high_halves = [_formatted(38, "load", "x", 16), _formatted(39, "store", "x", 16)]
    for row in formatted + high_halves + moves + atomics + float_atomics:
        yield _buffer(MUBUF, row)
    yield from (_buffer(MTBUF, row) for row in formatted)
    yield from _buffer_control()


def _move(opcode: int, name: str, access: MemoryTraits) -> _Row:
    keeps_a_half = access.half is not None and access.size % 4
    use = Use.READ if access.kind == "store" else Use.UPDATE if keeps_a_half else Use.WRITE
    return _Row(opcode, f"{access.kind}_{name}", -(-access.size // 4), use, access)


def _sized(first: int, kind: _Kind, sizes: tuple[int, ...]) -> Iterator[_Row]:
    for opcode, size in enumerate(sizes, first):
        name = f"dwordx{size}" if size > 1 else "dword"
        yield _move(opcode, name, MemoryTraits("flat", kind, 4 * size))


def _half(name: str) -> int | None:
    return 16 if name.endswith("_d16_hi") else 0 if name.endswith("_d16") else None


def _narrow(first: int, kind: _Kind, names: str) -> Iterator[_Row]:
    for opcode, name in enumerate(names.split(), first):
        size, signed = 1 if "byte" in name else 2, name.startswith(("sbyte", "sshort"))
        yield _move(opcode, name, MemoryTraits("flat", kind, size, signed=signed, half=_half(name)))


def _atomic(operation: str, element: str) -> MemoryTraits:
    size, signed = int(element[1:]) // 8, element[0] == "i"
    return MemoryTraits("flat", "atomic", size, signed=signed, operation=operation, element=element)


def _atomics(first: int) -> Iterator[_Row]:
    for opcode, (name, meaning) in enumerate(ATOMICS.items(), first):
        operation, kind = meaning.split()
        size = 2 if operation == "cmpst" else 1
        yield _Row(opcode, f"atomic_{name}", size, Use.ATOMIC, _atomic(operation, f"{kind}32"))
        wide = _atomic(operation, f"{kind}64")
        yield _Row(opcode + 32, f"atomic_{name}_x2", 2 * size, Use.ATOMIC, wide)


def _vector_moves() -> Iterator[_Row]:
    yield from _narrow(16, "load", "ubyte sbyte ushort sshort")
    yield from _sized(20, "load", (1, 2, 3, 4))
    yield from _narrow(24, "store", "byte byte_d16_hi short short_d16_hi")
    yield from _sized(28, "store", (1, 2, 3, 4))
    yield from _narrow(32, "load", "ubyte_d16 ubyte_d16_hi sbyte_d16 sbyte_d16_hi")
    yield from _narrow(36, "load", "short_d16 short_d16_hi")


def _formatted(opcode: int, kind: _Kind, channels: str, half: int | None) -> _Row:
    size = len(channels) * (4 if half is None else 2)
    access = MemoryTraits("buffer", kind, size, half=half, components=len(channels))
    stem = {None: "format", 0: "format_d16", 16: "format_d16_hi"}[half]
    return _move(opcode, f"{stem}_{channels}", access)


def _formatted_moves() -> Iterator[_Row]:
    for n, channels in enumerate(("x", "xy", "xyz", "xyzw")):
        for first, half in ((0, None), (8, 0)):
            yield _formatted(first + n, "load", channels, half)
            yield _formatted(first + 4 + n, "store", channels, half)


def _can_load_to_lds(row: _Row) -> bool:
    return row.use is Use.WRITE and row.dwords == 1 and row.access.half is None


def _smem() -> Iterator[Form]:
    def address(in_a_buffer: bool) -> list[Slot]:
        base = dwords(4) if in_a_buffer else B64
        return [
            Coded("sbase", SMEM["sbase"], base, accepts=SCALAR, scale=2),
            SmemOffset("soffset", SMEM["soffset"], accepts=SCALAR),
        ]

    offset = Modifier("offset", SMEM["offset"], signed=True, enabled_by=SMEM["imm"].mask)
    short, long = (1, 2, 4), (1, 2, 4, 8, 16)
    families: dict[Literal["plain", "scratch", "buffer"], list[_Row]] = {
        "plain": [*_sized(0, "load", long), *_sized(16, "store", short), *_atomics(128)],
        "scratch": [*_sized(5, "load", short), *_sized(21, "store", short)],
        "buffer": [*_sized(8, "load", long), *_sized(24, "store", short), *_atomics(64)],
    }
    for family, rows in families.items():
        stem = "s_" if family == "plain" else f"s_{family}_"
        for opcode, name, size, use, access in rows:
            data = Coded("sdata", SMEM["sdata"], dwords(size), use, accepts=SCALAR_DATA)
            slots = [data, *address(family == "buffer")]
            modifiers = [offset, *plain(SMEM, "glc nv")]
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
    for opcode, name in enumerate(("s_dcache_discard", "s_dcache_discard_x2"), 40):
        yield Form(SMEM, opcode, name, address(False), [offset], traits=Trait.DISCARD)


# A row is (first opcode, names, signature). In a signature "@" is the address, and a number is
# so many dwords. In the rows that exist for both widths, "#" is 32 or 64 and sizes double.
_DS_BOTH_WIDTHS = [
    (0, "add_u# sub_u# rsub_u# inc_u# dec_u# min_i# max_i# min_u# max_u#", "@ 1"),
    (9, "and_b# or_b# xor_b#", "@ 1"),
    (12, "mskor_b#", "@ 1 1"),
    (13, "write_b#", "@ 1"),
    (14, "write2_b# write2st64_b# cmpst_b# cmpst_f#", "@ 1 1"),
    (18, "min_f# max_f#", "@ 1"),
    (32, "add_rtn_u# sub_rtn_u# rsub_rtn_u# inc_rtn_u# dec_rtn_u#", "1 = @ 1"),
    (37, "min_rtn_i# max_rtn_i# min_rtn_u# max_rtn_u# and_rtn_b# or_rtn_b# xor_rtn_b#", "1 = @ 1"),
    (44, "mskor_rtn_b#", "1 = @ 1 1"),
    (45, "wrxchg_rtn_b#", "1 = @ 1"),
    (46, "wrxchg2_rtn_b# wrxchg2st64_rtn_b#", "2 = @ 1 1"),
    (48, "cmpst_rtn_b# cmpst_rtn_f#", "1 = @ 1 1"),
    (50, "min_rtn_f# max_rtn_f#", "1 = @ 1"),
    (54, "read_b#", "1 = @"),
    (55, "read2_b# read2st64_b#", "2 = @"),
    (128, "add_src2_u# sub_src2_u# rsub_src2_u# inc_src2_u# dec_src2_u#", "@"),
    (133, "min_src2_i# max_src2_i# min_src2_u# max_src2_u#", "@"),
    (137, "and_src2_b# or_src2_b# xor_src2_b#", "@"),
    (141, "write_src2_b#", "@"),
    (146, "min_src2_f# max_src2_f#", "@"),
]
_DS = [
    (21, "add_f32", "@ 1"),
    (29, "write_addtid_b32", "1"),
    (30, "write_b8 write_b16", "@ 1"),
    (52, "wrap_rtn_b32", "1 = @ 1 1"),
    (53, "add_rtn_f32", "1 = @ 1"),
    (57, "read_i8 read_u8 read_i16 read_u16 swizzle_b32", "1 = @"),
    (62, "permute_b32 bpermute_b32", "1 = @ 1"),
    (84, "write_b8_d16_hi write_b16_d16_hi", "@ 1"),
    (86, "read_u8_d16 read_u8_d16_hi read_i8_d16 read_i8_d16_hi", "1 += @"),
    (90, "read_u16_d16 read_u16_d16_hi", "1 += @"),
    (126, "condxchg32_rtn_b64", "2 = @ 2"),
    (149, "add_src2_f32", "@"),
    (152, "gws_sema_release_all", ""),
    (153, "gws_init", "@"),
    (154, "gws_sema_v", ""),
    (155, "gws_sema_br", "@"),
    (156, "gws_sema_p", ""),
    (157, "gws_barrier", "@"),
    (182, "read_addtid_b32", "1 ="),
    (189, "consume append", "1 ="),
    (191, "ordered_count", "1 = @"),
    (222, "write_b96", "@ 3"),
    (223, "write_b128", "@ 4"),
    (254, "read_b96", "3 = @"),
    (255, "read_b128", "4 = @"),
]
# The names of those that access LDS are regular. The others permute lanes, or need the GDS.
_DS_ACCESS = re.compile(
    r"(?!b?permute|swizzle)(?P<operation>[a-z]+|condxchg32)(?P<pair>2|2st64)?(?P<addtid>_addtid)?"
    r"(_rtn)?(?P<src2>_src2)?_(?P<element>[biuf]\d+)(_d16)?(_hi)?"
)


def _ds() -> Iterator[Form]:
    yield Form(DS, 20, "ds_nop")
    for first, names, signature in _DS:
        for opcode, name in enumerate(names.split(), first):
            yield _ds_form(opcode, name, signature, scale=1)
    for first, names, signature in _DS_BOTH_WIDTHS:
        for opcode, name in enumerate(names.split(), first):
            yield _ds_form(opcode, name.replace("#", "32"), signature, scale=1)
            yield _ds_form(opcode + 64, name.replace("#", "64"), signature, scale=2)


def _ds_access(name: str) -> MemoryTraits | None:
    if name in ("append", "consume"):
        return _atomic(name, "u32")._replace(space="lds", addressing="counter")
    if not (parts := _DS_ACCESS.fullmatch(name)):
        return None
    operation = parts["operation"]
    access = _atomic("swap" if operation in ("write", "wrxchg") else operation, parts["element"])
    if operation in ("read", "write") and not parts["src2"]:
        kind: _Kind = "load" if operation == "read" else "store"
        access = access._replace(kind=kind, half=_half(name), operation="", element="")
    if parts["pair"]:
        stride = access.size * (LANES if parts["pair"] == "2st64" else 1)
        access = access._replace(addresses=2, stride=stride)
    return access._replace(
        space="lds", addressing="lane" if parts["addtid"] else "src2" if parts["src2"] else "plain"
    )


def _ds_form(opcode: int, name: str, signature: str, scale: int) -> Form:
    result, _, sources = signature.rpartition("=")
    slots = []
    if result:
        use = Use.UPDATE if result.endswith("+") else Use.WRITE
        slots.append(vgpr("vdst", DS["vdst"], dwords(scale * int(result.strip(" +"))), use))
    if "@" in sources:
        slots.append(vgpr("addr", DS["addr"]))
    for n, size in enumerate(sources.replace("@", "").split()):
        slots.append(vgpr(f"data{n}", DS[f"data{n}"], dwords(scale * int(size))))

    access, traits = _ds_access(name), Trait.NONE
    if name.startswith("gws_"):
        traits = Trait.WAVE_SYNC
    elif name.startswith(("permute", "bpermute", "swizzle")):
        traits = Trait.PERMUTE
    if access and access.addresses == 2:
        modifiers = plain(DS, "offset0 offset1")
    else:
        modifiers = [Modifier("offset", DS["offset0"] + DS["offset1"])]
    if name.startswith(("gws_", "ordered_")):
        modifiers.append(Modifier("gds", DS["gds"], default=1, choices=[1]))
    elif "permute" not in name:
        modifiers += plain(DS, "gds")
    reads = [EXEC] if "@" in sources else [EXEC, M0]  # without an address, M0 is the base
    if name.endswith(("_f32", "_f64")):
        reads.append(MODE)  # for its denormal controls
    return Form(
        DS, opcode, f"ds_{name}", slots, modifiers, reads=reads, access=access, traits=traits
    )


def _flat(layout: Layout, row: _Row) -> Form:
    opcode, name, size, use, access = row
    saddr, glc, lds = layout["saddr"].mask, layout["glc"].mask, layout["lds"].mask

    def address_dwords(word: int) -> int:
        """SADDR stands in for the high half of a global address, and for all of a scratch one."""
        has_saddr = layout is not FLAT and word & saddr != saddr
        return (1 if layout is SCRATCH else 2) - has_saddr

    def result_dwords(word: int) -> int:
        if use is Use.ATOMIC:
            return (size // 2 if access.operation == "cmpst" else size) if word & glc else 0
        if word & lds and layout["nv"].get(word):
            raise DecodeError("lds and nv exclude each other")
        return 0 if word & lds else size

    slots = []
    if use is not Use.READ:
        written = Use.UPDATE if use is Use.UPDATE else Use.WRITE
        slots.append(vgpr("vdst", layout["vdst"], B32, written, dwords=result_dwords))
    slots.append(vgpr("vaddr", layout["vaddr"], dwords=address_dwords, shows_off=True))
    if use in (Use.READ, Use.ATOMIC):
        slots.append(vgpr("vdata", layout["vdata"], dwords(size)))
    if layout is FLAT:
        modifiers = [Modifier("offset", layout["offset"], only=0xFFF)]
    else:
        base = B64 if layout is GLOBAL else B32
        slots.append(Saddr("saddr", layout["saddr"], base, accepts=SCALAR, shows_off=True))
        modifiers = [Modifier("offset", layout["offset"], signed=True)]
    modifiers += _cache_policy(layout, row)
    if layout is not FLAT and _can_load_to_lds(row):
        modifiers += plain(layout, "lds")
    modifiers += plain(layout, "nv")
    reads = [EXEC] if layout is GLOBAL else [EXEC, FLAT_SCRATCH]
    access = access._replace(space=_SEGMENTS[layout])
    name = f"{access.space}_{name}"
    return Form(layout, opcode, name, slots, modifiers, reads=reads, access=access)


def _cache_policy(layout: Layout, row: _Row) -> list[Modifier]:
    cannot_return = row.access.kind == "atomic" and row.use is Use.READ
    return plain(layout, "slc" if cannot_return else "glc slc")


def _buffer_resource(layout: Layout) -> list[Slot]:
    return [
        Coded("srsrc", layout["srsrc"], dwords(4), accepts=SCALAR, scale=4),
        Coded("soffset", layout["soffset"], accepts=SCALAR_SOURCE),
    ]


def _buffer(layout: Layout, row: _Row) -> Form:
    opcode, name, size, use, access = row
    has_lds = layout is MUBUF and _can_load_to_lds(row)
    has_tfe = layout is MUBUF and access.kind != "atomic"
    index_and_offset = layout["idxen"].mask | layout["offen"].mask

    def data_dwords(word: int) -> int:
        to_lds, status = has_lds and layout["lds"].get(word), layout["tfe"].get(word)
        if to_lds and status:
            raise DecodeError("lds and tfe exclude each other")
        return 0 if to_lds else size + status

    def address_dwords(word: int) -> int:
        return (word & index_and_offset).bit_count()

    slots = [
        vgpr("vdata", layout["vdata"], B32, use, dwords=data_dwords),
        vgpr("vaddr", layout["vaddr"], dwords=address_dwords, shows_off=True),
        *_buffer_resource(layout),
    ]
    modifiers = []
    if layout is MTBUF:
        modifiers += [Modifier("dfmt", MTBUF["dfmt"], default=1), *plain(MTBUF, "nfmt")]
    modifiers += plain(layout, "idxen offen offset") + _cache_policy(layout, row)
    if has_lds:
        modifiers += plain(layout, "lds")
    if has_tfe:
        modifiers += plain(layout, "tfe")
    name = f"tbuffer_{name}" if layout is MTBUF else f"buffer_{name}"
    access = access._replace(space="buffer")
    return Form(layout, opcode, name, slots, modifiers, reads=[EXEC], access=access)


def _buffer_control() -> Iterator[Form]:
    from_lds = Modifier("lds", MUBUF["lds"], default=1, choices=[1])
    modifiers = [*plain(MUBUF, "offset"), from_lds, *plain(MUBUF, "glc slc")]
    slots, access = _buffer_resource(MUBUF), MemoryTraits("buffer", "store", 4)
    yield Form(MUBUF, 61, "buffer_store_lds_dword", slots, modifiers, reads=[EXEC], access=access)
    yield Form(MUBUF, 62, "buffer_wbinvl1", traits=Trait.INVALIDATE)
    yield Form(MUBUF, 63, "buffer_wbinvl1_vol", traits=Trait.INVALIDATE | Trait.VOLATILE_ONLY)
