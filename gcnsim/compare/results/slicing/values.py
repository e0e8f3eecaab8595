"""Say whether a wave of one kernel ever has a value that the same wave of the other has.

A value is held against the other's in all lanes that are active on both sides, since one lane's
small number says little.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gcnsim.compare.results.slicing.dependence import Dependences, bits_of, is_row
from gcnsim.isa import Constant, Register
from gcnsim.semantics.state import ALL_LANES, LANES

_LEAST_VARIETY = 4  # lanes that must differ from the commonest value, to rule out chance
_HASH = np.random.default_rng(0).integers(2**63, size=LANES, dtype=np.uint64) | np.uint64(1)


class Likeness(IntEnum):
    """How like a value is to the nearest that the other kernel has."""

    ABSENT = 0
    NEAR = 1  # only its low bits, or only one lane, are the same
    CHANCE = 2  # an equal one is there, but it is a common value
    SAME = 3


class Resemblance(NamedTuple):
    """What the other kernel has of a value."""

    likeness: Likeness
    sites: np.ndarray  # at which it has that


class Pool:
    """The distinct values of one wave, each as a row with its active lanes and its site."""

    def __init__(self, dependences: Dependences, wave: int) -> None:
        steps = dependences.steps[dependences.steps_of(wave)]
        steps = steps[np.argsort(steps["site"], kind="stable")]
        numbers, starts = np.unique(steps["site"], return_index=True)
        rows, masks, sites = [], [], []
        for number, own in zip(numbers, np.split(steps, starts[1:]), strict=True):
            for found, active in _values_at(dependences, number, own):
                keys = (found * bits_of(active) * _HASH).sum(axis=1) + active
                firsts = np.unique(keys, return_index=True)[1] if len(keys) > 1 else [0]
                rows.append(found[firsts])
                masks.append(active[firsts])
                sites.append(np.full(len(firsts), number))
        self._rows, self._active = np.concatenate(rows), bits_of(np.concatenate(masks))
        self._sites = np.concatenate(sites)
        self._columns: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    def match(self, row: np.ndarray, active: np.ndarray, lane: int, is_mask: bool) -> Resemblance:
        """Look for a row. A mask may be inverted, and a narrow number may have other high bits."""
        found = self._find(row, active, lane, 32)
        if is_mask:
            inverse = self._find(1 - row, active, lane, 32)
            return Resemblance(
                max(found.likeness, inverse.likeness), np.append(found[1], inverse[1])
            )
        for bits in () if found.likeness else (16, 8):
            if (narrow := self._find(row, active, lane, bits)).likeness is Likeness.SAME:
                return narrow._replace(likeness=Likeness.NEAR)
        return found

    def _find(self, row: np.ndarray, active: np.ndarray, lane: int, bits: int) -> Resemblance:
        kept = np.uint32(2**bits - 1)
        if (lane, bits) not in self._columns:
            (present,) = self._active[:, lane].nonzero()
            order = present[np.argsort(self._rows[present, lane] & kept)]
            self._columns[lane, bits] = self._rows[order, lane] & kept, order
        (column, order), row = self._columns[lane, bits], row & kept
        which = order[column.searchsorted(row[lane]) : column.searchsorted(row[lane], "right")]
        shared = self._active[which] & active
        equal = ~((self._rows[which] & kept != row) & shared).any(axis=1)
        is_rare = bits == 32 and _is_rare(int(row[lane]))
        if not equal.any():
            near = self._sites[which if is_rare else []]
            return Resemblance(Likeness.NEAR if near.size else Likeness.ABSENT, near)
        widest = row[shared[equal][shared[equal].sum(axis=1).argmax()]]
        variety = widest.size - np.unique(widest, return_counts=True)[1].max(initial=0)
        is_telling = is_rare or variety >= _LEAST_VARIETY
        return Resemblance(
            Likeness.SAME if is_telling else Likeness.CHANCE, self._sites[which[equal]]
        )


def _values_at(
    dependences: Dependences, number: int, steps: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows that the steps of one site have, with their masks of active lanes."""
    site, words = dependences.trace.sites[number], dependences.trace.words
    for register, word in site.results.items():
        places = (steps["words"] + word)[:, np.newaxis]
        yield words[places + np.arange(LANES) * is_row(register)], steps["exec"]
        high = Register(register.file, register.index | 1)
        if not is_row(register) and high != register and high in site.results:
            masks = words[places + np.arange(2)].view(np.uint64)[:, 0]
            yield bits_of(masks).astype(np.uint32), steps["exec"]
    for operand in site.instruction.sources if site.instruction else ():
        if isinstance(operand, Constant):
            halves = np.array(divmod(operand.bits, 2**32), np.uint32)
            yield halves.repeat(LANES).reshape(2, LANES), np.full(2, ALL_LANES)


def _is_rare(value: int) -> bool:
    """Say whether a number's bits change too often for two programs to share it by chance."""
    return (value ^ value >> 1).bit_count() > 5
