"""The opcode tables of the LDS unit."""

import re
from collections.abc import Iterator

from gcnsim.isa.form import Form
from gcnsim.isa.layouts import DS
from gcnsim.isa.registers import EXEC, LANES, M0, MODE
from gcnsim.isa.slots import Modifier, Use, plain, vgpr
from gcnsim.isa.tables.features import Features, rows_for
from gcnsim.isa.tables.memory import Kind, acc_bit, atomic_traits, dwords, half_of
from gcnsim.isa.traits import MemoryTraits, Trait

# A row is (first opcode, names, signature). In a signature "@" is the address, and a number is
# so many dwords. A row with "#" is for 32 bits, and 64 opcodes on for 64 with doubled sizes.
_COMMON = [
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
    (21, "add_f32", "@ 1"),
    (30, "write_b8 write_b16", "@ 1"),
    (52, "wrap_rtn_b32", "1 = @ 1 1"),
    (53, "add_rtn_f32", "1 = @ 1"),
    (57, "read_i8 read_u8 read_i16 read_u16 swizzle_b32", "1 = @"),
    (62, "permute_b32 bpermute_b32", "1 = @ 1"),
    (126, "condxchg32_rtn_b64", "2 = @ 2"),
    (152, "gws_sema_release_all", ""),
    (153, "gws_init", "@"),
    (154, "gws_sema_v", ""),
    (155, "gws_sema_br", "@"),
    (156, "gws_sema_p", ""),
    (157, "gws_barrier", "@"),
    (189, "consume append", "1 ="),
    (222, "write_b96", "@ 3"),
    (223, "write_b128", "@ 4"),
    (254, "read_b96", "3 = @"),
    (255, "read_b128", "4 = @"),
]
_TABLE = {
    "": _COMMON,
    "gfx9": [
        (29, "write_addtid_b32", "1"),
        (84, "write_b8_d16_hi write_b16_d16_hi", "@ 1"),
        (86, "read_u8_d16 read_u8_d16_hi read_i8_d16 read_i8_d16_hi", "1 += @"),
        (90, "read_u16_d16 read_u16_d16_hi", "1 += @"),
        (182, "read_addtid_b32", "1 ="),
    ],
    "not cdna2": [
        (128, "add_src2_u# sub_src2_u# rsub_src2_u# inc_src2_u# dec_src2_u#", "@"),
        (133, "min_src2_i# max_src2_i# min_src2_u# max_src2_u#", "@"),
        (137, "and_src2_b# or_src2_b# xor_src2_b#", "@"),
        (141, "write_src2_b#", "@"),
        (146, "min_src2_f# max_src2_f#", "@"),
        (149, "add_src2_f32", "@"),
        (191, "ordered_count", "1 = @"),
    ],
    "cdna2": [(92, "add_f64", "@ 2"), (124, "add_rtn_f64", "2 = @ 2")],
    "cdna3": [
        (23, "pk_add_f16 pk_add_bf16", "@ 1"),
        (183, "pk_add_rtn_f16 pk_add_rtn_bf16", "1 = @ 1"),
    ],
    "cdna4": [
        (224, "read_b64_tr_b4", "2 = @"),
        (225, "read_b96_tr_b6", "3 = @"),
        (226, "read_b64_tr_b8 read_b64_tr_b16", "2 = @"),
    ],
}
# The names of those that access LDS are regular. The others permute lanes, or need the GDS.
_DS_ACCESS = re.compile(
    r"(?!b?permute|swizzle)(?P<operation>[a-z]+|condxchg32)(?P<pair>2|2st64)?(?P<addtid>_addtid)?"
    r"(_rtn)?(?P<src2>_src2)?_(?P<element>[biuf]\d+)(_d16)?(_hi)?(_tr_b(?P<transposed>\d+))?"
)


def forms(features: Features) -> Iterator[Form]:
    yield Form(DS, 20, "ds_nop")
    for first, names, signature in rows_for(features, _TABLE):
        for opcode, name in enumerate(names.split(), first):
            yield _ds_form(opcode, name.replace("#", "32"), signature, 1, features)
            if "#" in name:
                yield _ds_form(opcode + 64, name.replace("#", "64"), signature, 2, features)


def _ds_access(name: str) -> MemoryTraits | None:
    if name in ("append", "consume"):
        return atomic_traits(name, "u32")._replace(space="lds", addressing="counter")
    if name.startswith("pk_add"):
        operation = "pk_add_bf16" if name.endswith("bf16") else "pk_add"
        return atomic_traits(operation, "b32")._replace(space="lds")
    if not (parts := _DS_ACCESS.fullmatch(name)):
        return None
    operation = parts["operation"]
    access = atomic_traits(
        "swap" if operation in ("write", "wrxchg") else operation, parts["element"]
    )
    if operation in ("read", "write") and not parts["src2"]:
        kind: Kind = "load" if operation == "read" else "store"
        access = access._replace(kind=kind, half=half_of(name), operation="", element="")
    if parts["pair"]:
        stride = access.size * (LANES if parts["pair"] == "2st64" else 1)
        access = access._replace(addresses=2, stride=stride)
    return access._replace(
        space="lds",
        addressing="lane" if parts["addtid"] else "src2" if parts["src2"] else "plain",
        transposed_bits=int(parts["transposed"] or 0),
    )


def _ds_form(opcode: int, name: str, signature: str, scale: int, features: Features) -> Form:
    result, _, sources = signature.rpartition("=")
    slots, acc = [], acc_bit(DS, features)
    if result:
        use = Use.UPDATE if result.endswith("+") else Use.WRITE
        slots.append(
            vgpr("vdst", DS["vdst"], dwords(scale * int(result.strip(" +"))), use, acc=acc)
        )
    if "@" in sources:
        slots.append(vgpr("addr", DS["addr"], acc=acc * name.startswith("gws_")))
    for n, size in enumerate(sources.replace("@", "").split()):
        slots.append(vgpr(f"data{n}", DS[f"data{n}"], dwords(scale * int(size)), acc=acc))

    access, traits = _ds_access(name), Trait.NONE
    if access and access.addressing != "counter" and "gfx9" not in features:
        access = access._replace(is_bounded_by_m0=True)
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
    elif "permute" not in name and "cdna2" not in features:
        modifiers += plain(DS, "gds")
    # Without an address, M0 is the base.
    reads = [EXEC, M0] if "@" not in sources or (access and access.is_bounded_by_m0) else [EXEC]
    if name.endswith(("_f32", "_f64", "f16")):
        reads.append(MODE)  # for its denormal controls
    return Form(
        DS, opcode, f"ds_{name}", slots, modifiers, reads=reads, access=access, traits=traits
    )
