"""Numbers that LLVM prints symbolically: counters, messages, lane patterns and formats."""

from collections.abc import Mapping
from typing import NamedTuple

from gcnsim.isa.layouts import Field, bits

SELECT_DWORD = 6  # of SDWA's dst_sel and src_sel
UNUSED_SEXT, UNUSED_PRESERVE = 1, 2  # of its dst_unused

# fmt: off
GFX8_HARDWARE_REGISTERS = {
    1: "MODE", 2: "STATUS", 3: "TRAPSTS", 4: "HW_ID", 5: "GPR_ALLOC", 6: "LDS_ALLOC", 7: "IB_STS",
}
GFX9_HARDWARE_REGISTERS = GFX8_HARDWARE_REGISTERS | {
    15: "SH_MEM_BASES", 16: "TBA_LO", 17: "TBA_HI", 18: "TMA_LO", 19: "TMA_HI",
}
CDNA3_HARDWARE_REGISTERS = GFX9_HARDWARE_REGISTERS | {
    20: "XCC_ID", 21: "SQ_PERF_SNAPSHOT_DATA", 22: "SQ_PERF_SNAPSHOT_DATA1",
    23: "SQ_PERF_SNAPSHOT_PC_LO", 24: "SQ_PERF_SNAPSHOT_PC_HI",
}
GFX8_MESSAGES = {1: "INTERRUPT", 4: "SAVEWAVE"}
GFX9_MESSAGES = GFX8_MESSAGES | {
    5: "STALL_WAVE_GEN", 6: "HALT_WAVES", 7: "ORDERED_PS_DONE", 8: "EARLY_PRIM_DEALLOC",
    9: "GS_ALLOC_REQ", 10: "GET_DOORBELL",
}
_DATA_FORMATS = (
    "INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2",
    "2_10_10_10", "8_8_8_8", "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15",
)
_NUMBER_FORMATS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT")
_WHOLE_DPP_CONTROLS = {
    0x130: "wave_shl:1", 0x134: "wave_rol:1", 0x138: "wave_shr:1", 0x13C: "wave_ror:1",
    0x140: "row_mirror", 0x141: "row_half_mirror", 0x142: "row_bcast:15", 0x143: "row_bcast:31",
}
# fmt: on
_GEOMETRY_MESSAGES = {2: "GS", 3: "GS_DONE"}
_GEOMETRY_OPERATIONS = {1: "CUT", 2: "EMIT", 3: "EMIT_CUT"}
_SYSTEM_OPERATIONS = {1: "ECC_ERR_INTERRUPT", 2: "REG_RD", 4: "TTRACE_PC"}


class WaitCounters(NamedTuple):
    """Where each counter lies in the operand of s_waitcnt."""

    vmcnt: Field
    expcnt: Field
    lgkmcnt: Field

    def counts(self, simm16: int) -> tuple[int, int]:
        """Return the vmcnt and lgkmcnt of an s_waitcnt."""
        return self.vmcnt.get(simm16), self.lgkmcnt.get(simm16)

    def operand(self, vmcnt: int, lgkmcnt: int) -> int:
        """Return the operand of an s_waitcnt that waits for these counts, and for no export."""
        vmcnt = min(vmcnt, self.limits[0])
        return self.vmcnt.put(vmcnt) | self.expcnt.mask | self.lgkmcnt.put(lgkmcnt)

    @property
    def limits(self) -> tuple[int, int]:
        """The highest vmcnt and lgkmcnt. A count at its limit waits for nothing."""
        return self.counts(0xFFFF)


GFX8_WAIT_COUNTERS = WaitCounters(bits(0, 3), bits(4, 6), bits(8, 11))
GFX9_WAIT_COUNTERS = GFX8_WAIT_COUNTERS._replace(vmcnt=bits(0, 3) + bits(14, 15))


class Dialect(NamedTuple):
    """What the operands of all a processor's opcodes mean, where processors differ."""

    wait_counters: WaitCounters
    hardware_registers: Mapping[int, str]
    messages: Mapping[int, str]  # those that have no operation
    missing_files: frozenset[str]  # the registers and sources that no operand can name
    even_tuples: bool  # whether a tuple of vector registers must start at an even number
    constant_accumulators: bool  # whether the matrix unit reads an inline constant as C rightly


class HardwareRegister(NamedTuple):
    """The bit range that s_getreg and s_setreg name."""

    number: int
    offset: int
    size: int

    @classmethod
    def unpack(cls, simm16: int) -> "HardwareRegister":
        return cls(simm16 & 63, simm16 >> 6 & 31, (simm16 >> 11) + 1)

    @property
    def name(self) -> str:
        return CDNA3_HARDWARE_REGISTERS.get(self.number, "")

    @property
    def is_whole(self) -> bool:
        return (self.offset, self.size) == (0, 32)


def hwreg(simm16: int, dialect: Dialect) -> str:
    register = HardwareRegister.unpack(simm16)
    is_named = register.number in dialect.hardware_registers
    name = f"HW_REG_{register.name}" if is_named else register.number
    if register.is_whole:
        return f"hwreg({name})"
    return f"hwreg({name}, {register.offset}, {register.size})"


def waitcnt(simm16: int, dialect: Dialect) -> str:
    """A counter at its maximum is not waited for, and is left out unless all are."""
    counters = dialect.wait_counters._asdict()
    waited = [name for name, field in counters.items() if simm16 & field.mask != field.mask]
    return " ".join(f"{name}({counters[name].get(simm16)})" for name in waited or counters)


def sendmsg(simm16: int, dialect: Dialect) -> str:
    message, operation, stream = simm16 & 15, simm16 >> 4 & 7, simm16 >> 8 & 3
    if message in dialect.messages and operation == stream == 0:
        return f"sendmsg(MSG_{dialect.messages[message]})"
    if message in _GEOMETRY_MESSAGES and operation in _GEOMETRY_OPERATIONS:
        names = f"MSG_{_GEOMETRY_MESSAGES[message]}, GS_OP_{_GEOMETRY_OPERATIONS[operation]}"
        return f"sendmsg({names}, {stream})"
    if message == 3 and operation == stream == 0:
        return "sendmsg(MSG_GS_DONE, GS_OP_NOP)"
    if message == 15 and operation in _SYSTEM_OPERATIONS and stream == 0:
        return f"sendmsg(MSG_SYSMSG, SYSMSG_OP_{_SYSTEM_OPERATIONS[operation]})"
    if simm16 == message | operation << 4 | stream << 8:
        return f"sendmsg({message}, {operation}, {stream})"
    return str(simm16)


def gpr_idx(mode: int) -> str:
    if mode > 15:
        return hex(mode)
    names = [name for n, name in enumerate(("SRC0", "SRC1", "SRC2", "DST")) if mode >> n & 1]
    return f"gpr_idx({','.join(names)})"


def _quad(pattern: int) -> str:
    return ",".join(str(pattern >> 2 * lane & 3) for lane in range(4))


def dpp_control(control: int) -> str:
    if control < 0x100:
        return f"quad_perm:[{_quad(control)}]"
    if control < 0x130:
        return f"{('row_shl', 'row_shr', 'row_ror')[control >> 4 & 3]}:{control & 15}"
    return _WHOLE_DPP_CONTROLS.get(control, f"row_newbcast:{control & 15}")


def swizzle(offset: int) -> str:
    if offset >> 8 == 0x80:
        return f"swizzle(QUAD_PERM,{_quad(offset)})"
    if offset >> 15:
        return str(offset)
    keep, force, flip = offset & 31, offset >> 5 & 31, offset >> 10
    if keep == 31 and force == 0 and flip.bit_count() == 1:
        return f"swizzle(SWAP,{flip})"
    if keep == 31 and force == 0 and flip and (flip + 1).bit_count() == 1:
        return f"swizzle(REVERSE,{flip + 1})"
    group = 32 - keep
    if group > 1 and group.bit_count() == 1 and force < group and flip == 0:
        return f"swizzle(BROADCAST,{group},{force})"
    # Each letter says what becomes of a lane number's bit: 0, 1, preserved or inverted.
    from_zeros, from_ones = force ^ flip, (keep | force) ^ flip
    letters = ("0pi1"[(from_zeros >> n & 1) * 2 + (from_ones >> n & 1)] for n in range(4, -1, -1))
    return f'swizzle(BITMASK_PERM,"{"".join(letters)}")'


def buffer_format(dfmt: int, nfmt: int) -> str:
    names = []
    if dfmt != 1:
        names.append(f"BUF_DATA_FORMAT_{_DATA_FORMATS[dfmt]}")
    if nfmt != 0:
        names.append(f"BUF_NUM_FORMAT_{_NUMBER_FORMATS[nfmt]}")
    return f"format:[{','.join(names)}]" if names else ""


def export_target(target: int) -> str:
    for name, first, count in (("mrt", 0, 8), ("pos", 12, 4), ("param", 32, 32)):
        if first <= target < first + count:
            return f"{name}{target - first}"
    return {8: "mrtz", 9: "null"}.get(target, f"invalid_target_{target}")


def attribute(value: int) -> str:
    return f"attr{value >> 2}.{'xyzw'[value & 3]}"


def parameter(value: int) -> str:
    return {0: "p10", 1: "p20", 2: "p0"}.get(value, f"invalid_param_{value}")
