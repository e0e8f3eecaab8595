"""What the opcode tables say about an opcode, so that nothing has to read it from the mnemonic."""

from enum import Flag, auto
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
    AGPR_MOVE = auto()  # copies to or from an AGPR
    GETREG = auto()  # reads a hardware register
    SETREG = auto()  # writes a hardware register
    GPR_INDEX = auto()  # switches GPR indexing, or sets its index or mode
    SENDS_M0 = auto()  # as a message or as trace data
    CLOCK = auto()  # reads a clock
    INVALIDATE = auto()  # empties its unit's cache; for CONTROL, the instruction cache
    WRITE_BACK = auto()  # writes the scalar cache's dirty lines to memory
    DISCARD = auto()  # drops the scalar cache's lines at an address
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


class MatrixShape(NamedTuple):
    """The shape of an MFMA: `blocks` products of a `side` x `k` and a `k` x `side` matrix."""

    side: int
    k: int
    blocks: int
    factor: str  # the type of A and B: "f32", "f16", "bf16" or "i8"
    accumulator: str  # the type of C and D: "f32" or "i32"
    passes: int  # through the matrix unit
