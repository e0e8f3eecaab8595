"""The costs that the model can leave out of an instruction, to show what a fix would gain."""

from collections.abc import Mapping
from enum import IntEnum


class Waiver(IntEnum):
    """A cost to leave out. The values are bits, since one instruction may have several."""

    BANK_CONFLICTS = 1  # an access to LDS takes as long as one with a word to a bank
    SCATTERING = 2  # an access to memory touches as few lines as its bytes could fill
    SCRATCH = 4  # an access to scratch goes nowhere
    CONTENTION = 8  # atomics go to all slices alike, and none waits for another at its address
    IDLE_LANES = 16  # the active lanes of all waves are packed into full ones
    DOUBLE_PRECISION = 32  # f64 costs as much as f32, and converting between them nothing
    INSTRUCTION = 64  # it holds neither its wave nor its pipe, and takes no room in the code


Waivers = Mapping[int, int]  # a set of `Waiver`s for each instruction's device address
FLOAT_CONVERSIONS = "v_cvt_f64_f32", "v_cvt_f32_f64"
