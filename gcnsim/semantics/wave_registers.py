"""The handlers that reach a wave's state by number or index: hardware registers, clocks and M0."""

from enum import IntEnum

from gcnsim.isa.processors import SIMDS, shared_by_all
from gcnsim.semantics.bits import low_mask
from gcnsim.semantics.control import jump
from gcnsim.semantics.handlers import Move, helper
from gcnsim.semantics.primitives import address_of, at, compiled
from gcnsim.semantics.state import (
    GPR_INDEXING,
    PRIVATE_APERTURE,
    SGPRS,
    SHARED_APERTURE,
    VSKIP,
    Wave,
    context_at,
)
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32, u64

_HIGHEST_SGPR_TOP = shared_by_all(lambda each: each.registers.highest_sgpr_top)

# Whatever writes MODE goes on through a jump, to code translated for the new mode.


@helper
def s_setvskip(wave: Wave, bits: u32, index: u32, next_pc: u64) -> Flow:
    wave.mode = wave.mode & ~VSKIP | (bits >> (index & 31) & 1) * VSKIP
    return jump(wave, next_pc)


@helper
def s_set_gpr_idx_on(wave: Wave, index: u32, operands: u32, next_pc: u64) -> Flow:
    wave.m0 = wave.m0 & ~0xF0FF | index & 0xFF | (operands & 15) << 12
    wave.mode |= GPR_INDEXING
    return jump(wave, next_pc)


@helper
def s_set_gpr_idx_off(wave: Wave, next_pc: u64) -> Flow:
    wave.mode &= ~GPR_INDEXING
    return jump(wave, next_pc)


@helper
def s_set_gpr_idx_idx(wave: Wave, index: u32) -> None:
    wave.m0 = wave.m0 & ~0xFF | index & 0xFF


@helper
def s_set_gpr_idx_mode(wave: Wave, operands: u32) -> None:
    wave.m0 = wave.m0 & ~0xF000 | (operands & 15) << 12


class HardwareRegisterId(IntEnum):
    """The numbers of the hardware registers that a kernel may use."""

    MODE = 1
    STATUS = 2
    TRAPSTS = 3
    HW_ID = 4
    GPR_ALLOC = 5
    LDS_ALLOC = 6
    IB_STS = 7
    SH_MEM_BASES = 15
    XCC_ID = 20


@compiled
def _hardware_id(slot: int, waves_per_group: int, wave_slots: int) -> int:
    """Deal workgroups to 8 shader engines of 15 compute units, and a unit's waves to SIMDs."""
    group, index = divmod(slot, waves_per_group)
    nth = group // 120 * waves_per_group + index
    engine, unit, simd, wave = group % 8, group // 8 % 15, nth % SIMDS, nth // SIMDS % wave_slots
    return wave | simd << 4 | unit << 8 | engine << 13


@compiled
def _hardware_register(wave: Wave, number: int, vcc: int) -> int:
    context = context_at(wave.context)
    if number == HardwareRegisterId.MODE:
        return i64(wave.mode)
    if number == HardwareRegisterId.STATUS:  # SCC, EXECZ, VCCZ, IN_TG and VALID
        return i64(wave.scc) | (wave.exec == 0) << 9 | (vcc == 0) << 10 | 1 << 11 | 1 << 16
    if number == HardwareRegisterId.TRAPSTS:
        return i64(wave.trap_status)
    if number == HardwareRegisterId.HW_ID:
        return _hardware_id(wave.slot, context.waves_per_group, context.wave_slots)
    if number == HardwareRegisterId.GPR_ALLOC:
        return i64(context.gpr_alloc)
    if number == HardwareRegisterId.XCC_ID:  # the dies take workgroups in turn
        return i64(wave.workgroup % context.dies)
    if number == HardwareRegisterId.LDS_ALLOC:
        return context.lds_size // 256 << 12
    if number == HardwareRegisterId.SH_MEM_BASES:
        return PRIVATE_APERTURE >> 48 | SHARED_APERTURE >> 32
    return 0  # IB_STS: no access is ever outstanding


@compiled
def _selection(selector: int) -> tuple[int, int, int]:
    """Return a hwreg operand's register number, first bit and mask."""
    start = selector >> 6 & 31
    return selector & 63, start, low_mask((selector >> 11) + 1) << start


@helper(defines=1)
def s_getreg_b32(wave: Wave, result: Row, selector: u32, vcc: u64) -> None:
    number, start, mask = _selection(selector)
    result[0] = (_hardware_register(wave, number, vcc) & mask) >> start


@helper("s_setreg_b32", "s_setreg_imm32_b32")
def s_setreg(wave: Wave, selector: u32, value: u32, next_pc: u64) -> Flow:
    number, start, mask = _selection(selector)
    if number == HardwareRegisterId.MODE:
        wave.mode = wave.mode & ~mask | value << start & mask
    elif number == HardwareRegisterId.TRAPSTS:
        wave.trap_status = wave.trap_status & ~mask | value << start & mask
    return jump(wave, next_pc)


@compiled
def _read_clock(wave: Wave, result: Row, divisor: int) -> None:
    wave.clock += 4
    wave.changed_memory = True  # a loop that waits for the clock is no deadlock
    result[0], result[1] = wave.clock // divisor, wave.clock // divisor >> 32


@helper(defines=2)
def s_memtime(wave: Wave, result: Row) -> None:
    _read_clock(wave, result, 1)


@helper(defines=2)
def s_memrealtime(wave: Wave, result: Row) -> None:
    _read_clock(wave, result, 60)  # 25 MHz beside a 1.5 GHz core


@compiled
def _sgpr_count(wave: Wave) -> int:
    return min(context_at(wave.context).sgpr_count, _HIGHEST_SGPR_TOP)


@helper(moves=Move(dwords=("result",), indexed=True))
def read_relative(wave: Wave, result: Row, first: Immediate, count: Immediate) -> None:
    sgprs, first = at(u32, address_of(wave) + SGPRS), first + wave.m0
    for n in range(count):
        result[n] = sgprs[first + n if first + n < _sgpr_count(wave) else 0]


@helper(moves=Move(dwords=("source",), indexed=True))
def write_relative(wave: Wave, source: Row, first: Immediate, count: Immediate) -> None:
    sgprs, first = at(u32, address_of(wave) + SGPRS), first + wave.m0
    if first + count <= _sgpr_count(wave):
        for n in range(count):
            sgprs[first + n] = source[n]
