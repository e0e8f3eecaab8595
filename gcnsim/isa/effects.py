"""Works out which registers an instruction reads and writes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gcnsim.isa.form import Form
from gcnsim.isa.registers import EXEC, M0, MODE, SCC, SOURCES, VCC, Register
from gcnsim.isa.slots import Immediate, Operand, Slot, Use
from gcnsim.isa.symbols import SELECT_DWORD, UNUSED_PRESERVE, HardwareRegister

# The state behind a source that is not a register itself. The others have none.
_BEHIND_SOURCE = {"vccz": VCC, "execz": EXEC, "scc": SCC, "lds_direct": M0}
_BEHIND_HARDWARE_REGISTER = {"MODE": [MODE], "STATUS": [SCC, VCC, EXEC]}


class Effects(NamedTuple):
    """An instruction's operands by direction, and the single dwords that it reads and writes."""

    destinations: tuple[Operand, ...]
    sources: tuple[Operand, ...]
    reads: frozenset[Register]
    writes: frozenset[Register]


def effects(form: Form, operands: Mapping[str, Operand], modifiers: Mapping[str, int]) -> Effects:
    destinations, sources = [], []
    reads: list[Operand] = [*form.reads]
    writes: list[Operand] = [*form.writes]
    if modifiers.get("gds") or form.moves_through_lds(modifiers):
        reads.append(M0)
    for slot in form.slots:
        if slot.role not in operands:
            continue
        operand, use = operands[slot.role], _use(slot, modifiers)
        if isinstance(slot, Immediate):
            sources.append(operand)
            if slot.style == "hwreg" and isinstance(operand, int):
                read, written = _hardware_register_effects(operand, use)
                reads += read
                writes += written
            continue
        if use in (Use.READ, Use.EXCHANGE):
            sources.append(operand)
        if use is not Use.WRITE:
            reads.append(operand)
        if use is not Use.READ:
            destinations.append(operand)
            writes.append(_returned(form, operand) if use is Use.ATOMIC else operand)
    return Effects(
        tuple(destinations), tuple(sources), frozenset(_state(reads)), frozenset(_state(writes))
    )


def asks_for_old_value(modifiers: Mapping[str, int]) -> bool:
    """Say whether an atomic with these modifiers returns what memory held."""
    return bool(modifiers.get("glc") or modifiers.get("sc0"))


def _use(slot: Slot, modifiers: Mapping[str, int]) -> Use:
    if slot.use is Use.ATOMIC and not asks_for_old_value(modifiers):
        return Use.READ
    if slot.role == "vdst" and modifiers.get("dst_unused") == UNUSED_PRESERVE:
        return Use.WRITE if modifiers["dst_sel"] == SELECT_DWORD else Use.UPDATE
    return slot.use


def _returned(form: Form, data: Operand) -> Operand:
    """A compare-and-swap takes two values and returns one, over the first."""
    if "cmpswap" in form.semantic and isinstance(data, Register):
        return Register(data.file, data.index, data.count // 2)
    return data


def _hardware_register_effects(simm16: int, use: Use) -> tuple[list[Register], list[Register]]:
    hardware = HardwareRegister.unpack(simm16)
    if use is Use.READ:
        return _BEHIND_HARDWARE_REGISTER.get(hardware.name, []), []
    if hardware.name == "MODE":  # STATUS cannot be written outside a trap handler
        return [] if hardware.is_whole else [MODE], [MODE]
    return [], []


def _state(operands: Iterable[Operand]) -> Iterator[Register]:
    for operand in operands:
        if not isinstance(operand, Register):
            continue
        if operand.file in _BEHIND_SOURCE:
            yield from _BEHIND_SOURCE[operand.file].dwords()
        elif operand.file not in SOURCES and operand.file != "null":
            yield from operand.dwords()
