"""The wait states that software must insert between instructions, for each family of processors.

An instruction leaves *marks* on registers, each for a cause. It also has *needs*: the registers
that it uses in some role. A family's table says, for each role, how many wait states must have
passed since the latest mark of each cause.
"""

from collections.abc import Iterator
from enum import IntFlag, auto
from functools import cache
from typing import NamedTuple

from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, VCC, Instruction, Operand, Register, Trait, Unit
from gcnsim.isa.symbols import HardwareRegister
from gcnsim.rules.registers import INDEXED_AS, VSKIP, WaveRegisters

_MODE = Register("hwreg", 1)
_TESTED_FOR_ZERO = {"vccz": VCC, "execz": EXEC}
_FILES = ("s", "v", "a", "vcc", "exec", "m0", "flat_scratch", "xnack_mask", "ttmp", "hwreg")
_FILE_STARTS = {file: 256 * n for n, file in enumerate(_FILES)}


class Hazard(IntFlag):
    """The cause of a mark: what an instruction did to a register."""

    VGPR_WRITE = auto()  # by the VALU
    SGPR_WRITE = auto()  # by the VALU, of VCC and EXEC too
    SALU_WRITE = auto()
    SETREG = auto()
    SETREG_VSKIP = auto()
    SETVSKIP = auto()
    WIDE_STORE = auto()  # it still reads its data in the next cycle
    MFMA_WRITE = auto()
    MFMA_READ_C = auto()
    AGPR_WRITE = auto()


class Rule(NamedTuple):
    """The wait states that must follow a cause."""

    cause: Hazard
    wait_states: int | dict[int, int]  # a dict is by the passes of the MFMA that left the mark
    unless_forwarded: bool = False  # as the very same registers are, between MFMAs of one shape
    unless_rewritten: bool = False  # by the scalar unit, which waits for the VALU's write

    def after(self, passes: int) -> int:
        """Return the wait states after an instruction of so many passes."""
        states = self.wait_states
        return states if isinstance(states, int) else states.get(passes, 0)

    @property
    def reach(self) -> int:
        """The most wait states that it asks for."""
        states = self.wait_states
        return states if isinstance(states, int) else max(states.values())


# The rules of each family that `Processor.hazard_rules` names, by role.
RULES = {
    "gfx9": {  # from the CDNA1 manual, 4.5 and 7.2
        "early M0": [Rule(Hazard.SALU_WRITE, 1)],
        "setreg": [Rule(Hazard.SETREG, 2)],
        "getreg": [Rule(Hazard.SETREG | Hazard.SETVSKIP, 2)],
        "VSKIP": [Rule(Hazard.SETREG_VSKIP, 2)],
        "VALU result": [Rule(Hazard.WIDE_STORE, 1)],
        "zero test": [Rule(Hazard.SGPR_WRITE, 5)],
        "VCC's other name": [Rule(Hazard.SGPR_WRITE, 1)],
        "lane select": [Rule(Hazard.SGPR_WRITE, 4)],
        "implicit VCC": [Rule(Hazard.SGPR_WRITE, 4)],
        "DPP EXEC": [Rule(Hazard.SGPR_WRITE, 5)],
        "DPP source": [Rule(Hazard.VGPR_WRITE, 2)],
        "memory SGPR": [Rule(Hazard.SGPR_WRITE, 5)],
        "matrix EXEC": [Rule(Hazard.SGPR_WRITE, 4, unless_rewritten=True)],
        "matrix VGPR": [Rule(Hazard.VGPR_WRITE, 2)],
        "AGPR factor": [Rule(Hazard.MFMA_WRITE, 4), Rule(Hazard.AGPR_WRITE, 3)],
        "MFMA C": [Rule(Hazard.MFMA_WRITE, 2, unless_forwarded=True), Rule(Hazard.AGPR_WRITE, 1)],
        "AGPR read": [Rule(Hazard.MFMA_WRITE, {2: 4, 8: 10, 16: 18}), Rule(Hazard.AGPR_WRITE, 3)],
        "AGPR write": [
            Rule(Hazard.MFMA_WRITE, {2: 1, 8: 7, 16: 15}),
            Rule(Hazard.MFMA_READ_C, {2: 0, 8: 5, 16: 13}),
        ],
    },
}


class Mark(NamedTuple):
    """A register that an instruction leaves unsafe to use for a while."""

    cause: Hazard
    register: Register
    position: int | None = None  # the operand's bit in M0's indexing mode, if it can be indexed


class Need(NamedTuple):
    """A register that an instruction uses in a role for which there are rules."""

    role: str
    register: Register
    action: str = "reads {}"  # the words of a finding
    position: int | None = None  # as in a Mark


def bounds_of(register: Register) -> tuple[int, int]:
    """Return a register's first dword and the one after its last, numbered across all files."""
    if register.file not in _FILE_STARTS:  # nothing writes it
        return 0, 0
    start = _FILE_STARTS[register.file] + register.index
    return start, start + register.count


def marks_of(instruction: Instruction) -> Iterator[Mark]:
    name, operands, access = instruction.semantic, instruction.operands, instruction.access
    if instruction.matrix:
        yield from (Mark(Hazard.MFMA_WRITE, each) for each in _registers(operands["vdst"]))
        yield from (Mark(Hazard.MFMA_READ_C, each) for each in _registers(operands["src2"]))
    elif name == "v_accvgpr_write_b32":
        yield from (Mark(Hazard.AGPR_WRITE, each) for each in _registers(operands["vdst"]))
    elif instruction.unit is Unit.VALU:
        yield from (Mark(Hazard.VGPR_WRITE, *each) for each in _vector_results(instruction))
        yield from (Mark(Hazard.SGPR_WRITE, each) for each in _registers(operands.get("sdst")))
        if Trait.CMPX in instruction.traits:
            yield Mark(Hazard.SGPR_WRITE, EXEC)
    elif Trait.SETREG in instruction.traits:
        field, register = _hardware_register(instruction)
        yield Mark(Hazard.SETREG, register)
        if register == _MODE and (1 << field.size) - 1 << field.offset & VSKIP:
            yield Mark(Hazard.SETREG_VSKIP, register)
    elif name == "s_setvskip":
        yield Mark(Hazard.SETVSKIP, _MODE)
    elif instruction.unit in Unit.SCALAR:
        if M0 in instruction.writes:
            yield Mark(Hazard.SALU_WRITE, M0)
        if instruction.writes.issuperset(EXEC.dwords()):
            yield Mark(Hazard.SALU_WRITE, EXEC)
    elif access and access.kind != "load" and not isinstance(operands.get("soffset"), Register):
        data = _registers(operands.get("vdata"))
        yield from (Mark(Hazard.WIDE_STORE, each) for each in data if each.count > 2)


def needs_of(instruction: Instruction, grant: WaveRegisters) -> list[tuple[Need, Rule]]:
    """Pair each of an instruction's needs with each rule that its processor has for it."""
    rules = RULES[grant.processor.hazard_rules]
    return [(need, rule) for need in _needs(instruction, grant) for rule in rules[need.role]]


@cache
def reach_of(cause: Hazard, family: str) -> int:
    """Return the most wait states that any of a family's rules asks for after a cause."""
    rules = (rule for rules in RULES[family].values() for rule in rules)
    return max((rule.reach for rule in rules if rule.cause & cause), default=0)


def _needs(instruction: Instruction, grant: WaveRegisters) -> Iterator[Need]:
    unit, traits = instruction.unit, instruction.traits
    if Trait.SENDS_M0 in traits or instruction.indexed or _addresses_lds_early(instruction):
        yield Need("early M0", M0)
    if unit in Unit.SCALAR:
        if Trait.SETREG in traits:
            yield Need("setreg", _hardware_register(instruction)[1], "writes {}")
        elif Trait.GETREG in traits:
            yield Need("getreg", _hardware_register(instruction)[1])
        return
    yield Need("VSKIP", _MODE, "obeys VSKIP")
    if unit is Unit.MATRIX or Trait.AGPR_MOVE in traits:
        yield from _matrix_needs(instruction)
    if unit in Unit.VECTOR:
        yield from _valu_needs(instruction, grant)
    elif unit in (Unit.VMEM, Unit.FLAT):
        implicit = [FLAT_SCRATCH] if FLAT_SCRATCH.dwords()[0] in instruction.reads else []
        sources = _registers(*instruction.sources, *implicit)
        yield from (Need("memory SGPR", source) for source in sources if source.file != "v")


def _addresses_lds_early(instruction: Instruction) -> bool:
    if not (access := instruction.access):
        return False
    # The manual's list leaves out a buffer load into LDS, and Tensile does not pad that.
    is_exempt = access.space == "buffer" and access.kind == "load"
    return access.addressing == "lane" or bool(instruction.modifiers.get("lds") and not is_exempt)


def _valu_needs(instruction: Instruction, grant: WaveRegisters) -> Iterator[Need]:
    traits, operands = instruction.traits, instruction.operands
    for result, position in _vector_results(instruction):
        yield Need("VALU result", result, "writes {}", position)
    carry = operands.get("src2") if Trait.MASK_IN in traits else None
    for source in _registers(*instruction.sources):
        if source.file in _TESTED_FOR_ZERO:
            yield Need("zero test", _TESTED_FOR_ZERO[source.file], f"reads {source}")
        elif source.file == "lds_direct":
            yield Need("early M0", M0)
        elif source != carry and (alias := _other_name_of_vcc(source, grant)):
            yield Need("VCC's other name", alias, f"reads {source}, which is also {{}},")
    if Trait.LANE_SELECT in traits:
        for lane in _registers(operands["src1"]):
            yield Need("lane select", lane, "selects a lane with {}")
    if Trait.READS_VCC in traits:
        yield Need("implicit VCC", VCC)
    if "dpp_ctrl" in instruction.modifiers:
        yield Need("DPP EXEC", EXEC, "with DPP reads {}")
        for source, position in _vgprs(instruction, "src0"):  # the one that crosses lanes
            yield Need("DPP source", source, "with DPP reads {}", position)


def _matrix_needs(instruction: Instruction) -> Iterator[Need]:
    operands = instruction.operands
    if instruction.semantic == "v_accvgpr_read_b32":
        yield from (Need("AGPR read", each) for each in _registers(operands["src0"]))
        return
    yield Need("matrix EXEC", EXEC)
    for source, position in _vgprs(instruction, "src0", "src1"):
        yield Need("matrix VGPR", source, position=position)
    if instruction.matrix:
        factors = _registers(operands["src0"], operands["src1"], file="a")
        yield from (Need("AGPR factor", each) for each in factors)
        yield from (Need("MFMA C", each) for each in _registers(operands["src2"]))
    else:
        yield from (Need("AGPR write", each, "writes {}") for each in _registers(operands["vdst"]))


def _vgprs(instruction: Instruction, *names: str) -> Iterator[tuple[Register, int]]:
    """Yield the VGPRs among these operands, each with its bit in M0's indexing mode."""
    for name in names:
        for register in _registers(instruction.operands.get(name), file="v"):
            yield register, INDEXED_AS[name]


def _vector_results(instruction: Instruction) -> Iterator[tuple[Register, int]]:
    swapped = ["src0"] if Trait.SWAP in instruction.traits else []
    return _vgprs(instruction, "vdst", *swapped)


def _registers(*operands: Operand | None, file: str | None = None) -> list[Register]:
    return [each for each in operands if isinstance(each, Register) and file in (None, each.file)]


def _hardware_register(instruction: Instruction) -> tuple[HardwareRegister, Register]:
    field = HardwareRegister.unpack(instruction.simm16)
    return field, Register("hwreg", field.number)


def _other_name_of_vcc(register: Register, grant: WaveRegisters) -> Register | None:
    if register.file not in ("s", "vcc"):
        return None
    number = grant.number_of("vcc")
    if register.file == "vcc":
        return Register("s", number + register.index, register.count)
    is_vcc = 0 <= register.index - number < VCC.count
    return Register("vcc", register.index - number, register.count) if is_vcc else None
