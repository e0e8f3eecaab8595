"""Writes the assembler directives that differ between processors."""

from gcnsim.isa.processors import Processor
from gcnsim.isa.processors.description import Agprs


def vector_grant(processor: Processor, vgprs: int, agprs: int = 0) -> str:
    """Ask for VGPRs, in a multiple of four, and for AGPRs if the processor has any."""
    if processor.registers.agprs is Agprs.AFTER_VGPRS:
        return f".amdhsa_next_free_vgpr {vgprs + agprs}\n.amdhsa_accum_offset {vgprs}"
    return f".amdhsa_next_free_vgpr {max(vgprs, agprs)}"
