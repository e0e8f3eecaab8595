"""The bit layout of every encoding. An instruction is one little-endian integer, its word."""

from gcnsim.isa.errors import EncodeError


class Field:
    """A field of a word: runs of bits, each (lowest, highest), the least significant first."""

    def __init__(self, *runs: tuple[int, int]) -> None:
        self.runs = runs
        self.width = 0
        self.mask = 0
        self._moves = []
        for low, high in runs:
            ones = (1 << high - low + 1) - 1
            self._moves.append((low, ones, self.width))
            self.mask |= ones << low
            self.width += high - low + 1

    def __add__(self, upper: "Field") -> "Field":
        return Field(*self.runs, *upper.runs)

    def get(self, word: int) -> int:
        value = 0
        for low, ones, position in self._moves:
            value |= (word >> low & ones) << position
        return value

    def put(self, value: int) -> int:
        if not 0 <= value < 1 << self.width:
            raise EncodeError(f"{value} does not fit in {self.width} unsigned bits")
        return sum((value >> position & ones) << low for low, ones, position in self._moves)


def bits(low: int, high: int) -> Field:
    return Field((low, high))


def bit(position: int) -> Field:
    return Field((position, position))


def each_bit(*positions: int) -> Field:
    return Field(*((position, position) for position in positions))


def prefix(pattern: str) -> tuple[Field, int]:
    """Return the field and value of a pattern that the first dword's leading bits must match."""
    return bits(32 - len(pattern), 31), int(pattern, 2)


class Layout:
    """An encoding: the constant bits that identify it, and its fields.

    Bits that an opcode does not use must be zero, since later processors give them meanings.
    """

    def __init__(self, name: str, size: int, *constants: tuple[Field, int], **fields: Field):
        self.name = name
        self.size = size
        self.fields = fields
        self._optional: dict[str, Field] = {}
        self.mask = sum(field.mask for field, _ in constants)
        self.match = sum(field.put(value) for field, value in constants)
        self.strict = bits(0, 8 * size - 1).mask & ~self.mask
        taken = 0
        for field in (*(field for field, _ in constants), *fields.values()):
            if field.mask & taken or field.mask >> 8 * size:
                raise ValueError(f"{name}: bits {field.runs} overlap others or lie outside")
            taken |= field.mask

    def __getitem__(self, name: str) -> Field:
        return self.fields.get(name) or self._optional[name]

    def also(self, **fields: Field) -> "Layout":
        """Add the fields of other generations, which may take over the bits of GFX9's."""
        self._optional |= fields
        return self

    def tolerating(self, names: str) -> "Layout":
        """Let these fields hold anything where an opcode does not use them."""
        for name in names.split():
            self.strict &= ~self[name].mask
        return self


LITERAL = bits(32, 63)
LONGEST_INSTRUCTION = 16  # bytes


def _cache_bits(glc: int, slc: int, scc: int) -> dict[str, Field]:
    """CDNA2 adds a third bit to the cache policy, and CDNA3 renames all three."""
    return {"scc": bit(scc), "sc0": bit(glc), "nt": bit(slc), "sc1": bit(scc)}


# fmt: off
SOP1 = Layout("SOP1", 4, prefix("101111101"),
    src0=bits(0, 7), op=bits(8, 15), sdst=bits(16, 22),
).tolerating("src0 sdst")
SOPC = Layout("SOPC", 4, prefix("101111110"),
    src0=bits(0, 7), src1=bits(8, 15), op=bits(16, 22))
SOPP = Layout("SOPP", 4, prefix("101111111"),
    simm16=bits(0, 15), op=bits(16, 22))
SOPK = Layout("SOPK", 4, prefix("1011"),
    simm16=bits(0, 15), sdst=bits(16, 22), op=bits(23, 27),
).tolerating("sdst")
SOP2 = Layout("SOP2", 4, prefix("10"),
    src0=bits(0, 7), src1=bits(8, 15), sdst=bits(16, 22), op=bits(23, 29),
).tolerating("sdst")
SMEM = Layout("SMEM", 8, prefix("110000"),
    sbase=bits(0, 5), sdata=bits(6, 12), soe=bit(14), nv=bit(15), glc=bit(16), imm=bit(17),
    op=bits(18, 25), offset=bits(32, 52), soffset=bits(57, 63),
).tolerating("sbase sdata soe glc offset soffset")

_VOP1 = {"op": bits(9, 16), "vdst": bits(17, 24)}
_VOPC = {"src1": bits(9, 16), "op": bits(17, 24)}
_VOP2 = {"src1": bits(9, 16), "vdst": bits(17, 24), "op": bits(25, 30)}
VOP1 = Layout("VOP1", 4, prefix("0111111"), src0=bits(0, 8), **_VOP1).tolerating("src0")
VOPC = Layout("VOPC", 4, prefix("0111110"), src0=bits(0, 8), **_VOPC)
VOP2 = Layout("VOP2", 4, prefix("0"), src0=bits(0, 8), **_VOP2)

_IS_SDWA = bits(0, 8), 0xF9
_SDWA_SOURCES = {
    "src0": bits(32, 39), "src0_sel": bits(48, 50), "src0_is_scalar": bit(55),
    "src1_sel": bits(56, 58), "src1_is_scalar": bit(63),
    "sext": each_bit(51, 59), "neg": each_bit(52, 60), "abs": each_bit(53, 61),
}
_SDWA = _SDWA_SOURCES | {
    "dst_sel": bits(40, 42), "dst_unused": bits(43, 44), "clamp": bit(45), "omod": bits(46, 47),
}
VOP1_SDWA = Layout("VOP1_SDWA", 8, prefix("0111111"), _IS_SDWA, **_VOP1, **_SDWA)
VOP2_SDWA = Layout("VOP2_SDWA", 8, prefix("0"), _IS_SDWA, **_VOP2, **_SDWA)
VOPC_SDWA = Layout("VOPC_SDWA", 8, prefix("0111110"), _IS_SDWA,
    sdst=bits(40, 46), has_sdst=bit(47), **_VOPC, **_SDWA_SOURCES,
).also(clamp=_SDWA["clamp"])

_IS_DPP = bits(0, 8), 0xFA
_DPP = {
    "src0": bits(32, 39), "dpp_ctrl": bits(40, 48), "bound_ctrl": bit(51),
    "neg": each_bit(52, 54), "abs": each_bit(53, 55),
    "bank_mask": bits(56, 59), "row_mask": bits(60, 63),
}
VOP1_DPP = Layout("VOP1_DPP", 8, prefix("0111111"), _IS_DPP, **_VOP1, **_DPP)
VOP2_DPP = Layout("VOP2_DPP", 8, prefix("0"), _IS_DPP, **_VOP2, **_DPP)
VOPC_DPP = Layout("VOPC_DPP", 8, prefix("0111110"), _IS_DPP, **_VOPC, **_DPP)

_SOURCES = {"src0": bits(32, 40), "src1": bits(41, 49), "src2": bits(50, 58)}
_VOP3 = {
    "vdst": bits(0, 7), "clamp": bit(15), "op": bits(16, 25),
    "omod": bits(59, 60), "neg": bits(61, 63),
}
VOP3A = Layout("VOP3", 8, prefix("110100"),
    abs=bits(8, 10), op_sel=bits(11, 14), **_VOP3, **_SOURCES,
).also(bitop3=bits(61, 63) + bits(8, 10) + bits(59, 60), fi=bit(11), bound_ctrl=bit(12))
VOP3B = Layout("VOP3", 8, prefix("110100"),
    sdst=bits(8, 14), **_VOP3, **_SOURCES)
VOP3_INTERP = Layout("VOP3", 8, prefix("110100"),
    abs=bits(8, 10), op_sel=bits(11, 14), attr=bits(32, 37), attr_chan=bits(38, 39), high=bit(40),
    src1=_SOURCES["src1"], src2=_SOURCES["src2"], **_VOP3)
VOP3P = Layout("VOP3P", 8, prefix("110100111"),
    vdst=bits(0, 7), neg_hi=bits(8, 10), op_sel=bits(11, 13), clamp=bit(15), op=bits(16, 22),
    op_sel_hi=each_bit(59, 60, 14), neg_lo=bits(61, 63), **_SOURCES,
).tolerating("op_sel_hi")
VOP3P_MAI = Layout("VOP3P", 8, prefix("110100111"),
    vdst=bits(0, 7), cbsz=bits(8, 10), abid=bits(11, 14), op=bits(16, 22),
    src0_is_agpr=bit(59), src1_is_agpr=bit(60), blgp=bits(61, 63), **_SOURCES,
).also(acc=bit(15))
# A scaled MFMA is a word of opcode 44 with the scales, and then an MFMA's own word.
VOP3PX2 = Layout("VOP3PX2", 16, prefix("1101001110101100"), (bits(87, 95), 0b110100111),
    op_sel=bits(11, 12), op_sel_hi=bits(59, 60), scale0=bits(32, 40), scale1=bits(41, 49),
    vdst=bits(64, 71), cbsz=bits(72, 74), abid=bits(75, 78), acc=bit(79), op=bits(80, 86),
    src0=bits(96, 104), src1=bits(105, 113), src2=bits(114, 122),
    src0_is_agpr=bit(123), src1_is_agpr=bit(124), blgp=bits(125, 127),
    unused=bits(13, 14) + bits(50, 58),
).tolerating("unused")
VINTRP = Layout("VINTRP", 4, prefix("110101"),
    src1=bits(0, 7), attr_chan=bits(8, 9), attr=bits(10, 15), op=bits(16, 17), vdst=bits(18, 25))

DS = Layout("DS", 8, prefix("110110"),
    offset0=bits(0, 7), offset1=bits(8, 15), gds=bit(16), op=bits(17, 24),
    addr=bits(32, 39), data0=bits(40, 47), data1=bits(48, 55), vdst=bits(56, 63),
).also(acc=bit(25))

_FLAT = {
    "offset": bits(0, 12), "lds": bit(13), "glc": bit(16), "slc": bit(17), "op": bits(18, 24),
    "vaddr": bits(32, 39), "vdata": bits(40, 47), "saddr": bits(48, 54), "nv": bit(55),
    "vdst": bits(56, 63),
}
_SEGMENT = bits(14, 15)
FLAT, SCRATCH, GLOBAL = (
    Layout(name, 8, prefix("110111"), (_SEGMENT, segment), **_FLAT)
    .also(acc=bit(55), sve=bit(13), **_cache_bits(16, 17, 25)).tolerating("vdata vdst")
    for segment, name in enumerate(("FLAT", "SCRATCH", "GLOBAL"))
)

_BUFFER = {
    "offset": bits(0, 11), "offen": bit(12), "idxen": bit(13), "glc": bit(14),
    "vaddr": bits(32, 39), "vdata": bits(40, 47), "srsrc": bits(48, 52), "tfe": bit(55),
    "soffset": bits(56, 63),
}
MUBUF = Layout("MUBUF", 8, prefix("111000"),
    lds=bit(16), slc=bit(17), op=bits(18, 24), **_BUFFER,
).also(acc=bit(55), **_cache_bits(14, 17, 15)).tolerating("offset vaddr vdata srsrc soffset")
MTBUF = Layout("MTBUF", 8, prefix("111010"),
    op=bits(15, 18), dfmt=bits(19, 22), nfmt=bits(23, 25), slc=bit(54), **_BUFFER,
).also(acc=bit(55), **_cache_bits(14, 54, 53))
MIMG = Layout("MIMG", 8, prefix("111100"),
    dmask=bits(8, 11), unorm=bit(12), glc=bit(13), da=bit(14), a16=bit(15), tfe=bit(16),
    lwe=bit(17), op=bits(18, 24) + bit(0), slc=bit(25), vaddr=bits(32, 39), vdata=bits(40, 47),
    srsrc=bits(48, 52), ssamp=bits(53, 57), d16=bit(63),
).also(acc=bit(16), scc=bit(7), r128=bit(15))
EXP = Layout("EXP", 8, prefix("110001"),
    en=bits(0, 3), tgt=bits(4, 9), compr=bit(10), done=bit(11), vm=bit(12), op=Field(),
    src0=bits(32, 39), src1=bits(40, 47), src2=bits(48, 55), src3=bits(56, 63))

# The first that matches decides, so a layout stands before any whose opcodes it takes over.
# VOP3A and VOP3P stand for their variants, which keep the opcode in the same place.
MATCH_ORDER = (
    VOP1_SDWA, VOP1_DPP, VOP1, VOPC_SDWA, VOPC_DPP, VOPC, VOP2_SDWA, VOP2_DPP, VOP2,
    SOP1, SOPC, SOPP, SOPK, SOP2, SMEM, VOP3P, VOP3A, VINTRP,
    DS, FLAT, SCRATCH, GLOBAL, MUBUF, MTBUF, MIMG, EXP,
)
# fmt: on
