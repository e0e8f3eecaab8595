"""Memory: scalar, LDS, flat and buffer."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from gcnsim.isa.constants import Type, type_named
from gcnsim.isa.errors import DecodeError
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import DS, FLAT, GLOBAL, MTBUF, MUBUF, SCRATCH, SMEM, Layout
from gcnsim.isa.registers import EXEC, FLAT_SCRATCH, M0, MODE
from gcnsim.isa.slots import (
    B32,
    B64,
    SCALAR,
    SCALAR_DATA,
    SCALAR_SOURCE,
    Access,
    Coded,
    Immediate,
    Modifier,
    ScalarAddress,
    Slot,
    SmemOffset,
    plain,
    vgpr,
)

ATOMICS = "swap cmpswap add sub smin umin smax umax and or xor inc dec"


class Transfer(NamedTuple):
    """What an opcode does with its data registers."""

    opcode: int
    name: str
    dwords: int
    access: Access


def dwords(count: int) -> Type:
    return type_named(f"{count}b32")


def forms(features: Container[str]) -> Iterator[Form]:
    yield from _smem()
    yield from _ds()
    moves, atomics = list(_vector_moves()), list(_atomics(64))
    float_atomics = []
    if "atomic_float_add" in features:
        float_atomics = [
            Transfer(77, "atomic_add_f32", 1, Access.READ),  # these two cannot return a value
            Transfer(78, "atomic_pk_add_f16", 1, Access.READ),
        ]
    yield from (_flat(FLAT, transfer) for transfer in moves + atomics)
    yield from (_flat(GLOBAL, transfer) for transfer in moves + atomics + float_atomics)
    yield from (_flat(SCRATCH, transfer) for transfer in moves)
    formatted = list(_formatted_moves())
    high_halves = [
        Transfer(38, "load_format_d16_hi_x", 1, Access.UPDATE),
        Transfer(39, "store_format_d16_hi_x", 1, Access.READ),
    ]
    for transfer in formatted + high_halves + moves + atomics + float_atomics:
        yield _buffer(MUBUF, transfer)
    yield from (_buffer(MTBUF, transfer) for transfer in formatted)
    yield from _buffer_control()


def _sized(first: int, stem: str, sizes: tuple[int, ...], access: Access) -> Iterator[Transfer]:
    for opcode, size in enumerate(sizes, first):
        yield Transfer(opcode, f"{stem}_dword" + (f"x{size}" if size > 1 else ""), size, access)


def _narrow(first: int, stem: str, kinds: str, access: Access) -> Iterator[Transfer]:
    for opcode, kind in enumerate(kinds.split(), first):
        yield Transfer(opcode, f"{stem}_{kind}", 1, access)


def _atomics(first: int, stem: str = "atomic") -> Iterator[Transfer]:
    for opcode, name in enumerate(ATOMICS.split(), first):
        size = 2 if name == "cmpswap" else 1
        yield Transfer(opcode, f"{stem}_{name}", size, Access.ATOMIC)
        yield Transfer(opcode + 32, f"{stem}_{name}_x2", 2 * size, Access.ATOMIC)


def _vector_moves() -> Iterator[Transfer]:
    yield from _narrow(16, "load", "ubyte sbyte ushort sshort", Access.WRITE)
    yield from _sized(20, "load", (1, 2, 3, 4), Access.WRITE)
    yield from _narrow(24, "store", "byte byte_d16_hi short short_d16_hi", Access.READ)
    yield from _sized(28, "store", (1, 2, 3, 4), Access.READ)
    halves = "ubyte_d16 ubyte_d16_hi sbyte_d16 sbyte_d16_hi short_d16 short_d16_hi"
    yield from _narrow(32, "load", halves, Access.UPDATE)


def _formatted_moves() -> Iterator[Transfer]:
    for n, channels in enumerate(("x", "xy", "xyz", "xyzw")):
        packed = n // 2 + 1
        keeps_a_half = Access.UPDATE if len(channels) % 2 else Access.WRITE
        yield Transfer(n, f"load_format_{channels}", n + 1, Access.WRITE)
        yield Transfer(4 + n, f"store_format_{channels}", n + 1, Access.READ)
        yield Transfer(8 + n, f"load_format_d16_{channels}", packed, keeps_a_half)
        yield Transfer(12 + n, f"store_format_d16_{channels}", packed, Access.READ)


def _can_load_to_lds(transfer: Transfer) -> bool:
    return transfer.access is Access.WRITE and transfer.dwords == 1 and "d16" not in transfer.name


def _smem() -> Iterator[Form]:
    def address(name: str) -> list[Slot]:
        base = dwords(4) if "buffer" in name else B64
        return [
            Coded("sbase", SMEM["sbase"], base, accepts=SCALAR, scale=2),
            SmemOffset("soffset", SMEM["soffset"], accepts=SCALAR),
        ]

    offset = Modifier("offset", SMEM["offset"], signed=True, enabled_by=SMEM["imm"].mask)
    for opcode, name, size, access in (
        *_sized(0, "load", (1, 2, 4, 8, 16), Access.WRITE),
        *_sized(5, "scratch_load", (1, 2, 4), Access.WRITE),
        *_sized(8, "buffer_load", (1, 2, 4, 8, 16), Access.WRITE),
        *_sized(16, "store", (1, 2, 4), Access.READ),
        *_sized(21, "scratch_store", (1, 2, 4), Access.READ),
        *_sized(24, "buffer_store", (1, 2, 4), Access.READ),
        *_atomics(64, "buffer_atomic"),
        *_atomics(128),
    ):
        data = Coded("sdata", SMEM["sdata"], dwords(size), access, accepts=SCALAR_DATA)
        modifiers = [offset, *plain(SMEM, "glc nv")]
        yield Form(SMEM, opcode, f"s_{name}", [data, *address(name)], modifiers)
    for opcode, name in enumerate(("inv", "wb", "inv_vol", "wb_vol"), 32):
        yield Form(SMEM, opcode, f"s_dcache_{name}")
    time = Coded("sdata", SMEM["sdata"], B64, Access.WRITE, accepts=SCALAR_DATA)
    yield Form(SMEM, 36, "s_memtime", [time])
    yield Form(SMEM, 37, "s_memrealtime", [time])
    probe = Immediate("sdata", SMEM["sdata"], style="number")
    for opcode, name in enumerate(("s_atc_probe", "s_atc_probe_buffer"), 38):
        yield Form(SMEM, opcode, name, [probe, *address(name)], [offset])
    for opcode, name in enumerate(("s_dcache_discard", "s_dcache_discard_x2"), 40):
        yield Form(SMEM, opcode, name, address(name), [offset])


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


def _ds() -> Iterator[Form]:
    yield Form(DS, 20, "ds_nop")
    for first, names, signature in _DS:
        for opcode, name in enumerate(names.split(), first):
            yield _ds_form(opcode, name, signature, scale=1)
    for first, names, signature in _DS_BOTH_WIDTHS:
        for opcode, name in enumerate(names.split(), first):
            yield _ds_form(opcode, name.replace("#", "32"), signature, scale=1)
            yield _ds_form(opcode + 64, name.replace("#", "64"), signature, scale=2)


def _ds_form(opcode: int, name: str, signature: str, scale: int) -> Form:
    result, _, sources = signature.rpartition("=")
    slots = []
    if result:
        access = Access.UPDATE if result.endswith("+") else Access.WRITE
        slots.append(vgpr("vdst", DS["vdst"], dwords(scale * int(result.strip(" +"))), access))
    if "@" in sources:
        slots.append(vgpr("addr", DS["addr"]))
    for n, size in enumerate(sources.replace("@", "").split()):
        slots.append(vgpr(f"data{n}", DS[f"data{n}"], dwords(scale * int(size))))

    if name.startswith(("read2", "write2", "wrxchg2")):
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
    return Form(DS, opcode, f"ds_{name}", slots, modifiers, reads=reads)


def _flat(layout: Layout, transfer: Transfer) -> Form:
    opcode, name, size, access = transfer
    saddr, glc, lds = layout["saddr"].mask, layout["glc"].mask, layout["lds"].mask

    def address_dwords(word: int) -> int:
        """SADDR stands in for the high half of a global address, and for all of a scratch one."""
        has_saddr = layout is not FLAT and word & saddr != saddr
        return (1 if layout is SCRATCH else 2) - has_saddr

    def result_dwords(word: int) -> int:
        if access is Access.ATOMIC:
            return (size // 2 if "cmpswap" in name else size) if word & glc else 0
        if word & lds and layout["nv"].get(word):
            raise DecodeError("lds and nv exclude each other")
        return 0 if word & lds else size

    slots = []
    if access is not Access.READ:
        written = Access.UPDATE if access is Access.UPDATE else Access.WRITE
        slots.append(vgpr("vdst", layout["vdst"], B32, written, dwords=result_dwords))
    slots.append(vgpr("vaddr", layout["vaddr"], dwords=address_dwords, shows_off=True))
    if access in (Access.READ, Access.ATOMIC):
        slots.append(vgpr("vdata", layout["vdata"], dwords(size)))
    if layout is FLAT:
        modifiers = [Modifier("offset", layout["offset"], only=0xFFF)]
    else:
        base = B64 if layout is GLOBAL else B32
        slots.append(ScalarAddress("saddr", layout["saddr"], base, accepts=SCALAR, shows_off=True))
        modifiers = [Modifier("offset", layout["offset"], signed=True)]
    modifiers += _cache_policy(layout, transfer)
    if layout is not FLAT and _can_load_to_lds(transfer):
        modifiers += plain(layout, "lds")
    modifiers += plain(layout, "nv")
    reads = [EXEC] if layout is GLOBAL else [EXEC, FLAT_SCRATCH]
    return Form(layout, opcode, f"{layout.name.lower()}_{name}", slots, modifiers, reads=reads)


def _cache_policy(layout: Layout, transfer: Transfer) -> list[Modifier]:
    cannot_return = transfer.name.startswith("atomic") and transfer.access is Access.READ
    return plain(layout, "slc" if cannot_return else "glc slc")


def _buffer_resource(layout: Layout) -> list[Slot]:
    return [
        Coded("srsrc", layout["srsrc"], dwords(4), accepts=SCALAR, scale=4),
        Coded("soffset", layout["soffset"], accepts=SCALAR_SOURCE),
    ]


def _buffer(layout: Layout, transfer: Transfer) -> Form:
    opcode, name, size, access = transfer
    has_lds = layout is MUBUF and _can_load_to_lds(transfer)
    has_tfe = layout is MUBUF and not name.startswith("atomic")
    index_and_offset = layout["idxen"].mask | layout["offen"].mask

    def data_dwords(word: int) -> int:
        to_lds, status = has_lds and layout["lds"].get(word), layout["tfe"].get(word)
        if to_lds and status:
            raise DecodeError("lds and tfe exclude each other")
        return 0 if to_lds else size + status

    def address_dwords(word: int) -> int:
        return (word & index_and_offset).bit_count()

    slots = [
        vgpr("vdata", layout["vdata"], B32, access, dwords=data_dwords),
        vgpr("vaddr", layout["vaddr"], dwords=address_dwords, shows_off=True),
        *_buffer_resource(layout),
    ]
    modifiers = []
    if layout is MTBUF:
        modifiers += [Modifier("dfmt", MTBUF["dfmt"], default=1), *plain(MTBUF, "nfmt")]
    modifiers += plain(layout, "idxen offen offset") + _cache_policy(layout, transfer)
    if has_lds:
        modifiers += plain(layout, "lds")
    if has_tfe:
        modifiers += plain(layout, "tfe")
    prefix = "tbuffer" if layout is MTBUF else "buffer"
    return Form(layout, opcode, f"{prefix}_{name}", slots, modifiers, reads=[EXEC])


def _buffer_control() -> Iterator[Form]:
    from_lds = Modifier("lds", MUBUF["lds"], default=1, choices=[1])
    modifiers = [*plain(MUBUF, "offset"), from_lds, *plain(MUBUF, "glc slc")]
    slots = _buffer_resource(MUBUF)
    yield Form(MUBUF, 61, "buffer_store_lds_dword", slots, modifiers, reads=[EXEC])
    yield Form(MUBUF, 62, "buffer_wbinvl1")
    yield Form(MUBUF, 63, "buffer_wbinvl1_vol")
