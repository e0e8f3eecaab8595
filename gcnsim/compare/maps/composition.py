"""Join the maps of code that was instrumented twice."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from gcnsim.codeobject.instrumentation import KernelMap, Span, span_holding


def composed(earlier: KernelMap, later: KernelMap) -> KernelMap:
    """Return a map from the later tool's code to the kernel that the earlier one was given."""
    middle = sorted(earlier.spans)
    spans: list[Span] = []
    opened: dict[Span, int] = {}  # where each replacement begins in `spans`
    removals = defaultdict(list)
    for span in filter(attrgetter("is_removal"), middle):
        removals[span.address].append(span)
    for new in later.spans:
        for part, old in _cut(new, middle):
            if old:
                spans += [s._replace(address=part.address) for s in removals[part.old_address]]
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
