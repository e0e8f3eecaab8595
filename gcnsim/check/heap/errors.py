"""The `heap` check: overruns of malloc's blocks, uses after free, and double and wild frees."""

import contextlib
import functools
from typing import Any

from gcnsim import isa
from gcnsim.check.allocator.blocks import (
    GRANULE,
    block_of,
    is_forgotten,
    is_in_heap,
    serial_at,
    table_at,
)
from gcnsim.check.allocator.calls import POINTER, AllocatorCalls, call_in, site_of
from gcnsim.check.context import CheckContext
from gcnsim.check.heap.provenance import MIXED, Provenance
from gcnsim.check.log import VERBS, report_in_detail
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.isa import Instruction
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import is_widened
from gcnsim.semantics.primitives import compiled, trailing_zeros
from gcnsim.semantics.state import LANES, Access, Wave
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64

_NEAR = 1 << 12  # bytes from a block within which an address is blamed on it


def heap_errors(context: CheckContext) -> Observer:
    """Create the check, which has nothing to do in a module without an allocator."""
    calls = context.allocator_calls
    return HeapErrors(context, calls) if calls else Observer()


class HeapErrors(Observer):
    """Looks up the block of each access outside the allocator, and of each freed pointer."""

    def __init__(self, context: CheckContext, calls: AllocatorCalls) -> None:
        self._context, self._calls = context, calls
        self._provenance = Provenance(context, calls)

    def enter(self, out: Emitter) -> None:
        self._provenance.enter(out)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        site, calls = Site(out.pc, instruction), self._calls
        if release := calls.release_in(out):
            reporter = self._context.log.reporter(site, self._explain_free, details=3)
            with out.after(release):
                tags = self._provenance.tags_of(out, POINTER)
                out.emit("check_free", calls.call, calls.table, tags, reporter)
        for access in out.accesses:
            is_global = access.space not in ("lds", "scratch")
            if is_global and not calls.allocator.owns(calls.original_pc(out.pc)):
                self._check_access(out, site, access)
        self._provenance.follow(out, instruction)

    def _check_access(self, out: Emitter, site: Site, access: MemoryAccess) -> None:
        operands = site.instruction.operands
        has_pointer = access.space in ("global", "flat") and operands.get("saddr") is None
        explain = functools.partial(self._explain_access, site, access.kind)
        reporter = self._context.log.reporter(site, explain, details=3)
        with out.before(access.move):
            tags = self._provenance.tags_of(out, operands["vaddr"] if has_pointer else None)
            words = tags, out.size_of(access), access.kind, access.is_fused
            out.emit("check_heap_access", self._calls.table, *words, reporter)

    def _explain_access(
        self, site: Site, kind: Access, was_freed: int, address: int, serial: int, size: int
    ) -> Explanation:
        place, mentions = self._describe(address, serial, was_freed & 1)
        summary = f"{site.instruction.mnemonic} {VERBS[kind]} {_bytes(size)} at {place}"
        return Explanation("heap", summary, mentions)

    def _explain_free(self, was_freed: int, address: int, serial: int, pc: int) -> Explanation:
        place, mentions = self._describe(address, serial, was_freed & 1)
        block, summary = self._calls.blocks.block(serial), f"free is given {place}"
        if block is not None and block["start"] == address:
            summary = f"a block of {_bytes(block['size'])} is freed twice"
        culprit = next(iter(self._mention("at", pc)), None)
        return Explanation("heap", summary, mentions, culprit=culprit)

    def _describe(self, address: int, serial: int, was_freed: int) -> tuple[str, list[Mention]]:
        """Name an address by its block, and list the calls that freed and allocated that."""
        block = self._calls.blocks.block(serial)
        if block is None:
            return f"{address % 2**64:#x}, which is in no block from malloc", []
        freed = self._mention("freed", int(block["freed"])) if was_freed else []
        return (
            f"offset {address - block['start']} of a {'freed ' * was_freed}block"
            f" of {_bytes(block['size'])}",
            [*freed, *self._mention("malloc", int(block["allocated"]))],
        )

    def _mention(self, label: str, pc: int) -> list[Mention]:
        """Mention a call, unless it is in another module, whose heap a comparison has copied."""
        target = self._context.config.processor.name
        with contextlib.suppress(isa.DecodeError):
            return [Mention(label, Site(pc, isa.decode(self._context.fetch(pc), target=target)))]
        return []


def _bytes(count: int) -> str:
    return f"{count:,} byte{'' if count == 1 else 's'}"


@compiled
def _meant(table: Any, address: int, tag: int) -> int:
    """Return the block that a pointer was made from, or else the one that it points into, or 0."""
    if tag and tag != MIXED and not is_forgotten(table, i64(tag)):
        block = block_of(table, tag)
        if -_NEAR <= address - block.start < i64(block.size) + _NEAR:
            return i64(tag)
    serial = serial_at(table, address)
    if serial and not is_forgotten(table, serial) and block_of(table, serial).freed:
        # A smaller block may have taken its place, and then the address lies past that one's end.
        successor = serial_at(table, block_of(table, serial).start)
        is_alive = not is_forgotten(table, successor) and not block_of(table, successor).freed
        return successor if is_alive else serial
    return serial


@compiled
def _nearest(table: Any, address: int) -> int:
    for distance in range(GRANULE, _NEAR, GRANULE):
        serial = serial_at(table, address - distance) or serial_at(table, address + distance)
        if serial:
            return serial
    return 0


@compiled
def _report(wave: Wave, reporter: int, table: Any, lanes: int, details: Any, site: int) -> None:
    """Tell reports apart by their calls, and in the lowest bit by whether the block was freed."""
    block = block_of(table, details[1])
    allocated, freed = (block.allocated, block.freed) if details[1] else (0, 0)
    calls = ((allocated * 31 + freed) * 31 + site >> 1) & 0xFFFF_FFFE
    padded = i64(details[0]), i64(details[1]), i64(details[2]), i64(0)
    report_in_detail(wave, reporter, calls | i64(freed != 0), lanes, padded)


@compiled
def _is_within(block: Any, address: int, size: int, access: int, is_scalar: int) -> bool:
    """Test an access against a block's bounds, which a compiler's widened load may pass."""
    end = block.start + i64(block.size)
    if address < block.start or address >= end:
        return False
    if access != Access.READ:
        return address + size <= end
    return address + size <= end + -end % GRANULE or (
        is_scalar != 0 and is_widened(address, size, end)
    )


@helper
def check_heap_access(
    wave: Wave,
    table_address: i64,
    tags: Row,
    size: u32,
    access: Immediate,
    is_scalar: Immediate,
    reporter: Immediate,
) -> None:
    table, wrong = table_at(table_address), u64(0)
    for lane in range(LANES):
        address = wave.addresses[lane]
        if has_lane(wave.lanes & ~wave.dropped, lane) and is_in_heap(table, address):
            serial = _meant(table, address, tags[lane])
            block = block_of(table, serial)
            is_sound = not block.freed and _is_within(block, address, i64(size), access, is_scalar)
            if not serial or not (is_sound or is_forgotten(table, serial)):
                wrong |= lane_bit(lane)
    if wrong:
        address, tag = wave.addresses[trailing_zeros(wrong)], tags[trailing_zeros(wrong)]
        serial = _meant(table, address, tag) or _nearest(table, address)
        _report(wave, reporter, table, wrong, (address, serial, i64(size)), 0)


@helper
def check_free(wave: Wave, state: Row, table_address: i64, tags: Row, reporter: Immediate) -> None:
    """Report each lane that has freed no block, or another than the one its pointer was for."""
    table, call = table_at(table_address), call_in(state)
    for lane in range(LANES):
        address, freed, tag = call.addresses[lane], i64(call.serials[lane]), tags[lane]
        if has_lane(call.lanes, lane):
            serial = _meant(table, address, tag) or _nearest(table, address)
            if not freed or (serial == i64(tag) and serial != freed):
                details = address, serial, site_of(call)
                _report(wave, reporter, table, lane_bit(lane), details, site_of(call))
