"""Records for LDS instructions."""

import re

from gcnsim.engine.emitter import Emitter, Refusal
from gcnsim.engine.translate.arithmetic import denormal_mode
from gcnsim.engine.translate.memory import (
    Transfer,
    half_of,
    lane_addresses,
    m0_address,
    move_rows,
    nullified,
)
from gcnsim.isa import EXEC, Instruction
from gcnsim.semantics.alu.cross_lane import swizzle_sources
from gcnsim.semantics.state import LANES, ROW_BYTES, Access
from gcnsim.semantics.types import BY_SUFFIX

_NAME = re.compile(
    r"ds_(?P<operation>[a-z]+|condxchg32)(?P<pair>2|2st64)?(?P<addtid>_addtid)?(_rtn)?"
    r"(?P<src2>_src2)?_(?P<type>[biuf](?P<bits>\d+))(_d16)?(_hi)?"
)
_SYNONYMS = {"wrxchg": "swap", "write": "swap"}


def lower(out: Emitter, instruction: Instruction) -> None:
    if instruction.modifiers.get("gds"):
        raise Refusal("the global data share is not simulated: HSA gives a kernel none")
    if not nullified(out, instruction.operands.get("vdst")):
        _SPECIAL.get(instruction.mnemonic, _access)(out, instruction)


def _locate(out: Emitter, addresses: int, offset: int, size: int, access: Access) -> None:
    out.emit("address_lds", addresses, offset)
    out.emit("check_lds", size, access)


def _access(out: Emitter, instruction: Instruction) -> None:
    name = _NAME.fullmatch(instruction.mnemonic)
    assert name, instruction.mnemonic
    operands, offset = instruction.operands, instruction.modifiers.get("offset", 0)
    addresses = lane_addresses(out) if name["addtid"] else out.rows(operands["addr"])
    result = out.destination(operands["vdst"]) if "vdst" in operands else None
    data = [out.rows(operands.get(role), 2) for role in ("data0", "data1")]
    if name["src2"]:
        _on_two_locations(out, name, addresses, offset)
    elif name["pair"]:
        _twice(out, instruction, name, addresses, result, data)
    elif name["operation"] == "condxchg32":  # the only one that ignores bits of its address
        addresses = out.compute("v_add_u32", addresses, out.constant_row(offset))
        addresses = out.compute("v_and_b32", addresses, out.constant_row(0xFFF8))
        _once(out, name, addresses, 0, result, *data)
    else:
        _once(out, name, addresses, offset, result, *data)


def _twice(
    out: Emitter,
    instruction: Instruction,
    name: re.Match[str],
    addresses: int,
    result: int | None,
    data: list[int],
) -> None:
    dwords = int(name["bits"]) // 32
    step = 4 * dwords * (LANES if name["pair"] == "2st64" else 1)
    offsets = [instruction.modifiers[role] * step for role in ("offset0", "offset1")]
    # The first half of the result may land on a register that the second still needs.
    staged = not instruction.writes.isdisjoint(instruction.reads)
    first = out.temporary(2 * dwords) if staged else result
    second = None if first is None else first + dwords * ROW_BYTES
    _once(out, name, addresses, offsets[0], first, data[0], data[0])
    if offsets[1] != offsets[0]:
        _once(out, name, addresses, offsets[1], second, data[1], data[1])
    elif first and second:  # equal offsets make one access
        move_rows(out, second, first, dwords)
    if staged and result and first:
        move_rows(out, result, first, 2 * dwords)


def _once(
    out: Emitter, name: re.Match[str], addresses: int, offset: int, result: int | None, *data: int
) -> None:
    size = int(name["bits"]) // 8
    if name["operation"] in ("read", "write"):
        transfer = Transfer(result is not None, size, name["type"][0] == "i", half_of(name[0]))
        _locate(out, addresses, offset, size, transfer.access)
        transfer.move(out, data[0] if result is None else result)
        return
    _locate(out, addresses, offset, size, Access.ATOMIC)
    old = _atomic(out, name, *data)
    if result is not None:
        move_rows(out, result, old, size // 4)


def _atomic(out: Emitter, name: re.Match[str], *data: int) -> int:
    operation = _SYNONYMS.get(name["operation"], name["operation"])
    denormals = denormal_mode(out.mode, BY_SUFFIX[name["type"]])
    return out.compute(f"atomic_{operation}_{name['type']}", *data, denormals, rows=2)


def _on_two_locations(out: Emitter, name: re.Match[str], addresses: int, offset: int) -> None:
    """The operand is in LDS too, a signed number of dwords from the destination."""
    size = int(name["bits"]) // 8
    if offset & 0x8000:  # each lane has its own distance, above its address
        distance = out.compute("v_ashrrev_i32", out.constant_row(17), addresses)
        addresses = out.compute("v_and_b32", addresses, out.constant_row(0x1FFFF))
    else:
        distance = out.constant_row((offset ^ 0x4000) - 0x4000)
    others = out.compute("v_lshl_add_u32", distance, out.constant_row(2), addresses)
    _locate(out, others, 0, size, Access.READ)
    operand = out.compute(f"load_b{name['bits']}", rows=2)
    _locate(out, addresses, 0, size, Access.ATOMIC)
    _atomic(out, name, operand, operand)


def _permute(out: Emitter, instruction: Instruction) -> None:
    name, offset = instruction.mnemonic, instruction.modifiers["offset"]
    sources = [out.rows(source) for source in instruction.sources]
    if name == "ds_swizzle_b32":
        sources.insert(0, out.table([4 * lane for lane in swizzle_sources(offset)]))
        name, offset = "ds_bpermute_b32", 0
    moved = out.compute(name, *sources, offset, out.scalar(EXEC))
    out.emit("v_mov_b32", out.destination(instruction.operands["vdst"]), moved)


def _count_lanes(out: Emitter, instruction: Instruction) -> None:
    _locate(out, m0_address(out), instruction.modifiers["offset"], 4, Access.ATOMIC)
    step = 1 if instruction.mnemonic == "ds_append" else -1
    out.emit("count_lanes", out.destination(instruction.operands["vdst"]), step)


_SPECIAL = {
    "ds_nop": lambda out, _: out.emit("ds_nop"),
    "ds_swizzle_b32": _permute,
    "ds_permute_b32": _permute,
    "ds_bpermute_b32": _permute,
    "ds_append": _count_lanes,
    "ds_consume": _count_lanes,
}
