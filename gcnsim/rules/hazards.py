"""Says which rules for wait states apply to an instruction.

An instruction leaves *marks* on registers, each for a cause. It also has *needs*: the registers
that it uses in some role. A family's table says, for each role, how many wait states must have
passed since the latest mark of each cause.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, VCC, Instruction, Operand, Register, Trait, Unit
from gcnsim.isa.symbols import SELECT_DWORD, HardwareRegister
from gcnsim.isa.traits import bits_in
from gcnsim.rules.hazard_tables import RULES, Hazard, Rule
from gcnsim.rules.registers import INDEXED_AS, VSKIP, WaveRegisters

_MODE = Register("hwreg", 1)
_TESTED_FOR_ZERO = {"vccz": VCC, "execz": EXEC}
_WRITES_BY_FACTOR = {"f32": Hazard.SGEMM_WRITE, "f64": Hazard.DGEMM_WRITE}
_FILES = ("s", "v", "a", "vcc", "exec", "m0", "flat_scratch", "xnack_mask", "ttmp", "hwreg")
_FILE_STARTS = {file: 256 * n for n, file in enumerate(_FILES)}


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
    if shape := instruction.matrix:
        cause = _WRITES_BY_FACTOR.get(shape.factor, Hazard.XDL_WRITE)
        yield from (Mark(cause, each) for each in _registers(operands["vdst"]))
        read = Hazard.SGEMM_READ_C if cause is Hazard.SGEMM_WRITE else Hazard.XDL_READ_C
        addends = _registers(operands["src2"]) if shape.factor != "f64" else []
        yield from (Mark(read, each) for each in addends if not shape.is_sparse)
    elif instruction.unit is Unit.VALU:
        for result, position in _vector_results(instruction):
            yield Mark(_causes_of_write(instruction, result), result, position)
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
    elif access and access.kind != "load" and not isinstance(operands.get("soffset"), Register):
        data = _registers(operands.get("vdata"))
        yield from (Mark(Hazard.WIDE_STORE, each) for each in data if each.count > 2)


def rewrites_of(instruction: Instruction) -> list[Register]:
    """Return the dwords on which the scalar ALU ends a mark, for rules `unless_rewritten`."""
    if instruction.unit is not Unit.SALU or instruction.indexed:
        return []
    files = ["s", "vcc", "m0"]
    if instruction.writes.issuperset(EXEC.dwords()):  # half of it does not count
        files.append("exec")
    return [each for each in instruction.writes if each.file in files]


def _causes_of_write(instruction: Instruction, result: Register) -> Hazard:
    traits, modifiers = instruction.traits, instruction.modifiers
    causes = Hazard.AGPR_WRITE if result.file == "a" else Hazard.VGPR_WRITE
    if Trait.DOT in traits:
        causes |= Hazard.DOT_WRITE
    if Trait.TRANSCENDENTAL in traits and instruction.semantic != "v_trig_preop_f64":
        causes |= Hazard.TRANS_WRITE
    is_shifted = modifiers.get("dst_sel", SELECT_DWORD) != SELECT_DWORD
    if instruction.encoding == "VOP3":  # op_sel[3] chooses the result's half, and [2] its byte
        conversion = instruction.form.conversion
        is_a_byte = conversion and bits_in(conversion.result) * conversion.count == 8
        is_shifted = bool(modifiers.get("op_sel", 0) & (0b1100 if is_a_byte else 0b1000))
    return causes | Hazard.SHIFTED_WRITE if is_shifted else causes


def kind_of(instruction: Instruction) -> int:
    """Return a number that two instructions share if one's result is forwarded to the other.

    It is an MFMA's passes, and a number of its own for each dot product.
    """
    if shape := instruction.matrix:
        return shape.passes
    form = instruction.form
    is_dot = Trait.DOT in form.traits
    return -1 - (form.opcode % 256 + 256 * (form.layout.name == "VOP3P")) if is_dot else 0


def needs_of(instruction: Instruction, grant: WaveRegisters) -> list[tuple[Need, Rule]]:
    """Pair each of an instruction's needs with each rule that its processor has for it."""
    rules = RULES[grant.processor.hazard_rules]
    needs = [*_needs(instruction, grant)]
    if instruction.unit is Unit.VALU and "VALU read" in rules:
        needs += _forwarding_needs(instruction)
    return [(need, rule) for need in needs for rule in rules.get(need.role, ())]


@cache
def reach_of(cause: Hazard, family: str) -> int:
    """Return the most wait states that any of a family's rules asks for after a cause."""
    rules = (rule for rules in RULES[family].values() for rule in rules)
    return max((rule.reach for rule in rules if rule.cause & cause), default=0)


def _needs(instruction: Instruction, grant: WaveRegisters) -> Iterator[Need]:
    unit, traits = instruction.unit, instruction.traits
    if Trait.SENDS_M0 in traits or _addresses_lds_early(instruction):
        yield Need("early M0", M0)
    elif instruction.indexed:
        yield Need("relative M0", M0)
    if unit in Unit.SCALAR:
        if Trait.SETREG in traits:
            yield Need("setreg", _hardware_register(instruction)[1], "writes {}")
        elif Trait.GETREG in traits:
            yield Need("getreg", _hardware_register(instruction)[1])
        return
    yield Need("VSKIP", _MODE, "obeys VSKIP")
    if unit is Unit.MATRIX:
        yield from _matrix_needs(instruction)
    elif Trait.AGPR_MOVE in traits:
        yield from _agpr_move_needs(instruction)
    if unit in Unit.VECTOR:
        yield from _valu_needs(instruction, grant)
    elif unit in Unit.MEMORY:
        yield from _memory_needs(instruction)


def _addresses_lds_early(instruction: Instruction) -> bool:
    if not (access := instruction.access):
        return False
    # The manual's list leaves out a buffer load into LDS, and Tensile does not pad that.
    is_exempt = access.space == "buffer" and access.kind == "load"
    return access.addressing == "lane" or (instruction.moves_through_lds and not is_exempt)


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
        for source, position in _vectors(instruction, "src0"):  # the one that crosses lanes
            yield Need("DPP source", source, "with DPP reads {}", position)


def _forwarding_needs(instruction: Instruction) -> Iterator[Need]:
    """Yield the needs that arose as the vector ALU came to share more with the matrix unit."""
    traits, operands = instruction.traits, instruction.operands
    addend = "src2" if "src2" in operands else "vdst"
    for role in ("src0", "src1", "src2", "vdst"):
        for register, position in _vectors(instruction, role):
            is_read = register.dwords()[0] in instruction.reads
            if role == "vdst":
                yield Need("VALU write", register, "writes {}", position)
            if role != "vdst" or (Trait.DOT in traits and is_read):
                is_addend = Trait.DOT in traits and role == addend
                yield Need("dot addend" if is_addend else "VALU read", register, position=position)
            if role != "vdst" and Trait.TRANSCENDENTAL not in traits:
                yield Need("other unit's read", register, position=position)
            if Trait.LANE_READ in traits or Trait.LANE_SWAP in traits:
                name = "lane read" if Trait.LANE_READ in traits else "lane swap"
                yield Need(name, register, position=position)
        is_mask = role == "src2" and Trait.MASK_IN in traits
        for register in _registers(None if is_mask else operands.get(role)):
            if register.file not in ("v", "a"):
                # The scalar ALU may have rewritten only one dword of a pair.
                yield from (Need("VALU constant", each) for each in register.dwords())
    if traits & (Trait.LANE_READ | Trait.LANE_WRITE | Trait.LANE_SWAP):
        yield Need("lane EXEC", EXEC)


def _memory_needs(instruction: Instruction) -> Iterator[Need]:
    implicit = [FLAT_SCRATCH] if FLAT_SCRATCH.dwords()[0] in instruction.reads else []
    for source in _registers(*instruction.sources, *implicit):
        if source.file in ("v", "a"):
            yield Need("memory read", source)
        elif instruction.unit in (Unit.VMEM, Unit.FLAT):
            yield Need("memory SGPR", source)


def _matrix_needs(instruction: Instruction) -> Iterator[Need]:
    shape = instruction.matrix
    assert shape
    yield Need("matrix EXEC", EXEC)
    addend = "vdst" if shape.is_sparse else "src2"
    pipeline = {"f32": "SGEMM", "f64": "DGEMM"}.get(shape.factor, "XDL")
    for role in (each for each in instruction.operands if each != "vdst" or shape.is_sparse):
        for register, position in _vectors(instruction, role):
            yield Need("matrix source", register, position=position)
            yield Need(f"{pipeline} C" if role == addend else "MFMA factor", register)


def _agpr_move_needs(instruction: Instruction) -> Iterator[Need]:
    source, result = instruction.operands["src0"], instruction.operands["vdst"]
    yield from (Need("AGPR read", each) for each in _registers(source, file="a"))
    for each in _registers(result, file="a"):
        yield from (Need("AGPR write", each, "writes {}"), Need("AGPR write's EXEC", EXEC))
        for register, position in _vectors(instruction, "src0"):
            yield Need("AGPR write's source", register, position=position)


def _vectors(instruction: Instruction, *names: str) -> Iterator[tuple[Register, int | None]]:
    """Yield these operands' vector registers, a VGPR with its bit in M0's indexing mode."""
    for name in names:
        for register in _registers(instruction.operands.get(name)):
            if register.file in ("v", "a"):
                yield register, INDEXED_AS.get(name) if register.file == "v" else None


def _vector_results(instruction: Instruction) -> Iterator[tuple[Register, int | None]]:
    swapped = ["src0"] if Trait.SWAP in instruction.traits else []
    return _vectors(instruction, "vdst", *swapped)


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
