"""Lowers the instructions of the LDS unit."""

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate.arithmetic import append_field, denormal_mode
from gcnsim.engine.translate.memory import (
    KINDS,
    apply_atomic,
    lane_addresses,
    m0_address,
    move_rows,
    nullified,
    transfer,
    translate_lds,
)
from gcnsim.isa import EXEC, M0, Instruction, MemoryTraits, Trait
from gcnsim.semantics.alu.cross_lane import swizzle_sources
from gcnsim.semantics.state import KEEPS_DENORMALS, LANES, ROW_BYTES, Access
from gcnsim.semantics.types import BY_SUFFIX


def lower(out: Emitter, instruction: Instruction) -> None:
    if instruction.modifiers.get("gds"):
        raise DeferredFault("the global data share is not simulated: HSA gives a kernel none")
    if nullified(out, instruction.operands.get("vdst")):
        return
    if traits := instruction.access:
        (_count_lanes if traits.addressing == "counter" else _access)(out, instruction, traits)
    elif Trait.PERMUTE in instruction.traits:
        _permute(out, instruction)
    else:
        out.emit(instruction.semantic)


def _access(out: Emitter, instruction: Instruction, traits: MemoryTraits) -> None:
    operands, offset = instruction.operands, instruction.modifiers.get("offset", 0)
    addresses = lane_addresses(out) if traits.addressing == "lane" else out.rows(operands["addr"])
    result = out.destination(operands["vdst"]) if "vdst" in operands else None
    data = [out.rows(operands.get(role), 2) for role in ("data0", "data1")]
    if traits.transposed_bits and result is not None:
        _once(out, traits, addresses, offset, loaded := out.temporary(traits.size // 4))
        _transpose(out, traits, result, loaded)
    elif traits.addressing == "src2":
        _on_two_locations(out, traits, addresses, offset)
    elif traits.addresses == 2:
        _twice(out, instruction, traits, addresses, result, data)
    elif traits.operation == "condxchg32":  # the only one that ignores bits of its address
        addresses = out.compute("v_add_u32", addresses, out.constant_row(offset))
        addresses = out.compute("v_and_b32", addresses, out.constant_row(0xFFF8))
        _once(out, traits, addresses, 0, result, *data)
    else:
        _once(out, traits, addresses, offset, result, *data)


def _twice(
    out: Emitter,
    instruction: Instruction,
    traits: MemoryTraits,
    addresses: int,
    result: int | None,
    data: list[int],
) -> None:
    dwords = traits.size // 4
    offsets = [instruction.modifiers[role] * traits.stride for role in ("offset0", "offset1")]
    # The first half of the result may land on a register that the second still needs.
    staged = not instruction.writes.isdisjoint(instruction.reads)
    first = out.temporary(2 * dwords) if staged else result
    second = None if first is None else first + dwords * ROW_BYTES
    _once(out, traits, addresses, offsets[0], first, data[0], data[0])
    if offsets[1] != offsets[0]:
        _once(out, traits, addresses, offsets[1], second, data[1], data[1])
    elif first and second:  # equal offsets make one access
        move_rows(out, second, first, dwords)
    if staged and result and first:
        move_rows(out, result, first, 2 * dwords)


def _once(
    out: Emitter, traits: MemoryTraits, addresses: int, offset: int, result: int | None, *data: int
) -> None:
    translate_lds(out, addresses, offset, traits.size, KINDS[traits.kind], _limit(out, traits))
    if traits.kind != "atomic":
        transfer(out, data[0] if result is None else result, traits.signed, traits.half)
        return
    denormals = denormal_mode(out.mode, BY_SUFFIX[traits.element])
    if (traits.operation, traits.element) == ("add", "f64"):
        denormals = KEEPS_DENORMALS
    old = apply_atomic(out, traits, data[0], data[1], denormals, rows=2)
    if result is not None:
        move_rows(out, result, old, traits.size // 4)


def _limit(out: Emitter, traits: MemoryTraits) -> int | None:
    return out.scalar(M0) if traits.is_bounded_by_m0 else None


def _transpose(out: Emitter, traits: MemoryTraits, result: int, loaded: int) -> None:
    """Each 16 lanes have loaded a matrix of 16 columns, row by row. Give each lane a column."""
    bits, dwords = traits.transposed_bits, traits.size // 4
    count = 8 * traits.size // bits  # of values in a lane, and so of rows
    for row in range(count):
        lanes, items = zip(
            *(divmod(16 * row + lane % 16, count) for lane in range(LANES)), strict=True
        )
        places = [
            item * bits // 32 * LANES + (lane & ~15) + source
            for lane, (source, item) in enumerate(zip(lanes, items, strict=True))
        ]
        following = [(place + LANES) % (dwords * LANES) for place in places]
        with out.reusing_temporaries():
            sources = out.table([*places, *following, *places][: dwords * LANES])
            pair = out.compute("gather", loaded, sources, dwords, rows=dwords)
            shifts = out.table([item * bits % 32 for item in items])
            value = out.compute("v_alignbit_b32", pair + ROW_BYTES, pair, shifts)
            value = out.compute("v_and_b32", value, out.constant_row((1 << bits) - 1))
            append_field(out, result, value, row * bits, bits)


def _on_two_locations(out: Emitter, traits: MemoryTraits, addresses: int, offset: int) -> None:
    """Emit an atomic whose operand is in LDS too, a signed number of dwords from its address."""
    if offset & 0x8000:  # each lane has its own distance, above its address
        distance = out.compute("v_ashrrev_i32", out.constant_row(17), addresses)
        addresses = out.compute("v_and_b32", addresses, out.constant_row(0x1FFFF))
    else:
        distance = out.constant_row((offset ^ 0x4000) - 0x4000)
    others = out.compute("v_lshl_add_u32", distance, out.constant_row(2), addresses)
    translate_lds(out, others, 0, traits.size, Access.READ, _limit(out, traits))
    transfer(out, operand := out.temporary(2))
    _once(out, traits, addresses, 0, None, operand, operand)


def _permute(out: Emitter, instruction: Instruction) -> None:
    name, offset = instruction.semantic, instruction.modifiers["offset"]
    sources = [out.rows(source) for source in instruction.sources]
    if name == "ds_swizzle_b32":
        sources.insert(0, out.table([4 * lane for lane in swizzle_sources(offset)]))
        name, offset = "ds_bpermute_b32", 0
    moved = out.compute(name, *sources, offset, out.scalar(EXEC))
    out.emit("v_mov_b32", out.destination(instruction.operands["vdst"]), moved)


def _count_lanes(out: Emitter, instruction: Instruction, traits: MemoryTraits) -> None:
    translate_lds(out, m0_address(out), instruction.modifiers["offset"], 4, Access.ATOMIC)
    result, operation = out.destination(instruction.operands["vdst"]), traits.operation
    out.move_data("count_lanes", result, 1 if operation == "append" else -1, operation=operation)
