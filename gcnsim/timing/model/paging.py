"""Models address translation: the page table, and each compute unit's TLB."""

from typing import Any

from gcnsim.engine.execute.workers import worker_at
from gcnsim.semantics.memory.bounds import find_region
from gcnsim.semantics.primitives import at, compiled
from gcnsim.semantics.types import i64
from gcnsim.timing.model.caches import divided, use, use_in_set
from gcnsim.timing.model.state import entry_at


@compiled
def _page_of(chip: Any, line: int) -> tuple[int, int]:
    """Return a line's page and its place there. Pages straddle round addresses, as arrays do."""
    lines = chip.spec.tlb_page >> chip.line_bits
    return divided(line + lines + lines // 2, lines)


@compiled
def _place(chip: Any, line: int) -> int:
    """Choose the first physical line of a page that is used for the first time.

    Where an array happens to lie then changes nothing. Like a real allocation, it starts with a
    round of the slices, and a gap after each page leaves room for that.
    """
    spec, tables = chip.spec, at(i64, worker_at(chip.now.worker).context.regions)
    start = find_region(tables[0], line << chip.line_bits)[0]
    chip.placed += 2 * spec.tlb_page >> chip.line_bits
    skew = -start % (spec.l2_slices * spec.l2_interleave) % spec.tlb_page
    return chip.placed + (skew >> chip.line_bits)


@compiled
def _look_up(chip: Any, page: int, line: int) -> tuple[int, int]:
    """Return a page's first physical line, and how long it takes to find."""
    address, known = use(chip.table, 0, page)
    entry = entry_at(address)
    if not known:
        entry.value = _place(chip, line)
    return entry.value, 0 if known else chip.spec.tlb_walk


@compiled
def translate(chip: Any, line: int) -> tuple[int, int]:
    """Return the physical line for a virtual one, and the delay in finding it."""
    page, within = _page_of(chip, line)
    first, delay = _look_up(chip, page, line)
    return first + within, delay


@compiled
def translate_in(chip: Any, unit: int, line: int) -> tuple[int, int]:
    """Translate a line as `translate` does, through a compute unit's own TLB."""
    page, within = _page_of(chip, line)
    address, held = use_in_set(chip.tlb, unit, page)
    entry, delay = entry_at(address), 0
    if held != page:
        chip.now.counts.tlb_misses += 1
        entry.value, delay = _look_up(chip, page, line)
        delay += chip.spec.tlb_miss
    return entry.value + within, delay
