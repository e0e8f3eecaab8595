"""Find how two launches differ in what they leave: arrays, variables, output and hostcalls."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gcnsim.compare.counterparts import Counterparts, Pairs
from gcnsim.compare.pair import FinishedSide
from gcnsim.compare.results.anonymous import LAID_OUT_DIFFERENTLY, lost, may_be_rearranged
from gcnsim.compare.verdict import Divergence
from gcnsim.device.memory.buffers import Buffer, Memory


class Difference(NamedTuple):
    """A divergence in what two launches leave, with its place if that is in memory."""

    divergence: Divergence
    addresses: tuple[int, int] | None = None  # on each side, of the first byte that differs
    doubt: str | None = None  # why it may be harmless
    workgroups: tuple[int, ...] = ()  # that last stored that byte, the second kernel's first


def first_difference(
    first: FinishedSide, second: FinishedSide, counterparts: Counterparts
) -> Difference | None:
    both = first.running.memory, second.running.memory
    differences = itertools.chain(
        in_memory(arrays_of(*both), counterparts),
        in_memory(counterparts.variables(*both), counterparts),
        map(Difference, _in_output(first.running.host.own_stdout, second.running.host.own_stdout)),
        map(Difference, _in_hostcalls(first, second)),
        _in_anonymous(*both, counterparts),
    )
    return next(differences, None)


def in_memory(pairs: Pairs, counterparts: Counterparts) -> Iterator[Difference]:
    for ours, theirs in pairs:
        expected, actual = ours.bytes, theirs.bytes
        if np.array_equal(expected, actual):
            continue
        differs = (expected != actual) & (counterparts.translated(expected, ours.address) != actual)
        if differs.any():
            divergence, offset = _in_buffer(ours, actual, differs)
            yield Difference(divergence, (ours.address + offset, theirs.address + offset))


def _in_anonymous(
    first: Memory, second: Memory, counterparts: Counterparts
) -> Iterator[Difference]:
    for difference in in_memory(counterparts.anonymous(first, second), counterparts):
        is_doubtful = may_be_rearranged(first, second, counterparts)
        yield difference._replace(doubt=LAID_OUT_DIFFERENTLY if is_doubtful else None)
    for name in lost(first, second, counterparts):
        message = f"the original changes {name}, and the second kernel leaves that nowhere"
        divergence = Divergence(kind="memory", message=message, buffer=name)
        yield Difference(divergence, doubt=LAID_OUT_DIFFERENTLY)


def _in_buffer(buffer: Buffer, actual: np.ndarray, differs: np.ndarray) -> tuple[Divergence, int]:
    """Describe the first element that differs, and give the offset of a byte of it that does."""
    array = buffer.array
    by_byte = buffer.laid_over(differs)[..., np.newaxis].view(np.bool)
    if not by_byte.any():
        gaps = f"the memory between the elements of {buffer.name}"
        return _in_elements(gaps, buffer.bytes, actual, differs), int(differs.argmax())
    elements = np.asarray(by_byte.any(axis=-1))
    divergence = _in_elements(buffer.name, array, buffer.laid_over(actual), elements)
    first = np.unravel_index(by_byte.argmax(), by_byte.shape)
    return divergence, buffer.pointer - buffer.address + int(np.dot(first, (*array.strides, 1)))


def arrays_of(first: Memory, second: Memory) -> Pairs:
    # An extra argument may hide from the second side an array whose address was taken.
    theirs = {(buffer.address, buffer.end): buffer for buffer in second.user_buffers}
    for buffer in first.user_buffers:
        if buffer.writable and (found := theirs.get((buffer.address, buffer.end))):
            yield buffer, found


def _in_elements(
    name: str, expected: np.ndarray, actual: np.ndarray, differs: np.ndarray
) -> Divergence:
    index = tuple(int(each) for each in np.unravel_index(differs.argmax(), expected.shape))
    values = expected[index], actual[index]
    shown = [str(value) for value in values]
    if shown[0] == shown[1]:  # two NaNs, or the padding of a structure
        shown = [f"{value} (bytes {value.tobytes().hex()})" for value in values]
    message = (
        f"{name} differs in {differs.sum()} of {differs.size} elements, first at {list(index)}:"
        f" the original leaves {shown[0]}, the second kernel {shown[1]}"
    )
    items = values[0].item(), values[1].item()
    return Divergence(kind="memory", message=message, buffer=name, index=index, values=items)


def _in_output(expected: str, actual: str) -> Iterator[Divergence]:
    lines = itertools.zip_longest(expected.splitlines(True), actual.splitlines(True), fillvalue="")
    for number, (ours, theirs) in enumerate(lines, 1):
        if ours != theirs:
            message = (
                f"line {number} is {ours!r} from the original and {theirs!r} from the second kernel"
            )
            yield Divergence(kind="stdout", message=message, values=(ours, theirs))


def _in_hostcalls(first: FinishedSide, second: FinishedSide) -> Iterator[Divergence]:
    """Compare the counts of calls. A service that the original never calls is a tool's."""
    services = {call[0] for call in first.calls}
    for call in first.calls | second.calls:
        (service, *words), counts = call, (first.calls[call], second.calls[call])
        if service in services and counts[0] != counts[1]:
            message = (
                f"lanes that call service {service} with {tuple(words)}:"
                f" {counts[0]} in the original, {counts[1]} in the second kernel"
            )
            yield Divergence(kind="hostcall", message=message, values=counts)
