"""A map that the rewriter has declared: in the object's note, in a file, or as an argument."""

import functools
import itertools
import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gcnsim import isa
from gcnsim.api.module import Kernel
from gcnsim.codeobject.instrumentation import (
    ANY_KERNEL,
    VERSION,
    KernelMap,
    NoteRecord,
    Span,
    kernel_map,
    kernel_records,
    span_holding,
)
from gcnsim.codeobject.region import FileRegion
from gcnsim.compare.maps.address_map import AddressMap, Change, Graphs, Route, does_the_job_of
from gcnsim.compare.maps.composition import composed
from gcnsim.compare.maps.springboards import inline_trampoline
from gcnsim.errors import CodeObjectError, LaunchError

MapSource = Mapping[str, Any] | str | os.PathLike[str]
_FEWEST_STALE = 3  # fewer altered instructions are a rewriter's mistakes, whatever their share


class DeclaredMap(AddressMap):
    """A declared map that fits its two kernels. One that does not raises `CodeObjectError`."""

    def __init__(self, found: KernelMap, original: Kernel, other: Kernel) -> None:
        super().__init__(original.image.base, original.module.images.fetch)
        if problem := _misfit(found, original, other) or _staleness(found, original, other):
            raise CodeObjectError(problem)
        self.scratch_shift, self._original, self._other = found.scratch_shift, original, other
        self._spans = sorted(
            Span(self.base + address, size, self.base + old_address, old_size)
            for address, size, old_address, old_size in found.spans
        )
        self.removed = {span.old_address: span.address for span in self._spans if span.is_removal}
        self._unmet = {*self.removed}

    def inserted(self) -> list[int]:
        return [span.address for span in self._spans if not span.old_size]

    def span_of(self, pc: int, size: int) -> Span:
        """Outside the map, what is still the original's code stands for itself."""
        if (span := span_holding(self._spans, pc)) is None:
            return Span(pc, size, pc, size if self._is_untouched(pc, size) else 0)
        return Span(pc, size, span.old_address_of(pc), size) if span.is_one_for_one else span

    def is_met(self, original_pc: int) -> bool:
        return original_pc not in self._unmet

    def adapt(self, graphs: Graphs) -> None:
        """Allow for springboards that are calls, and for patched arithmetic on the pc."""
        ours, theirs = graphs
        for pc, callee in [*theirs.callees.items()]:
            is_overwritten = pc in ours.instructions or pc - 4 in ours.instructions
            if callee and is_overwritten and not self.span_of(pc, 4).old_size:
                inline_trampoline(theirs, pc, theirs.walk([callee]))
        if any(change.original in ours.pc_relative for change in self._alterations(graphs)):
            self._unmet |= ours.pc_relative

    def changes(self, graphs: Graphs, routes: Iterable[Route]) -> Iterator[Change]:
        yield from (
            Change(*each) for each in self.removed.items() if each[0] in graphs.ours.instructions
        )
        yield from self._alterations(graphs)

    def _alterations(self, graphs: Graphs) -> Iterator[Change]:
        for pc, new in graphs.theirs.instructions.items():
            span = self.span_of(pc, new.size)
            old = span.is_one_for_one and graphs.ours.instructions.get(span.old_address)
            if old and self.is_met(span.old_address) and not does_the_job_of(new, old):
                yield Change(span.old_address, pc)

    def _is_untouched(self, pc: int, size: int) -> bool:
        old, address = self._fetch_original(pc)[:size], pc - self.base
        if 0 <= address < self._original.image.memory.size:
            return memoryview(old) == _code_at(self._other, address, size)
        return bool(old)


def map_in_note(original: Kernel, other: Kernel) -> DeclaredMap | None:
    """Return the map that `other` carries, if it has one."""
    by_name = kernel_records(other.code)
    maps = [kernel_map(each) for _, each in by_name.get(other.name) or by_name.get(ANY_KERNEL, [])]
    since = [*itertools.dropwhile(lambda each: each.original_entry != original.info.entry, maps)]
    if not maps:
        return None
    found = functools.reduce(composed, since or maps[-1:])
    if len(since) > 1:  # the first tool's probes are no part of the original
        end = max(segment.end for segment in original.code.segments)
        spans = [s._replace(old_size=0) if s.old_address >= end else s for s in found.spans]
        found = replace(found, spans=spans)
    return DeclaredMap(found, original, other)


class _GivenRecord(NoteRecord):
    subject = "map"


def given_map(source: MapSource, original: Kernel, other: Kernel) -> DeclaredMap:
    """Read a map from a mapping or a JSON file, or raise `LaunchError`."""
    is_file = isinstance(source, str | os.PathLike)
    name = str(source) if is_file else "the given map"
    try:
        text = Path(name).read_bytes() if is_file else json.dumps(source, default=_plain).encode()
        document = _GivenRecord(json.loads(text), FileRegion(memoryview(b""), name))
        document.require_version("map", VERSION)
        records = document.kernels()
        if not (record := records.get(other.name) or records.get(ANY_KERNEL)):
            raise LaunchError(f"{name} has nothing for the kernel {other.name}")
        found = kernel_map(record)
    except OSError as error:
        raise LaunchError(f"cannot read {name}: {error.strerror}") from None
    except CodeObjectError as error:
        raise LaunchError(str(error)) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise LaunchError(f"{name} is not JSON: {error}") from None
    try:
        return DeclaredMap(found, original, other)
    except CodeObjectError as error:
        raise LaunchError(f"{name} cannot be used: {error}") from None


def _plain(value: Any) -> Any:
    """Convert what JSON does not know, such as NumPy's integers and arrays."""
    if isinstance(value, Mapping):
        return dict(value)
    return [*value] if isinstance(value, Iterable) else operator.index(value)


def _code_at(kernel: Kernel, address: int, size: int) -> memoryview | None:
    """Return these bytes of a kernel's object, if they are all code."""
    for each in kernel.code.segments:
        if each.executable and each.address <= address <= address + size <= each.end:
            return each.data[address - each.address :][:size]
    return None


def _misfit(found: KernelMap, original: Kernel, other: Kernel) -> str | None:
    """Say why the map cannot be one between these two kernels."""
    if found.original_entry != original.info.entry:
        return (
            f"it is for an original that begins at {found.original_entry:#x},"
            f" and this one begins at {original.info.entry:#x}"
        )
    spans = sorted(found.spans)
    for first, second in itertools.pairwise(spans):
        if first.end > second.address:
            return f"its spans at {first.address:#x} and {second.address:#x} overlap"
    for span in spans:
        if _code_at(other, span.address, span.size) is None:
            return f"its span at {span.address:#x} is not all in the second object's code"
        if span.old_size and _code_at(original, span.old_address, span.old_size) is None:
            return f"it has a span for {span.old_address:#x}, which is not in the original's code"
    return None if spans else "it has no spans"


def _staleness(found: KernelMap, original: Kernel, other: Kernel) -> str | None:
    """Say so if the map was made for another build of either kernel."""
    altered, dwords, target = [], 0, original.target.processor
    for address, size, old_address, old_size in found.spans:
        old, new = _code_at(original, old_address, size), _code_at(other, address, size)
        dwords += old_size // 4
        if size != old_size or old is None or new is None or old == new:
            continue
        for pc, instruction, was in isa.disassemble(old, old_address, target):
            now = new[pc - old_address :][: len(was)]
            if now == was or (instruction and instruction.flow is not isa.Flow.NEXT):
                continue
            # A rewriter that keeps the old code shows which build it was given.
            if address != old_address and now == _code_at(other, pc, len(was)):
                return f"it is stale, since its original had another instruction at {pc:#x}"
            altered += [pc] * (len(was) // 4)
    if len({*altered}) >= _FEWEST_STALE and 2 * len(altered) > dwords:
        return f"it is stale, since most of what it calls copies are not, from {altered[0]:#x} on"
    return None
