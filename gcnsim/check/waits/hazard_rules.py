"""gfx908's software-inserted wait states, from its manual (4.5 and 7.2).

An instruction leaves *marks* on registers, each for a cause. It also has *needs*: so many wait
states since the latest mark of some cause on one of its operands.
"""

from collections.abc import Iterator
from enum import IntFlag, auto
from typing import NamedTuple

from gcnsim.check.usage import INDEXED_AS, number_of
from gcnsim.check.waits.waitcnt import queue_of
from gcnsim.check.waits.counters import Queue
from gcnsim.engine.emitter import WaveConfig
from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, VCC, Instruction, Operand, Register
from gcnsim.isa.symbols import HardwareRegister
from gcnsim.semantics.state import VSKIP

_MODE = Register("hwreg", 1)
_READS_M0_EARLY = ("s_sendmsg", "s_ttracedata", "s_movrel", "ds_read_addtid", "ds_write_addtid")
_TESTED_FOR_ZERO = {"vccz": VCC, "execz": EXEC}
# An MFMA of these shapes takes 2, 8 and 16 passes. A need has a figure for each.
MFMA_SHAPES = ("_4x4x", "_16x16x", "_32x32x")


class Hazard(IntFlag):
    VGPR_WRITE = auto()  # by the VALU
    SGPR_WRITE = auto()  # by the VALU, of VCC and EXEC too
    SALU_WRITE = auto()
    SETREG = auto()
    SETREG_VSKIP = auto()
    SETVSKIP = auto()
    WIDE_STORE = auto()  # still reads its data in the next cycle
    MFMA_WRITE = auto()
    MFMA_READ_C = auto()
    AGPR_WRITE = auto()


class Mark(NamedTuple):
    cause: Hazard
    register: Register
    position: int | None = None  # the operand's bit in M0's indexing mode, if it can be indexed


class Need(NamedTuple):
    cause: Hazard
    register: Register
    wait_states: int | tuple[int, int, int]
    action: str = "reads {}"
    position: int | None = None  # as in a Mark
    unless_forwarded: bool = False  # as the very same registers are, between MFMAs of one shape
    unless_rewritten: bool = False  # by the scalar unit, which waits for the VALU's write

    @property
    def by_shape(self) -> tuple[int, ...]:
        states = self.wait_states
        return (states,) * len(MFMA_SHAPES) if isinstance(states, int) else states


def shape_of(instruction: Instruction) -> int:
    """An index into MFMA_SHAPES; 0 for other instructions."""
    name = instruction.mnemonic
    return next((n for n, shape in enumerate(MFMA_SHAPES) if shape in name), 0)


def marks_of(instruction: Instruction) -> Iterator[Mark]:
    name, operands = instruction.mnemonic, instruction.operands
    if name.startswith("v_mfma"):
        yield from (Mark(Hazard.MFMA_WRITE, each) for each in _registers(operands["vdst"]))
        yield from (Mark(Hazard.MFMA_READ_C, each) for each in _registers(operands["src2"]))
    elif name == "v_accvgpr_write_b32":
        yield from (Mark(Hazard.AGPR_WRITE, each) for each in _registers(operands["vdst"]))
    elif name.startswith("v_"):
        yield from (Mark(Hazard.VGPR_WRITE, *each) for each in _vector_results(instruction))
        yield from (Mark(Hazard.SGPR_WRITE, each) for each in _registers(operands.get("sdst")))
        if name.startswith("v_cmpx"):
            yield Mark(Hazard.SGPR_WRITE, EXEC)
    elif name.startswith("s_setreg"):
        field, register = _hardware_register(instruction)
        yield Mark(Hazard.SETREG, register)
        if register == _MODE and (1 << field.size) - 1 << field.offset & VSKIP:
            yield Mark(Hazard.SETREG_VSKIP, register)
    elif name == "s_setvskip":
        yield Mark(Hazard.SETVSKIP, _MODE)
    elif name.startswith("s_"):
        if M0 in instruction.writes:
            yield Mark(Hazard.SALU_WRITE, M0)
        if instruction.writes.issuperset(EXEC.dwords()):
            yield Mark(Hazard.SALU_WRITE, EXEC)
    elif "_load_" not in name and not isinstance(operands.get("soffset"), Register):
        data = _registers(operands.get("vdata"))
        yield from (Mark(Hazard.WIDE_STORE, each) for each in data if each.count > 2)


def needs_of(instruction: Instruction, config: WaveConfig) -> Iterator[Need]:
    name = instruction.mnemonic
    # The manual's list leaves out a buffer load into LDS, and Tensile does not pad it.
    reaches_lds = instruction.modifiers.get("lds") and not name.startswith("buffer_load")
    if name.startswith(_READS_M0_EARLY) or reaches_lds:
        yield Need(Hazard.SALU_WRITE, M0, 1)
    if name.startswith("s_"):
        yield from _scalar_needs(instruction)
        return
    yield Need(Hazard.SETREG_VSKIP, _MODE, 2, "obeys VSKIP")
    if name.startswith(("v_mfma", "v_accvgpr")):
        yield from _matrix_needs(instruction)
    if name.startswith("v_"):
        yield from _valu_needs(instruction, config)
    else:
        yield from _memory_needs(instruction)


def _scalar_needs(instruction: Instruction) -> Iterator[Need]:
    if instruction.mnemonic.startswith("s_setreg"):
        yield Need(Hazard.SETREG, _hardware_register(instruction)[1], 2, "writes {}")
    elif instruction.mnemonic == "s_getreg_b32":
        yield Need(Hazard.SETREG | Hazard.SETVSKIP, _hardware_register(instruction)[1], 2)


def _valu_needs(instruction: Instruction, config: WaveConfig) -> Iterator[Need]:
    name, operands = instruction.mnemonic, instruction.operands
    for result, position in _vector_results(instruction):
        yield Need(Hazard.WIDE_STORE, result, 1, "writes {}", position)
    carry = operands.get("src2") if name.startswith(("v_cndmask", "v_addc", "v_subb")) else None
    for source in _registers(*instruction.sources):
        if source.file in _TESTED_FOR_ZERO:
            yield Need(Hazard.SGPR_WRITE, _TESTED_FOR_ZERO[source.file], 5, f"reads {source}")
        elif source.file == "lds_direct":
            yield Need(Hazard.SALU_WRITE, M0, 1)
        elif source != carry and (alias := _other_name_of_vcc(source, config)):
            yield Need(Hazard.SGPR_WRITE, alias, 1, f"reads {source}, which is also {{}},")
    if name in ("v_readlane_b32", "v_writelane_b32"):
        for lane in _registers(operands["src1"]):
            yield Need(Hazard.SGPR_WRITE, lane, 4, "selects a lane with {}")
    if name.startswith("v_div_fmas"):
        yield Need(Hazard.SGPR_WRITE, VCC, 4)
    if "dpp_ctrl" in instruction.modifiers:
        yield Need(Hazard.SGPR_WRITE, EXEC, 5, "with DPP reads {}")
        for source, position in _vgprs(instruction, "src0"):  # the one that crosses lanes
            yield Need(Hazard.VGPR_WRITE, source, 2, "with DPP reads {}", position)


def _matrix_needs(instruction: Instruction) -> Iterator[Need]:
    operands = instruction.operands
    if instruction.mnemonic == "v_accvgpr_read_b32":
        for source in _registers(operands["src0"]):
            yield Need(Hazard.MFMA_WRITE, source, (4, 10, 18))
            yield Need(Hazard.AGPR_WRITE, source, 3)
        return
    yield Need(Hazard.SGPR_WRITE, EXEC, 4, unless_rewritten=True)
    for source, position in _vgprs(instruction, "src0", "src1"):
        yield Need(Hazard.VGPR_WRITE, source, 2, position=position)
    if instruction.mnemonic == "v_accvgpr_write_b32":
        for result in _registers(operands["vdst"]):
            yield Need(Hazard.MFMA_WRITE, result, (1, 7, 15), "writes {}")
            yield Need(Hazard.MFMA_READ_C, result, (0, 5, 13), "writes {}")
        return
    for factor in _registers(operands["src0"], operands["src1"], file="a"):
        yield Need(Hazard.MFMA_WRITE, factor, 4)
        yield Need(Hazard.AGPR_WRITE, factor, 3)
    for accumulator in _registers(operands["src2"]):
        yield Need(Hazard.MFMA_WRITE, accumulator, 2, unless_forwarded=True)
        yield Need(Hazard.AGPR_WRITE, accumulator, 1)


def _memory_needs(instruction: Instruction) -> Iterator[Need]:
    if queue_of(instruction) in (Queue.MEMORY, Queue.FLAT):
        implicit = [FLAT_SCRATCH] if FLAT_SCRATCH.dwords()[0] in instruction.reads else []
        for source in _registers(*instruction.sources, *implicit):
            if source.file != "v":
                yield Need(Hazard.SGPR_WRITE, source, 5)


def _vgprs(instruction: Instruction, *roles: str) -> Iterator[tuple[Register, int]]:
    """Yield the VGPRs among these operands, each with its bit in M0's indexing mode."""
    for role in roles:
        for register in _registers(instruction.operands.get(role), file="v"):
            yield register, INDEXED_AS[role]


def _vector_results(instruction: Instruction) -> Iterator[tuple[Register, int]]:
    swapped = ["src0"] if instruction.mnemonic == "v_swap_b32" else []
    return _vgprs(instruction, "vdst", *swapped)


def _registers(*operands: Operand | None, file: str | None = None) -> list[Register]:
    return [each for each in operands if isinstance(each, Register) and file in (None, each.file)]


def _hardware_register(instruction: Instruction) -> tuple[HardwareRegister, Register]:
    simm16 = instruction.operands["simm16"]
    assert isinstance(simm16, int)
    field = HardwareRegister.unpack(simm16)
    return field, Register("hwreg", field.number)


def _other_name_of_vcc(register: Register, config: WaveConfig) -> Register | None:
    if register.file not in ("s", "vcc"):
        return None
    number = number_of("vcc", config)
    if register.file == "vcc":
        return Register("s", number + register.index, register.count)
    is_vcc = 0 <= register.index - number < VCC.count
    return Register("vcc", register.index - number, register.count) if is_vcc else None
