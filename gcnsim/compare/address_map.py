"""Which instruction of the original each instruction of an instrumented kernel stands for."""

import bisect
import itertools

from gcnsim import isa
from gcnsim.codeobject.instrumentation import KernelMap, Span, kernel_map, read_document
from gcnsim.errors import CodeObjectError
from gcnsim.runtime.images import Images, variables
from gcnsim.runtime.module import Kernel


class AddressMap:
    """Addresses are the device's, with both objects loaded at `base`."""

    def __init__(self, spans: list[Span], base: int, original: Images) -> None:
        self.base, self._original = base, original
        self._spans = sorted(
            Span(base + address, size, base + old_address, old_size)
            for address, size, old_address, old_size in spans
        )

    def span_of(self, pc: int, size: int) -> Span:
        """The smallest span that holds the second kernel's instruction at `pc`.

        Outside the map, the original's code stands for itself and any other is inserted.
        """
        index = bisect.bisect(self._spans, pc, key=lambda span: span.address) - 1
        if index < 0 or pc >= self._spans[index].address + self._spans[index].size:
            return Span(pc, size, pc, size if self._original.fetch(pc) else 0)
        span = self._spans[index]
        if span.size != span.old_size:
            return span
        return Span(pc, size, span.old_address + pc - span.address, size)

    def original_pc(self, pc: int) -> int | None:
        """For addresses within the objects, as reports give them. None for inserted code."""
        span = self.span_of(self.base + pc, 4)
        return span.old_address - self.base if span.old_size else None

    def is_copy(self, span: Span, instruction: isa.Instruction) -> bool:
        old = self._original.fetch(span.old_address)
        return span.size == span.old_size and old.startswith(isa.encode(instruction))


def map_between(original: Kernel, other: Kernel) -> AddressMap | None:
    """None unless `other` has a map that this release can read, and was made from `original`."""
    try:
        document = read_document(other._code)
        if document is None or other.name not in document.child("kernels").entries:
            return None
        found = kernel_map(document.child("kernels").child(other.name))
    except CodeObjectError:
        return None
    if found.original_entry != original._info.entry or not _contains(other, original):
        return None
    images = original._module._images
    base = images.load(original._code).base
    return AddressMap(found.spans, base, images) if _is_sound(found, original, other) else None


def _contains(other: Kernel, original: Kernel) -> bool:
    """Whether the original's code and variables are all still where they were."""
    old, new = original._code, other._code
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
        segments = (each for each in kernel._code.segments if each.executable)
        return any(each.address <= address <= address + size <= each.end for each in segments)

    spans = sorted(found.spans)
    return (
        any(0 <= other._info.entry - span.address < span.size for span in spans)
        and all(a.address + a.size <= b.address for a, b in itertools.pairwise(spans))
        and all(is_code(other, span.address, span.size) for span in spans)
        and all(is_code(original, s.old_address, s.old_size) for s in spans if s.old_size)
    )
