"""What the opcode tables say about an opcode, so that nothing has to read it from the mnemonic."""

from enum import Flag, IntEnum, auto
from functools import cache
from typing import Literal, NamedTuple

Space = Literal["global", "flat", "scratch", "buffer", "lds", "scalar"]
# The vector ALU's slow classes. A machine file gives the cycles of each as `valu.<class>`.
Cost = Literal["transcendental", "double_transcendental", "multiply", "wide_multiply", "double"]


class Unit(Flag):
    """The part of a compute unit that runs an instruction. Test for a group with `in`."""

    SALU = auto()
    CONTROL = auto()  # branches, waits, barriers, messages and the rest of program control
    SMEM = auto()
    VALU = auto()
    MATRIX = auto()
    LDS = auto()
    VMEM = auto()  # global, scratch and buffer instructions
    FLAT = auto()  # instructions whose address decides which memory they reach
    IMAGE = auto()
    EXPORT = auto()

    SCALAR = SALU | CONTROL | SMEM  # these run once for a wave, and ignore EXEC and VSKIP
    VECTOR = VALU | MATRIX
    MEMORY = SMEM | LDS | VMEM | FLAT | IMAGE


class Trait(Flag):
    """A property that several opcodes share. A table's row names it in lower case."""

    NONE = 0
    MOVE = auto()  # an ALU opcode that passes a source on unchanged, or jumps to it
    LANE_READ = auto()  # copies one lane of a VGPR to an SGPR
    LANE_WRITE = auto()  # copies a scalar to one lane of a VGPR
    LANE_SELECT = auto()  # src1 chooses that lane, and EXEC is ignored
    PERMUTE = auto()  # moves data between lanes through the LDS unit, without touching LDS
    SWAP = auto()  # writes src0 as well as its destination
    CMPX = auto()  # a vector comparison that also writes EXEC
    MASK_IN = auto()  # src2 is a lane mask: a carry, or the choice of v_cndmask
    READS_VCC = auto()  # although no operand names it
    LITERAL_FACTOR = auto()  # a literal stands between the sources, so src1 is the addend
    KEEPS_HIGH_HALF = auto()  # of its destination, although it has no op_sel
    SCALES = auto()  # a floating-point product, ldexp, or the last step of a quotient
    PACKED = auto()  # runs `base_op` on each half of its registers
    MIXED = auto()  # runs `base_op` in f32, on sources that may be halves
    TO_HIGH_HALF = auto()  # a mixed opcode whose result goes to the high half
    DOT = auto()  # a dot product
    TRANSCENDENTAL = auto()
    LANE_SWAP = auto()  # exchanges rows of lanes between its two registers
    RELATIVE_SOURCE = auto()  # M0 is added to its source's number
    RELATIVE_RESULT = auto()  # M0 is added to its destination's number
    NEGATED_BY_BLGP = auto()  # an MFMA whose blgp has a sign for each of A, B and C
    AGPR_MOVE = auto()  # copies to or from an AGPR
    MOSTLY_GLOBAL = auto()  # a flat access on a processor that has no global instructions
    GETREG = auto()  # reads a hardware register
    SETREG = auto()  # writes a hardware register
    GPR_INDEX = auto()  # switches GPR indexing, or sets its index or mode
    SENDS_M0 = auto()  # as a message or as trace data
    CLOCK = auto()  # reads a clock
    INVALIDATE = auto()  # empties its unit's cache; for CONTROL, the instruction cache
    WRITE_BACK = auto()  # writes the dirty lines of the scalar cache, or of L2, to memory
    DISCARD = auto()  # drops the scalar cache's lines at an address
    L2_ONLY = auto()  # limits INVALIDATE to that cache
    VOLATILE_ONLY = auto()  # limits INVALIDATE or WRITE_BACK to volatile lines
    GRAPHICS = auto()  # needs the graphics pipeline
    TRAP_HANDLER = auto()  # only a trap handler may run it
    WAVE_SYNC = auto()  # global wave sync

    @classmethod
    @cache
    def among(cls, words: str) -> "Trait":
        """Return the traits that a row's words name. Other words are the table's own business."""
        named = cls.__members__.keys() & words.upper().split()
        return cls(sum(cls[name].value for name in named))


class Scope(IntEnum):
    """Who must see an access, or whose writes it must see, by its cache policy."""

    WAVE = 0
    WORKGROUP = 1
    DEVICE = 2
    SYSTEM = 3


class MemoryTraits(NamedTuple):
    """What a memory opcode does, as far as the opcode alone tells."""

    space: Space
    kind: Literal["load", "store", "atomic"]
    size: int  # bytes a lane at each address; for a formatted access, those of its registers
    addresses: int = 1  # 2 for pairs such as ds_read2_b32
    stride: int = 0  # of a pair: the bytes that one step of offset0 or offset1 stands for
    signed: bool = False  # a load extends the sign, or an atomic compares with it
    half: int | None = None  # of a d16 form: the first bit of the register half that it uses
    components: int = 0  # of a formatted access; 0 for any other
    operation: str = ""  # of an atomic: "add", "swap", "cmpst" (compare and swap), "append"...
    element: str = ""  # the type that the atomic computes in, such as "u32"
    # "buffer" and "scratch" are scalar accesses through a descriptor and to scratch. In LDS, "lane"
    # counts from M0 by the lane's number, "counter" is one dword at M0 for the whole wave, and
    # "src2" takes its operand from a second address.
    addressing: Literal["plain", "buffer", "scratch", "lane", "counter", "src2"] = "plain"
    is_bounded_by_m0: bool = False  # as LDS is before GFX9
    to_lds: bool = False  # a load whose data goes there, with no modifier to say so
    transposed_bits: int = 0  # the size of the elements that a load transposes across lanes


class MatrixShape(NamedTuple):
    """The shape of an MFMA: `blocks` products of a `side` x `k` and a `k` x `side` matrix."""

    side: int
    k: int
    blocks: int
    factor: str  # the type of A, such as "f32", "bf16", "i8" or "fp8"
    accumulator: str  # the type of C and D: "f32", "f64" or "i32"
    passes: int  # through the matrix unit
    second_factor: str = ""  # the type of B, if it is another
    is_sparse: bool = False  # A holds two of each four values, and src2 says which

    @property
    def factors(self) -> tuple[str, str]:
        return self.factor, self.second_factor or self.factor

    def with_formats(self, cbsz: int, blgp: int) -> "MatrixShape":
        """Return the shape of an MFMA of the type f8f6f4, whose modifiers choose its factors."""
        a, b = SMALL_FLOATS[cbsz], SMALL_FLOATS[blgp]
        passes = self.passes if "8" in a + b else self.passes // 2
        return self._replace(factor=a, second_factor=b, passes=passes)

    def variants(self) -> list["MatrixShape"]:
        """List the shapes that its modifiers can give it, with factors of one type."""
        formats = range(len(SMALL_FLOATS)) if self.factor == "f8f6f4" else ()
        return [self.with_formats(n, n) for n in formats] or [self]


SMALL_FLOATS = "fp8", "bf8", "fp6", "bf6", "fp4"


def bits_in(format: str) -> int:
    """Return the size of a number format such as "xf32" or "fp8_fnuz"."""
    return int("".join(filter(str.isdigit, format)))


class Conversion(NamedTuple):
    """What an opcode that converts to or from a small float format does."""

    source: str  # the format, such as "f32", "bf16", "fp4" or "fp8_fnuz"
    result: str
    count: int  # type: ignore[assignment]  # of values in a lane
    is_stochastic: bool  # a source after the values has the random bits
    is_scaled: bool  # the last source's exponent is a scale
