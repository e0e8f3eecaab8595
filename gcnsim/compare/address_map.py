"""Map each instruction of an instrumented kernel to the original one that it stands for."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

from gcnsim import isa
from gcnsim.api.module import Kernel
from gcnsim.codeobject.instrumentation import (
    KernelMap,
    Span,
    kernel_map,
    kernel_records,
    span_holding,
)
from gcnsim.device.loader import Images, variables
from gcnsim.errors import CodeObjectError


class AddressMap:
    """A map between device addresses, with both objects loaded at `base`."""

    def __init__(self, found: KernelMap, base: int, original: Images) -> None:
        self.base, self.scratch_shift, self._original = base, found.scratch_shift, original
        self._spans = sorted(
            Span(base + address, size, base + old_address, old_size)
            for address, size, old_address, old_size in found.spans
        )

    def span_of(self, pc: int, size: int) -> Span:
        """Return the smallest span that holds the second kernel's instruction at `pc`.

        Outside the map, the original's code stands for itself and any other is inserted.
        """
        if (span := span_holding(self._spans, pc)) is None:
            return Span(pc, size, pc, size if self._original.fetch(pc) else 0)
        return Span(pc, size, span.old_address_of(pc), size) if span.is_one_for_one else span

    def original_pc(self, pc: int) -> int | None:
        """Map an address within the object, as reports give it. Inserted code gives None."""
        span = self.span_of(self.base + pc, 4)
        return span.old_address - self.base if span.old_size else None

    def is_copy(self, span: Span, instruction: isa.Instruction) -> bool:
        code = isa.encode(instruction)
        return span.is_one_for_one and self._original.fetch(span.old_address).startswith(code)


def map_between(original: Kernel, other: Kernel) -> AddressMap | None:
    """Return the map that `other` carries, if it is readable and was made from `original`."""
    try:
        records = kernel_records(other.code).get(other.name, ())
        maps = [kernel_map(record) for _, record in records]
    except CodeObjectError:
        return None
    since = [*itertools.dropwhile(lambda each: each.original_entry != original.info.entry, maps)]
    if not since or not _contains(other, original):
        return None
    found = functools.reduce(_composed, since)
    if len(since) > 1:  # the first tool's probes are no part of the original
        end = max(segment.end for segment in original.code.segments)
        spans = [
            each._replace(old_size=0) if each.old_address >= end else each for each in found.spans
        ]
        found = replace(found, spans=spans)
    images = original.module.images
    base = images.load(original.code).base
    return AddressMap(found, base, images) if _is_sound(found, original, other) else None


def _composed(earlier: KernelMap, later: KernelMap) -> KernelMap:
    """Join the maps of code that was instrumented twice into one that leads to the original."""
    middle = sorted(earlier.spans)
    spans: list[Span] = []
    opened: dict[Span, int] = {}  # where each replacement begins in `spans`
    for new in later.spans:
        for part, old in _cut(new, middle):
            if old is None or not old.old_size:
                spans.append(part._replace(old_size=0))
            elif old.is_one_for_one:
                spans.append(part._replace(old_address=old.old_address_of(part.old_address)))
            else:
                # A replacement stays one span, with whatever has since been inserted into it.
                if part.old_address == old.address:
                    opened[old] = len(spans)
                start = [*spans[opened.get(old, len(spans)) :], part][0].address
                del spans[opened.get(old, len(spans)) :]
                spans.append(old._replace(address=start, size=part.end - start))
    return KernelMap(earlier.original_entry, spans, earlier.scratch_shift + later.scratch_shift)


def _cut(span: Span, middle: list[Span]) -> Iterator[tuple[Span, Span | None]]:
    """Cut a span into parts, each with the one of `middle` that holds its old code.

    Where none does, it is a probe's or a function's that the first tool left as it was.
    """
    address, size, old_address, old_size = span
    if not old_size:
        yield span, None
    while old_size:
        holder = span_holding(middle, old_address)
        holder = holder or Span(old_address, old_size, old_address, old_size)
        length = min(old_size, holder.end - old_address)
        yield Span(address, length if size == old_size else size, old_address, length), holder
        address, size = address + length, size - length
        old_address, old_size = old_address + length, old_size - length


def _contains(other: Kernel, original: Kernel) -> bool:
    """Say whether the original's code and variables are all still where they were."""
    old, new = original.code, other.code
    code = (slice(each.address, each.end) for each in old.segments if each.executable)
    kept = [(symbol, new.symbols.get(symbol.name)) for symbol in variables(old)]
    old_bytes, new_bytes = (each.image(0, lambda _: 0) for each in (old, new))
    return (
        old.target == new.target
        and all(old_bytes[part] == new_bytes[part] for part in code)
        and all(now is None or now.address == was.address for was, now in kept)
    )


def _is_sound(found: KernelMap, original: Kernel, other: Kernel) -> bool:
    def is_code(kernel: Kernel, address: int, size: int) -> bool:
        segments = (each for each in kernel.code.segments if each.executable)
        return any(each.address <= address <= address + size <= each.end for each in segments)

    spans = sorted(found.spans)
    return (
        span_holding(spans, other.info.entry) is not None
        and all(a.end <= b.address for a, b in itertools.pairwise(spans))
        and all(is_code(other, span.address, span.size) for span in spans)
        and all(is_code(original, s.old_address, s.old_size) for s in spans if s.old_size)
    )
