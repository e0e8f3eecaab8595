"""A wave's registers, and the settings of MODE that change which of them an instruction uses."""

from dataclasses import dataclass

from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.isa import Instruction, Register, Unit
from gcnsim.isa.processors import Processor, processor_named
from gcnsim.isa.processors.description import Agprs
from gcnsim.isa.registers import MOST_VGPRS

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
    agpr_count: int

    def size_of(self, file: str) -> int:
        """Return how many registers of a numbered file are within the grant.

        Where both share a file, VGPR numbers go on into the AGPRs. AMD's own kernels use that.
        """
        if file == "v" and self.processor.registers.agprs is Agprs.AFTER_VGPRS:
            return min(self.vgpr_count + self.agpr_count, MOST_VGPRS)
        return {"s": self.sgpr_count, "v": self.vgpr_count, "a": self.agpr_count}[file]

    def reaches_agprs(self, instruction: Instruction) -> bool:
        """Say whether an instruction names an AGPR, or a VGPR that lies where they do."""
        return instruction.names_agprs or any(
            isinstance(each, Register)
            and each.file == "v"
            and each.index + each.count > self.vgpr_count
            for each in instruction.operands.values()
        )

    def first_of(self, file: str) -> Register:
        """Return what a register of this file reads as if it is out of range."""
        return Register(file if self.size_of(file) else "v")

    def grants(self, register: Register) -> bool:
        return register.index + register.count <= self.size_of(register.file)

    def number_of(self, special: str) -> int:
        """Return the number of the first of the two SGPRs that hold a special register."""
        files = self.processor.registers
        return min(self.sgpr_count, files.highest_sgpr_top) - files.below_top[special]


def counts_in(descriptor: Descriptor) -> tuple[int, int, int]:
    """Return the SGPRs, VGPRs and AGPRs that a descriptor grants."""
    sgprs, total, split = descriptor.sgpr_grant, descriptor.vgpr_grant, descriptor.accum_offset
    if split is not None:
        return sgprs, min(split, total), min(max(total - split, 0), MOST_VGPRS)
    has_agprs = processor_named(descriptor.target.processor).registers.agprs is Agprs.OWN_FILE
    return sgprs, total, total if has_agprs else 0
