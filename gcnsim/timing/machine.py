"""The public `Machine`, on which launches are timed."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar, cast

from gcnsim.isa import MatrixShape
from gcnsim.isa.processors import DEFAULT_PROCESSOR, LANES, SIMDS
from gcnsim.timing.parameters import DEFAULT_FILE, LDS_BANKS, LINE, TURN, read_parameters

_Caches = TypeVar("_Caches")


def matrix_flops(shape: MatrixShape) -> int:
    return 2 * shape.side * shape.side * shape.k * shape.blocks


@functools.cache
def _matrix_flops_a_pass() -> dict[str, int]:
    shapes = (form.matrix for form in DEFAULT_PROCESSOR.forms.values() if form.matrix)
    rates = sorted((matrix_flops(shape) // shape.passes, shape.factor) for shape in shapes)
    return {factor: rate for rate, factor in rates}


class Machine:
    """A chip to time launches on: its parameters, and what earlier launches left in its caches.

    Whatever `file` does not set is as on an MI100. `changes`, such as {"l2.size": 1 << 22}, come
    on top of both.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        changes: Mapping[str, float] | None = None,
    ) -> None:
        self.file = DEFAULT_FILE if file is None else Path(file)
        self.name, parameters = read_parameters(self.file, changes or {})
        self.parameters: Mapping[str, float] = MappingProxyType(parameters)
        self._caches: list[object] = []  # at most one; a list, because `pop` is atomic

    def __repr__(self) -> str:
        return f"<Machine {self.name}>"

    def __getstate__(self) -> dict[str, Any]:
        """Give a copy, or a pickle, the same parameters and empty caches."""
        return vars(self) | {"parameters": dict(self.parameters), "_caches": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, parameters=MappingProxyType(state["parameters"]))

    def reset(self) -> None:
        """Empty every cache."""
        self._caches.clear()

    def take_caches(self, create: Callable[[Mapping[str, float]], _Caches]) -> _Caches:
        """Hand the caches to a timed launch, or `create` empty ones if the machine has none."""
        try:
            return cast(_Caches, self._caches.pop())
        except IndexError:
            return create(self.parameters)

    def give_back(self, caches: object) -> None:
        """Keep the caches of a launch that has finished, for the next one."""
        self._caches[:] = [caches]

    @property
    def peak_flops(self) -> Mapping[str, float]:
        """The most operations a second that the chip can do, by type."""
        given = self.parameters
        simd_cycles = SIMDS * given["chip.compute_units"] * self._hertz
        multiply_adds = 2 * LANES * simd_cycles
        return {
            "f16": 2 * multiply_adds / TURN,  # packed
            "f32": multiply_adds / TURN,
            "f64": multiply_adds / given["valu.double"],
            **{
                f"mfma {kind}": flops * simd_cycles / given["mfma.pass"]
                for kind, flops in _matrix_flops_a_pass().items()
            },
        }

    @property
    def peak_bandwidth(self) -> Mapping[str, float]:
        """The most bytes a second that the chip can move, by level."""
        given = self.parameters
        unit_cycles = given["chip.compute_units"] * self._hertz
        return {
            "LDS": 4 * LDS_BANKS * unit_cycles,
            "L1": LINE * unit_cycles,
            "L2": LINE * given["l2.slices"] / given["l2.interval"] * self._hertz,
            "HBM": given["hbm.gigabytes_a_second"] * 1e9,
        }

    @property
    def _hertz(self) -> float:
        return self.parameters["chip.megahertz"] * 1e6
