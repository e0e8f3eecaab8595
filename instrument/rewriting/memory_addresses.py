"""Generates code that computes, in each lane, the address that a memory instruction will use."""

from collections.abc import Callable
from functools import cached_property

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.registers import RegisterSet, set_of
from gcnsim.isa import Register
from instrument.assembler import Operand, current_processor, op
from instrument.assembly import Listing
from instrument.rewriting.trampolines import Trampoline
from instrument.snippets.values import Address

_ADDRESS_ROLES = ("vaddr", "saddr", "addr", "sbase", "srsrc", "soffset")


def registers_of(address: Address) -> RegisterSet:
    instruction = address.step.instruction
    operands = (instruction.operands.get(role) for role in _ADDRESS_ROLES)
    named = set_of(*(each for each in operands if isinstance(each, Register)))
    if instruction.access and instruction.access.space == "scratch":
        return named | registers.FLAT_SCRATCH
    return named or registers.M0


def _field(start: int, width: int) -> int:
    return width << 16 | start


class AddressCalculation:
    """Computes an address into two VGPRs. `current` finds where a kernel's register is now."""

    def __init__(
        self, trampoline: Trampoline, current: Callable[[Register], Register], result: Register
    ) -> None:
        self._trampoline, self._current, self._wanted = trampoline, current, result
        is_odd = result.index % 2 and current_processor().dialect.even_tuples
        self._result = trampoline.lend("v", 2) if is_odd else result
        self._low, self._high = self._result.dwords()
        self._listing: Listing = []

    def of(self, address: Address) -> Listing:
        self._instruction = instruction = address.step.instruction
        assert instruction.access
        self._access = instruction.access
        self._offset = instruction.modifiers.get("offset", 0)
        self._emit("v_mov_b32", self._low, 0)
        self._emit("v_mov_b32", self._high, 0)
        match self._access.space:
            case "flat" | "global":
                self._add_operands("vaddr", "saddr")
                self._add_constant(self._offset)
            case "scratch":
                self._scratch()
            case "lds":
                self._lds(address)
            case "scalar":
                self._scalar()
            case "buffer":
                self._buffer()
        if self._result != self._wanted:
            for move in zip(self._wanted.dwords(), self._result.dwords(), strict=True):
                self._emit("v_mov_b32", *move)
        return self._listing

    def _scratch(self) -> None:
        """Compute a scratch address. Scratch interleaves the lanes dword by dword."""
        self._add_operands("vaddr", "saddr")
        self._add_constant(self._offset)
        self._emit("v_and_b32", self._temporary, 3, self._low)
        self._emit("v_lshrrev_b32", self._low, 2, self._low)
        self._emit("v_lshl_add_u32", self._low, self._low, 8, self._temporary)
        self._emit("v_lshl_add_u32", self._low, self._lane(self._temporary), 2, self._low)
        self._emit("v_mov_b32", self._high, 0)
        self._add(*isa.FLAT_SCRATCH.dwords())
        frame = self._trampoline.site.setting.frame
        self._add_constant(frame.displacement if frame else 0)

    def _lds(self, address: Address) -> None:
        instruction, access = self._instruction, self._access
        if access.addresses == 2:
            self._offset = access.stride * instruction.modifiers[f"offset{address.second:d}"]
        if "addr" in instruction.operands:
            self._add_operands("addr")
        else:
            self._emit("v_mov_b32", self._low, isa.M0)
            self._emit("v_and_b32", self._low, 0xFFFF, self._low)
        if access.addressing == "lane":
            self._emit("v_mad_u32_u24", self._low, self._lane(self._temporary), 4, self._low)
        self._add_to_dword(self._low, self._offset)

    def _scalar(self) -> None:
        """Compute a scalar address. Hardware ignores the two low bits of each part."""
        shift = 6 if self._access.addressing == "scratch" else 0
        low, high, *_ = self._dwords("sbase")
        self._emit("v_and_b32", self._low, low, -4)
        self._emit("v_bfe_u32", self._high, high, 0, 16)  # addresses have 48 bits
        for step in self._dwords("soffset"):
            self._emit("v_lshlrev_b32", self._temporary, shift, step)
            self._emit("v_and_b32", self._temporary, -4, self._temporary)
            self._add(self._temporary)
        self._add_constant(self._offset & ~3)

    def _buffer(self) -> None:
        """Compute a buffer address. Swizzling interleaves records in groups of 2 ** `bits`."""
        instruction, emit = self._instruction, self._emit
        base_low, base_high, _, format_word = self._dwords("srsrc")
        stride, bits = self._trampoline.lend("s", 2).dwords()
        index, within = self._trampoline.lend("v"), self._trampoline.lend("v")
        vaddr = iter(self._dwords("vaddr"))
        emit("v_mov_b32", index, next(vaddr) if instruction.modifiers.get("idxen") else 0)
        emit("v_mov_b32", within, next(vaddr, 0))
        self._add_to_dword(within, self._offset)

        emit("s_bfe_u32", stride, format_word, _field(23, 1))  # whether the lane's number is added
        emit("v_mad_u32_u24", index, self._lane(self._temporary), stride, index)
        emit("s_bfe_u32", bits, format_word, _field(15, 4))  # if it is, these extend the stride
        emit("s_mul_i32", bits, bits, 0 if self._access.components else stride)
        emit("s_lshl_b32", bits, bits, 14)
        emit("s_bfe_u32", stride, base_high, _field(16, 14))
        emit("s_or_b32", stride, stride, bits)
        emit("s_bfe_u32", bits, format_word, _field(21, 2))
        emit("s_add_u32", bits, bits, 3)
        emit("s_bitcmp1_b32", base_high, 31)
        emit("s_cselect_b32", bits, bits, 0)

        emit("v_and_b32", self._low, -4, within)
        emit("v_lshrrev_b32", self._temporary, bits, index)
        emit("v_mad_u64_u32", self._result, self._carry, self._temporary, stride, self._result)
        emit("v_lshlrev_b64", self._result, bits, self._result)
        emit("v_bfe_u32", index, index, 0, bits)
        emit("v_and_b32", within, 3, within)
        emit("v_mad_u32_u24", within, index, 4, within)
        self._add(within)
        emit("v_bfe_u32", index, base_high, 0, 16)
        self._add(base_low, index)
        self._add_operands("soffset")

    @cached_property
    def _temporary(self) -> Register:
        return self._trampoline.lend("v")

    @cached_property
    def _carry(self) -> Register:
        return self._trampoline.lend("s", 2)

    def _emit(self, mnemonic: str, *operands: Operand) -> None:
        self._listing.append(op(mnemonic, *operands))

    def _dwords(self, role: str) -> list[Operand]:
        operand = self._instruction.operands.get(role)
        if isinstance(operand, Register):
            return [*map(self._current, operand.dwords())]
        return [] if operand is None else [operand]

    def _lane(self, register: Register) -> Register:
        self._emit("v_mbcnt_lo_u32_b32", register, -1, 0)
        self._emit("v_mbcnt_hi_u32_b32", register, -1, register)
        return register

    def _add_operands(self, *roles: str) -> None:
        for dwords in filter(None, map(self._dwords, roles)):
            self._add(*dwords)

    def _add_constant(self, amount: int) -> None:
        if amount:
            self._add(amount % (1 << 32), amount >> 32)

    def _add_to_dword(self, dword: Register, amount: int) -> None:
        if amount:
            self._emit("v_add_co_u32", dword, self._carry, self._in_a_vgpr(amount), dword)

    def _add(self, low: Operand, high: Operand = 0) -> None:
        """Add to the result. Beside a carry, there is room for neither an SGPR nor a literal."""
        carry = self._carry
        self._emit("v_add_co_u32", self._low, carry, self._in_a_vgpr(low), self._low)
        self._emit("v_addc_co_u32", self._high, carry, self._in_a_vgpr(high), self._high, carry)

    def _in_a_vgpr(self, operand: Operand) -> Operand:
        if operand == 0 or (isinstance(operand, Register) and operand.file == "v"):
            return operand
        self._emit("v_mov_b32", self._temporary, operand)
        return self._temporary
