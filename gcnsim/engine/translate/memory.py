"""Lowers flat, global and scratch instructions, and holds what all memory instructions share.

An access is three micro-ops: one computes the lanes' addresses, one checks and translates them, and
one moves the data. The emitter records each access as a `MemoryAccess`.
"""

from collections.abc import Callable

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate.arithmetic import high_half, insert
from gcnsim.isa import FLAT_SCRATCH, M0, Instruction, MemoryTraits, Operand, Register
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.semantics.state import KEEPS_DENORMALS, LANES, ROW_BYTES, Access

# A function that begins an access of `size` bytes, `extra` bytes past the instruction's address.
Translate = Callable[[int, int, Access], None]

KINDS = {"load": Access.READ, "store": Access.WRITE, "atomic": Access.ATOMIC}


def memory_traits(instruction: Instruction) -> MemoryTraits:
    assert instruction.access
    return instruction.access


def transfer(out: Emitter, rows: int, signed: bool = False, half: int | None = None) -> None:
    """Complete the load or store that was begun last. `half` is as in `MemoryTraits`."""
    bits = 8 * out.accesses[-1].size
    if out.accesses[-1].kind is Access.WRITE:
        out.move_data(f"store_b{bits}", high_half(out, rows) if half else rows)
        return
    loaded = rows if half is None else out.temporary()
    out.move_data(
        f"load_{'b' if bits >= 32 else 'i' if signed else 'u'}{bits}", loaded, signed=signed
    )
    if half is not None:
        load_half(out, rows, loaded, half)


def load_half(out: Emitter, row: int, value: int, start: int) -> None:
    """With ECC a load writes the whole register, and so clears the other half."""
    insert(out, row, value, start, 16, out.constant_row(0) if out.config.sram_ecc else row)


def nullified(out: Emitter, destination: Operand | None) -> bool:
    """An instruction whose destination is out of range does nothing at all."""
    if isinstance(destination, Register) and out.config.place(destination) is None:
        out.emit("s_nop")
        return True
    return False


def apply_atomic(
    out: Emitter, traits: MemoryTraits, first: int, second: int, denormals: int, rows: int
) -> int:
    """Complete the atomic that was begun last, and return the rows of memory's old contents."""
    old, operation = out.temporary(rows), traits.operation
    name = f"atomic_{operation}_{traits.element}"
    out.move_data(name, old, first, second, denormals, signed=traits.signed, operation=operation)
    return old


def atomic(out: Emitter, traits: MemoryTraits, translate: Translate, data: int) -> int:
    """Emit an atomic outside LDS, and return the rows of memory's old contents."""
    first = data + traits.size * LANES if traits.operation == "cmpst" else data
    translate(0, traits.size, Access.ATOMIC)
    # Memory's own adder flushes f32 denormals and no others, whatever MODE says.
    denormals = 0 if traits.element == "f32" else KEEPS_DENORMALS
    return apply_atomic(out, traits, first, data, denormals, rows=traits.size // 4)


def move_rows(out: Emitter, destination: int, source: int, count: int) -> None:
    for offset in range(0, count * ROW_BYTES, ROW_BYTES):
        out.emit("v_mov_b32", destination + offset, source + offset)


def vector_access(out: Emitter, instruction: Instruction, translate: Translate) -> None:
    """Emit a flat, global, scratch or unformatted buffer instruction."""
    traits, data = memory_traits(instruction), instruction.operands.get("vdata")
    destination = (*instruction.destinations, None)[0]
    if traits.kind == "atomic":
        old = atomic(out, traits, translate, out.rows(data))
        if destination is not None:
            move_rows(out, out.destination(destination), old, traits.size // 4)
        return
    if instruction.moves_through_lds:
        rows = out.temporary(-(-traits.size // 4))
    else:
        rows = out.rows(data) if destination is None else out.destination(destination)
    # In a buffer each dword has its own range check, and its own place when swizzled.
    size = min(traits.size, 4) if traits.space == "buffer" else traits.size
    for offset in range(0, traits.size, size):
        translate(offset, size, KINDS[traits.kind])
        transfer(out, rows + offset * LANES, traits.signed, traits.half)
    if instruction.moves_through_lds:
        exchange_with_lds(out, instruction, Access.WRITE, rows, max(traits.size, 4))


def translate_lds(
    out: Emitter, addresses: int, offset: int, size: int, kind: Access, limit: int | None = None
) -> None:
    """Begin an access to LDS. `limit` is a scalar operand that bounds its addresses."""
    if limit is None:
        out.emit("address_lds", addresses, offset)
    else:
        out.emit("address_bounded_lds", addresses, offset, limit)
    out.emit("check_lds", size, kind)
    out.begin_access("lds", kind, size)


def exchange_with_lds(
    out: Emitter, instruction: Instruction, kind: Access, rows: int, size: int = 4
) -> None:
    """Move rows to or from LDS, where each lane has one dword or four, counted from M0."""
    addresses = lane_addresses(out, 4 if size == 4 else 16)
    translate_lds(out, addresses, instruction.modifiers["offset"], size, kind)
    transfer(out, rows)


def m0_address(out: Emitter) -> int:
    """Return the bits of M0 that can address LDS."""
    span = 1 << (out.config.processor.compute_unit.lds_size - 1).bit_length()
    return out.compute("v_and_b32", out.rows(M0), out.constant_row(span - 1))


def lane_addresses(out: Emitter, stride: int = 4) -> int:
    return out.compute("v_add_u32", m0_address(out), out.table(range(0, LANES * stride, stride)))


def begin(out: Emitter, instruction: Instruction) -> bool:
    """Emit what precedes any access outside LDS. Return False if the instruction does nothing."""
    if instruction.modifiers.get("tfe"):
        raise DeferredFault("tfe serves partially resident textures, which are not simulated")
    if nullified(out, (*instruction.destinations, None)[0]):
        return False
    if instruction.scope and memory_traits(instruction).kind == "load":
        out.emit("fence")  # such a load must not pass an earlier store
    return True


def lower_flat(out: Emitter, instruction: Instruction) -> None:
    if not begin(out, instruction):
        return
    vaddr, saddr = instruction.operands.get("vaddr"), instruction.operands.get("saddr")
    offset, space = instruction.modifiers.get("offset", 0), memory_traits(instruction).space
    flat_scratch = out.config.processor.family.flat_scratch
    is_mended = flat_scratch is FlatScratch.ARCHITECTED  # see LLVM's NegativeScratchOffsetBug
    if space == "scratch" and saddr is not None and offset < 0 and not is_mended:
        reason = "on gfx9 a negative offset beside an SGPR address faults"
        raise DeferredFault(reason, "aperture-violation")

    def translate(_: int, size: int, kind: Access) -> None:
        low, base = out.rows(vaddr), out.scalar(saddr, 2)
        if space == "scratch":
            out.emit("address_scratch", low, base, offset, out.scalar(FLAT_SCRATCH))
            out.emit("check_private", size, kind)
        else:
            high = low + ROW_BYTES if saddr is None else out.constant_row(0)
            out.emit("address_global", low, high, base, offset)
            if space == "flat":
                is_offset = flat_scratch is FlatScratch.OFFSET
                out.emit("check_flat", out.scalar(FLAT_SCRATCH), is_offset, offset, size, kind)
            else:
                out.emit("check_global", size, kind)
        out.begin_access(space, kind, size)

    vector_access(out, instruction, translate)
