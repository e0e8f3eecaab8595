"""A wave's registers, and the settings of MODE that change which of them an instruction uses."""

from dataclasses import dataclass

from gcnsim.isa import Register, Unit
from gcnsim.isa.processors import Processor

GPR_INDEXING, VSKIP = 1 << 27, 1 << 28
INDEXED_AS = {"src0": 0, "src1": 1, "src2": 2, "vdst": 3}  # bits of M0's indexing mode
IGNORING_EXEC = Unit.SCALAR | Unit.MATRIX


@dataclass(frozen=True)
class WaveRegisters:
    """The registers that a wave of one kernel is granted, on one processor."""

    processor: Processor
    sram_ecc: bool
    sgpr_count: int
    vgpr_count: int

    def size_of(self, file: str) -> int:
        """Return how many registers the grant has of a numbered file."""
        return self.sgpr_count if file == "s" else self.vgpr_count

    def grants(self, register: Register) -> bool:
        return register.index + register.count <= self.size_of(register.file)

    def number_of(self, special: str) -> int:
        """Return the number of the first of the two SGPRs that hold a special register."""
        files = self.processor.registers
        return min(self.sgpr_count, files.highest_sgpr_top) - files.below_top[special]
