"""The opcode tables of images, interpolation and export."""

from collections.abc import Iterator
from functools import partial

from gcnsim.isa.errors import DecodeError
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import EXP, MIMG, VINTRP, VOP3_INTERP, Layout
from gcnsim.isa.registers import EXEC, M0, MODE
from gcnsim.isa.slots import (
    B32,
    F32,
    SCALAR,
    VGPR,
    Coded,
    ExportSource,
    Immediate,
    Modifier,
    Slot,
    Use,
    plain,
    vgpr,
)
from gcnsim.isa.tables.features import Features
from gcnsim.isa.tables.memory import ATOMICS, acc_bit, dwords
from gcnsim.isa.traits import Trait

# Each family of sampling opcodes comes four times: plain, comparing, offset, and both.
_SAMPLERS = [
    # stem, first opcode, distance between the four, variants by their place
    ("sample", 32, 8, dict(enumerate(("", "_cl", "_d", "_d_cl", "_l", "_b", "_b_cl", "_lz")))),
    ("gather4", 64, 8, {0: "", 1: "_cl", 4: "_l", 5: "_b", 6: "_b_cl", 7: "_lz"}),
    ("sample", 104, 2, {0: "_cd", 1: "_cd_cl"}),
]


def forms(features: Features) -> Iterator[Form]:
    if "cdna3" not in features:
        yield from _images(features)
    if "cdna2" in features:
        return
    yield from _interpolation("gfx9" in features)
    channels = [
        ExportSource(f"src{n}", EXP[f"src{n}"], channel=n, shows_off=True) for n in range(4)
    ]
    slots = [Immediate("tgt", EXP["tgt"], style="export_target"), *channels]
    yield Form(
        EXP, 0, "exp", slots, plain(EXP, "done compr vm"), reads=[EXEC], traits=Trait.GRAPHICS
    )


def _images(features: Features) -> Iterator[Form]:
    image = partial(_image, features)
    loads = "load load_mip load_pck load_pck_sgn load_mip_pck load_mip_pck_sgn"
    for opcode, name in enumerate(loads.split()):
        yield image(opcode, name, Use.WRITE, has_d16="pck" not in name)
    for opcode, name in enumerate(("store", "store_mip", "store_pck", "store_mip_pck"), 8):
        yield image(opcode, name, Use.READ, has_d16="pck" not in name)
    yield image(14, "get_resinfo", Use.WRITE, has_d16=False)
    for opcode, name in enumerate(ATOMICS, 16):
        yield image(opcode, f"atomic_{name}", Use.ATOMIC, has_d16=False)
    if "cdna2" in features:
        yield image(32, "sample", Use.WRITE, samples=True)
        return
    if "gfx9" in features:
        yield image(66, "gather4h", Use.WRITE, samples=True)
    yield image(96, "get_lod", Use.WRITE, has_d16=False, samples=True)
    for stem, first, distance, variants in _SAMPLERS:
        for n, pattern in enumerate(("{}{}", "{}_c{}", "{}{}_o", "{}_c{}_o")):
            for place, variant in variants.items():
                name = pattern.format(stem, variant)
                yield image(first + n * distance + place, name, Use.WRITE, samples=True)


def _image(
    features: Features,
    opcode: int,
    name: str,
    use: Use,
    *,
    has_d16: bool = True,
    samples: bool = False,
) -> Form:
    if name.startswith("gather4"):
        sizes: tuple[int, ...] = (2, 4, 5)
    elif use is Use.ATOMIC:
        sizes = (2, 4) if "cmpswap" in name else (1, 2)
    else:
        sizes = (1, 2, 3, 4, 5)

    acc, packs_halves = acc_bit(MIMG, features), "gfx9" in features

    def data_dwords(word: int) -> int:
        channels = 4 if name.startswith("gather4") else max(MIMG["dmask"].get(word).bit_count(), 1)
        size = (channels + 1) // 2 if MIMG["d16"].get(word) and packs_halves else channels
        size += 0 if acc else MIMG["tfe"].get(word)
        if size not in sizes:
            raise DecodeError(f"dmask, d16 and tfe ask for {size} dwords, which it cannot move")
        return size

    # The descriptor decides how long an address is. Like LLVM, show the shortest possible.
    address = 1 + sum(part in ("c", "o", "b", "d", "cd") for part in name.split("_"))
    slots = [
        vgpr("vdata", MIMG["vdata"], B32, use, dwords=data_dwords, acc=acc),
        vgpr("vaddr", MIMG["vaddr"], dwords(address)),
        Coded("srsrc", MIMG["srsrc"], dwords(8), accepts=SCALAR, scale=4),
    ]
    if samples:
        slots.append(Coded("ssamp", MIMG["ssamp"], dwords(4), accepts=SCALAR, scale=4))
    flags = "scc a16" if acc else "a16 tfe" if packs_halves else "r128 tfe"
    modifiers = plain(MIMG, f"dmask unorm glc slc {flags} lwe da" + " d16" * has_d16)
    return Form(MIMG, opcode, f"image_{name}", slots, modifiers, reads=[EXEC])


def _interpolation(is_gfx9: bool) -> Iterator[Form]:
    def slots(layout: Layout, use: Use, source: Slot, *rest: Slot) -> list[Slot]:
        attribute = Immediate("attr", layout["attr_chan"] + layout["attr"], style="attribute")
        return [vgpr("vdst", layout["vdst"], B32, use), source, attribute, *rest]

    def signs(only: int) -> list[Modifier]:
        return [Modifier(name, long[name], only=only) for name in ("neg", "abs")]

    long, form = VOP3_INTERP, partial(Form, reads=[EXEC, M0, MODE], traits=Trait.GRAPHICS)
    weight = Coded("src1", long["src1"], F32, accepts=VGPR)
    addend = Coded("src2", long["src2"], F32, accepts=VGPR)
    for opcode, step in enumerate(("p1", "p2", "mov")):
        name = f"v_interp_{step}_f32"
        use = Use.UPDATE if step == "p2" else Use.WRITE
        modifiers = plain(long, "clamp omod")
        if step == "mov":
            short_source: Slot = Immediate("src1", VINTRP["src1"], style="parameter")
            long_source: Slot = Immediate("src1", long["src1"], style="parameter")
        else:
            short_source, long_source = vgpr("src1", VINTRP["src1"]), weight
            modifiers += signs(0b010)
        operands = slots(VINTRP, use, short_source)
        yield form(VINTRP, opcode, name, operands, suffix="_e32")
        operands = slots(long, use, long_source)
        yield form(long, 624 + opcode, name, operands, modifiers, suffix="_e64")

    for opcode, step, use, rest, flags in (
        (628, "p1ll", Use.WRITE, [], "high clamp omod"),
        (629, "p1lv", Use.WRITE, [addend], "high clamp omod"),
        (630, "p2_legacy" if is_gfx9 else "p2", Use.WRITE, [addend], "high clamp"),
        *[(631, "p2", Use.UPDATE, [addend], "high clamp")] * is_gfx9,
    ):
        operands = slots(long, use, weight, *rest)
        modifiers = plain(long, flags) + signs(0b110 if rest else 0b010)
        yield form(long, opcode, f"v_interp_{step}_f16", operands, modifiers)
