"""Judge a difference in data that has no symbol, which two compilations may lay out differently."""

from collections.abc import Iterable, Iterator

import numpy as np

from gcnsim.compare.counterparts import Counterparts, Twins
from gcnsim.device.loader import Image
from gcnsim.device.memory.buffers import Memory

LAID_OUT_DIFFERENTLY = (
    "data without symbols may be laid out differently in the two objects; do not strip them"
)
_MOST_RUNS = 64  # that are searched for


def may_be_rearranged(first: Memory, second: Memory, counterparts: Counterparts) -> bool:
    """Say whether the second kernel leaves the same bytes in its anonymous data, but elsewhere."""
    for twins in counterparts.twins:
        ours = [piece[:2] for piece in (*twins.map.anonymous, *twins.map.unplaced)]
        before, after = _before_and_after(twins.image, first, ours)
        start, end = _before_and_after(twins.copy, second, twins.map.their_anonymous)
        if (_histogram(after[before != after]) > _histogram(end[start != end])).any():
            return False
        if after.size == end.size and (_histogram(after) != _histogram(end)).any():
            return False
    return True


def may_start_unlike(counterparts: Counterparts) -> bool:
    """Say whether earlier launches have changed anonymous data whose counterpart is a guess."""
    return any(
        twins.image.has_changed(piece.start, piece.end)
        for twins in counterparts.twins
        for piece in (*twins.map.unplaced, *([] if _has_one_size(twins) else twins.map.anonymous))
    )


def lost(first: Memory, second: Memory, counterparts: Counterparts) -> Iterator[str]:
    """Name the data with no counterpart whose changes are nowhere in the second's own."""
    for twins in counterparts.twins:
        for start, end, _, name in twins.map.unplaced:
            before, after = _before_and_after(twins.image, first, [(start, end)])
            if runs := _changed_runs(before, after):
                theirs = _before_and_after(twins.copy, second, twins.map.their_anonymous)[
                    1
                ].tobytes()
                if len(runs) > _MOST_RUNS or any(
                    after[run].tobytes() not in theirs for run in runs
                ):
                    yield name


def _has_one_size(twins: Twins) -> bool:
    theirs = sum(end - start for start, end in twins.map.their_anonymous)
    return theirs == sum(piece.end - piece.start for piece in twins.map.anonymous)


def _before_and_after(
    image: Image, memory: Memory, ranges: Iterable[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Join some parts of an image, as its module has them and as a launch has left its copy."""
    before, after = [image.memory[:0]], [image.memory[:0]]
    for start, end in ranges:
        if (left := memory.view(image.base + start, end - start)) is not None:
            before.append(image.memory[start:end])
            after.append(left)
    return np.concatenate(before), np.concatenate(after)


def _histogram(data: np.ndarray) -> np.ndarray:
    return np.bincount(data, minlength=256)


def _changed_runs(before: np.ndarray, after: np.ndarray) -> list[slice]:
    """List the runs of dwords that differ, and at most one more than can be searched for."""
    changed = np.logical_or.reduceat(before != after, np.arange(0, before.size, 4))
    edges = 4 * np.flatnonzero(np.diff(changed, prepend=False, append=False))
    return [slice(*pair) for pair in edges.reshape(-1, 2)[: _MOST_RUNS + 1].tolist()]
