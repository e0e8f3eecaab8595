"""Holds a kernel's new code once its size is settled, and encodes it once it has an address."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from gcnsim import isa
from gcnsim.analysis.graph import Step
from gcnsim.codeobject.instrumentation import Span
from gcnsim.isa import Instruction
from instrument import assembly
from instrument.assembly import CodeLabel, DataLabel, Destination, Listing


@dataclass
class Fragment:
    """A listing, and the bytes of the original that it stands for: none, if it is inserted."""

    old_address: int
    old_size: int
    listing: Listing

    @cached_property
    def size(self) -> int:
        return assembly.size_of(self.listing)


@dataclass(slots=True)
class Branch:
    """A short branch to a label, and the bytes of the original that it stands for."""

    old_address: int
    old_size: int
    instruction: Instruction
    target: CodeLabel
    size: int = 4


Part = Fragment | Branch | CodeLabel


class CopiedRow(NamedTuple):
    """A row of the kernel's instructions, between which padding may yet be put."""

    steps: Sequence[Step]


class Removal(NamedTuple):
    """An instruction that a tool has taken out, and those that are certain to run in its place."""

    step: Step
    certain: Sequence[Instruction]


class NewCode(NamedTuple):
    """The rewritten copy of a kernel and its callees."""

    fragments: Sequence[Fragment | Branch]
    labels: Mapping[CodeLabel, int]
    extents: Mapping[int, range]  # the offsets that each function covers, by its old address

    def encode(self, base: int, data: Mapping[object, int]) -> bytes:
        """Encode it for the address `base`. `data` has the address for each `DataLabel` key."""

        def resolve(destination: Destination) -> int:
            if isinstance(destination, DataLabel):
                return data[destination.key] + destination.offset
            if isinstance(destination, CodeLabel):
                return base + self.labels[destination]
            return destination

        code = bytearray()
        for fragment in self.fragments:
            pc = base + len(code)
            if isinstance(fragment, Branch):
                code += branch_by(fragment.instruction, resolve(fragment.target) - pc)
            else:
                code += assembly.encode(fragment.listing, pc, resolve)
        return bytes(code)

    def spans(self, base: int) -> list[Span]:
        spans: list[Span] = []
        for fragment in self.fragments:
            span = Span(base, fragment.size, fragment.old_address, fragment.old_size)
            if spans and _continues(spans[-1], span):
                start = spans.pop()
                size = start.size + span.size
                span = Span(start.address, size, start.old_address, size)
            spans.append(span)
            base += fragment.size
        return spans


@lru_cache(1 << 14)
def branch_by(instruction: Instruction, distance: int) -> bytes:
    return isa.encode(instruction.retarget(0, distance))


def _continues(first: Span, second: Span) -> bool:
    one_for_one = first.is_one_for_one and second.is_one_for_one
    return one_for_one and first.old_address + first.old_size == second.old_address
