"""Decodes, encodes and prints instructions, and says what each is, reads and writes."""

from gcnsim.isa.builder import build
from gcnsim.isa.constants import Constant
from gcnsim.isa.decoder import decode, disassemble
from gcnsim.isa.errors import DecodeError, EncodeError
from gcnsim.isa.floats import Float
from gcnsim.isa.form import Flow
from gcnsim.isa.instruction import Instruction, encode
from gcnsim.isa.processors import TARGETS, forms
from gcnsim.isa.registers import EXEC, FLAT_SCRATCH, M0, MODE, SCC, VCC, Register
from gcnsim.isa.slots import Operand
from gcnsim.isa.traits import MatrixShape, MemoryTraits, Scope, Trait, Unit

__all__ = [
    "EXEC",
    "FLAT_SCRATCH",
    "M0",
    "MODE",
    "SCC",
    "TARGETS",
    "VCC",
    "Constant",
    "DecodeError",
    "EncodeError",
    "Float",
    "Flow",
    "Instruction",
    "MatrixShape",
    "MemoryTraits",
    "Operand",
    "Register",
    "Scope",
    "Trait",
    "Unit",
    "build",
    "decode",
    "disassemble",
    "encode",
    "forms",
]
