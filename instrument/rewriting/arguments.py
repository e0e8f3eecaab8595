"""Puts the arguments of inserted code into v0, v1 and so on, as the calling convention has them."""

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.registers import RegisterSet, members, set_of, vgpr
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Constant, Register
from gcnsim.isa.registers import SOURCES
from instrument.assembler import op
from instrument.assembly import Listing, load_address, save_scc, scalar_move
from instrument.rewriting import frame
from instrument.rewriting.memory_addresses import AddressCalculation, registers_of
from instrument.rewriting.trampolines import Trampoline
from instrument.rewriting.wave_variables import carrier_of, fetch
from instrument.snippets import context
from instrument.snippets.kinds import Lanes
from instrument.snippets.signatures import Parameter
from instrument.snippets.values import Address, Argument, Captured, Number, Variable, WaveVariable

_Known = Number | Constant  # before the kernel runs
_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}
_READABLE = registers.SCALAR_DATA | registers.VECTORS | registers.EXEC | registers.SCC
_ONLY_OPERANDS = {*SOURCES, "null", "ttmp", "xnack_mask"}  # a kernel reads these, but has none
_BEHIND = {"scc": isa.SCC, "vccz": isa.VCC, "execz": isa.EXEC, "lds_direct": isa.M0}


class PassedArgument(NamedTuple):
    """An argument, and the VGPRs in which it is passed. A number has become its bytes."""

    value: Register | Variable | WaveVariable | Captured | Address | bytes
    place: Register

    @property
    def reads(self) -> RegisterSet:
        if isinstance(self.value, Address):
            return registers_of(self.value)
        if isinstance(self.value, Register):
            return set_of(_BEHIND.get(self.value.file, self.value))
        return 0


def lay_out(
    callee: str, arguments: Sequence[Argument], parameters: Sequence[Parameter] | None
) -> list[PassedArgument]:
    """Assign VGPRs. Without `parameters` each keeps its size, and a Python number has 32 bits."""
    if parameters is not None and len(parameters) != len(arguments):
        raise CodeObjectError(f"{callee} takes {len(parameters)} arguments, not {len(arguments)}")
    passed, used = [], 0
    for position, argument in enumerate(arguments):
        try:
            own = _parameter_for(argument)
            parameter = parameters[position] if parameters else own
            value = _bits(argument, parameter) if isinstance(argument, _Known) else argument
            if not isinstance(value, bytes):
                _check_fit(argument, own, parameter)
        except ValueError as error:
            raise CodeObjectError(f"argument {position} of {callee} {error}") from None
        passed.append(PassedArgument(value, vgpr(used, parameter.dwords)))
        used += parameter.dwords
    if used > (limit := context.PACKED_IDS.index):
        raise CodeObjectError(f"{callee} is given {used} dwords, and the limit is {limit}")
    return passed


def _parameter_for(argument: object) -> Parameter:
    match argument:
        case np.integer() | np.floating():
            kind = argument.dtype.kind
            return Parameter(argument.nbytes, is_float=kind == "f", is_signed=kind == "i")
        case int() | float():
            return Parameter(4, isinstance(argument, float))
        case Constant(bits):
            return Parameter(8 if bits >> 32 else 4)
        case Register(file, _, count) if (
            file in _ONLY_OPERANDS or (set_of(argument) & _READABLE).bit_count() == count
        ):
            return Parameter(4 * count)
        case Captured():
            return Parameter(8 if argument is Captured.KERNARG else 4)
        case Variable() | WaveVariable() | Address():
            return Parameter(8)
    raise ValueError(f"cannot be {argument!r}")


def _check_fit(argument: object, own: Parameter, parameter: Parameter) -> None:
    """Refuse an argument that would need any conversion but zero extension as the kernel runs."""
    if own.size > parameter.size:
        raise ValueError(f"has {parameter.size} bytes, too few for {argument}")
    may_be_a_float = isinstance(argument, Register | WaveVariable) and own.size == parameter.size
    if parameter.is_float and not may_be_a_float:
        raise ValueError(f"is a float of {parameter.size} bytes, which {argument} is not")


def _bits(number: _Known, parameter: Parameter) -> bytes:
    if isinstance(number, Constant):  # like a register, it is passed as its bits
        return _bits(number.bits, parameter._replace(is_float=False))
    size, is_integer = parameter.size, isinstance(number, int | np.integer)
    try:
        if parameter.is_float:
            return struct.pack(_FLOAT_CODES[size], float(number))
        if is_integer and -(1 << 8 * size - 1) <= int(number) < 1 << 8 * size:
            # Convert as C does. The callee expects a narrow value extended to a whole register.
            value = int(bool(number)) if parameter.is_bool else int(number) % (1 << 8 * size)
            is_negative = parameter.is_signed and value >> 8 * size - 1
            return value.to_bytes(size, "little").ljust(4, b"\xff" if is_negative else b"\0")
    except OverflowError:
        pass
    kind = "a float" if parameter.is_float else "an integer"
    raise ValueError(f"is {kind} of {size} bytes, which cannot hold {number}")


class ArgumentLoader:
    """Generates the code that puts each argument into its VGPRs."""

    def __init__(self, trampoline: Trampoline, passed: Sequence[PassedArgument], lanes: Lanes):
        self._trampoline, self._lanes = trampoline, lanes
        self._passed = [each for each in passed if each.value != each.place]
        self._loads: list[frame.Move] = []
        trampoline.reserve(*(each.place for each in passed))
        # An argument may come from a register that an earlier one is put into.
        places = set_of(*(each.place for each in self._passed))
        in_the_way = places & registers.union(each.reads for each in self._passed)
        self._copies = {register: trampoline.lend("v") for register in members(in_the_way)}

    def emit(self, then: Listing) -> None:
        """Load the arguments, and `then` run code that may use `scalars`."""
        values = [part for each in self._passed for part in self._evaluate(*each)]
        copies = [op("v_mov_b32", copy, register) for register, copy in self._copies.items()]
        loads = self._trampoline.load(self._loads)
        self._trampoline.run([*copies, *loads, *values, *then], self._lanes)

    @cached_property
    def scalars(self) -> Register:
        """A VGPR that is loaded with the row of captured scalars."""
        return self.loaded(self._trampoline.lend("v"), frame.CONTEXT)

    def loaded(self, register: Register, offset: int) -> Register:
        self._loads.append((register, offset))
        return register

    @cached_property
    def _pair(self) -> Register:
        return self._trampoline.lend("s", 2)

    def _current(self, dword: Register) -> Register:
        if dword.file == "exec" and self._lanes != "active":
            return self._trampoline.saved_exec.dwords()[dword.index]
        return self._trampoline.saved_scc if dword.file == "scc" else self._copies.get(dword, dword)

    def _evaluate(self, value: object, place: Register) -> Listing:
        if isinstance(value, Address):
            result = vgpr(place.index, 2)
            return AddressCalculation(self._trampoline, self._current, result).of(value)
        if isinstance(value, WaveVariable) and carrier_of(self._trampoline, value.number):
            value = fetch(self._trampoline, value.number)
        elif isinstance(value, WaveVariable):
            value = self._trampoline.site.setting.wave_variables.get(value.number, value)
        listing: Listing = []
        dwords = iter(place.dwords())
        match value:
            case bytes():
                words = np.frombuffer(value.ljust(4 * place.count, b"\0"), "<u4").tolist()
                listing += [op("v_mov_b32", next(dwords), word) for word in words]
            case Register(file) if file in SOURCES:
                listing += self._source(value, dwords)
            case Register():
                move = "v_accvgpr_read_b32" if value.file == "a" else "v_mov_b32"
                listing += [op(move, next(dwords), self._current(d)) for d in value.dwords()]
            case Variable():
                listing += load_address(self._pair, value.label)
                listing += [op("v_mov_b32", next(dwords), half) for half in self._pair.dwords()]
            case WaveVariable():
                offset = self._trampoline.site.frame.variable(value.number)
                self._loads += [(next(dwords), offset), (next(dwords), offset + 4)]
            case Captured():
                listing += self._captured(value.value, dwords)
        return [*listing, *(op("v_mov_b32", unfilled, 0) for unfilled in dwords)]

    def _source(self, source: Register, dwords: Iterator[Register]) -> Listing:
        """Load an operand that hardware works out, such as a flag or an aperture."""
        if source.file == "execz":
            lanes = isa.EXEC if self._lanes == "active" else self._trampoline.saved_exec
            flag, _ = self._pair.dwords()
            return [
                op("s_cmp_eq_u64", lanes, 0),
                save_scc(flag),
                op("v_mov_b32", next(dwords), flag),
            ]
        if source.file in _BEHIND or source.count == 1:
            return [op("v_mov_b32", next(dwords), self._current(Register(source.file)))]
        moves = (op("v_mov_b32", next(dwords), half) for half in self._pair.dwords())
        return [scalar_move(self._pair, source), *moves]

    def _captured(self, name: str, dwords: Iterator[Register]) -> Listing:
        if name in context.WORKITEM_IDS:
            ids, bits = self.loaded(next(dwords), frame.WORKITEM_IDS), context.WORKITEM_ID_BITS
            return [op("v_bfe_u32", ids, ids, bits * context.WORKITEM_IDS.index(name), bits)]
        listing: Listing = []
        for lane, half in zip(context.LANES_OF[name], self._pair.dwords(), strict=False):
            listing.append(op("v_readlane_b32", half, self.scalars, lane))
            listing.append(op("v_mov_b32", next(dwords), half))
        return listing
