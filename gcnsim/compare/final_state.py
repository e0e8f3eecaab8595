"""Comparison by what two kernels leave behind: the user's arrays, device variables and output."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gcnsim.compare.counterparts import Counterparts
from gcnsim.compare.verdict import Divergence, Verdict
from gcnsim.errors import KernelFault, LaunchError
from gcnsim.runtime.launch import Launch
from gcnsim.runtime.module import Kernel
from gcnsim.runtime.options import LaunchOptions

# The second kernel is taken to hang after this many times the original's instructions, plus some.
BUDGET_FACTOR, BUDGET_MARGIN = 100, 1_000_000


def compare_final_state(
    original: Kernel, other: Kernel, arguments: Sequence[Any], options: LaunchOptions
) -> Verdict:
    if not isinstance(original, Kernel) or not isinstance(other, Kernel):
        raise LaunchError('compare takes two kernels, such as module["name"], then their arguments')
    first, second = (Launch(each, arguments, options, isolated=True) for each in (original, other))
    counterparts = Counterparts(first, second)
    # Both start from the same memory: what earlier launches or the user left to the original.
    for _, ours, theirs, changed in counterparts.variables():
        if changed:
            theirs[:] = counterparts.translated(ours)
    for buffer in second.buffers:
        if buffer.writable:
            buffer.bytes[:] = counterparts.translated(buffer.bytes)

    expected = first.run()
    try:
        actual = second.run(BUDGET_FACTOR * expected.instructions + BUDGET_MARGIN)
    except KernelFault as fault:
        message = f"only the second kernel fails: {fault.args[1]}"
        divergence = Divergence(kind=fault.kind, message=message, pc=fault.pc)
        return Verdict(divergence=divergence, original=expected, other=None)
    differences = itertools.chain(
        _in_memory(first, second, counterparts), _in_output(expected.stdout, actual.stdout)
    )
    return Verdict(divergence=next(differences, None), original=expected, other=actual)


def _in_memory(first: Launch, second: Launch, counterparts: Counterparts) -> Iterator[Divergence]:
    theirs = {(buffer.address, buffer.end): buffer for buffer in second.buffers}
    pairs = [
        (buffer.name, buffer.array, theirs[buffer.address, buffer.end].bytes)
        for buffer in first.buffers
        if buffer.writable and buffer.array.nbytes
    ]
    pairs += [(f"the variable {name}", a, b) for name, a, b, _ in counterparts.variables()]
    for name, array, actual in pairs:
        expected = array.reshape(-1).view(np.uint8)
        if np.array_equal(expected, actual):
            continue
        differs = (counterparts.translated(expected) != actual).reshape(array.size, -1).any(axis=1)
        if differs.any():
            yield _difference(name, array, actual.view(array.dtype).reshape(array.shape), differs)


def _difference(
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
