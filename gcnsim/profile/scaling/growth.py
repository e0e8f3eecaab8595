"""Judge how calls and cycles grow with N."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gcnsim.profile.scaling.measuring import Measurement

_MARGIN = 0.1  # by which an exponent may miss 1, and still count as linear


class Growth(NamedTuple):
    """A power law, fitted to the larger half of the sizes, where fixed costs matter least."""

    exponent: float

    @property
    def kind(self) -> str:
        if abs(self.exponent - 1) <= _MARGIN:
            return "linear"
        return "superlinear" if self.exponent > 1 else "sublinear"


def growth_of(sizes: Sequence[int], values: Sequence[int | None]) -> Growth | None:
    """Return None if there is only one size, or a value is missing or zero. Sizes ascend."""
    count = max(2, -(-len(sizes) // 2))
    logarithms = [math.log(value) for value in values[-count:] if value]
    if len(logarithms) < count:
        return None
    return Growth(statistics.linear_regression([*map(math.log, sizes[-count:])], logarithms).slope)


@dataclass(frozen=True)
class Scaling:
    """The measurements of a kernel at ascending sizes, and the verdict on them."""

    kernel: str
    rows: Sequence[Measurement]

    @cached_property
    def growth(self) -> dict[str, Growth | None]:
        sizes, names = [row.n for row in self.rows], ("calls", "cycles", "original_cycles")
        return {name: growth_of(sizes, [getattr(row, name) for row in self.rows]) for name in names}

    @property
    def scales(self) -> bool:
        """Whether cycles grow no faster than N, or than the calls or the original's cycles do."""
        exponents = {name: each.exponent if each else 1 for name, each in self.growth.items()}
        return exponents.pop("cycles") <= max(1, *exponents.values()) + _MARGIN

    @property
    def runs_agree(self) -> bool:
        return not any(row.differences for row in self.rows)
