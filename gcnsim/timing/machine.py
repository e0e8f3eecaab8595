"""The public `Machine`, on which launches are timed."""

import copy
import functools
import os
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar, cast

from gcnsim.errors import LaunchError
from gcnsim.isa import MatrixShape
from gcnsim.isa.processors import DEFAULT_PROCESSOR, LANES, PROCESSORS, SIMDS, Processor
from gcnsim.timing.parameters import TURN, machine_file, read_machine

_Caches = TypeVar("_Caches")
_L1_BYTES_A_CYCLE = 64


def matrix_flops(shape: MatrixShape) -> tuple[str, int]:
    """Return the key of an MFMA in `Machine.peak_flops`, and its number of operations."""
    kind = f"{'sparse ' * shape.is_sparse}mfma {shape.factor}"
    return kind, 2 * shape.side * shape.side * shape.k * shape.blocks


@functools.cache
def _matrix_flops_a_pass(processor: Processor) -> dict[str, int]:
    shapes = [form.matrix for form in processor.forms.values() if form.matrix]
    shapes = [variant for shape in shapes for variant in shape.variants()]
    rates = sorted((matrix_flops(each)[1] // each.passes, matrix_flops(each)[0]) for each in shapes)
    return {kind: rate for rate, kind in rates}


def require_model(processor: Processor, machine: "Machine | None" = None) -> None:
    """Refuse to time a processor that has no model, or to time it on another's machine."""
    if not processor.default_machine:
        raise LaunchError(f"there is no timing model for {processor.name}")
    if machine and PROCESSORS[machine.processor].default_machine != processor.default_machine:
        raise LaunchError(
            f"{machine.name} runs code for {machine.processor}, and this is for {processor.name};"
            f' compile for {machine.processor}, or time it on "{processor.default_machine}"'
        )


class Machine:
    """A chip to time launches on: its parameters, and what earlier launches left in its caches.

    `file` is a machine file, or one of "mi100", "mi210", "mi250x", "mi300a", "mi300x" and "mi350x".
    `changes`, such as {"l2.size": 1 << 22}, come on top of it.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        changes: Mapping[str, float] | None = None,
    ) -> None:
        self.file = machine_file(str(DEFAULT_PROCESSOR.default_machine) if file is None else file)
        self.name, processor, parameters = read_machine(self.file, changes or {})
        self.processor = processor.name
        self.parameters: Mapping[str, float] = MappingProxyType(parameters)
        self._caches: list[object] = []  # at most one; a list, because `pop` is atomic

    def __repr__(self) -> str:
        return f"<Machine {self.name}>"

    def __getstate__(self) -> dict[str, Any]:
        """Give a copy, or a pickle, the same parameters and empty caches."""
        return vars(self) | {"parameters": dict(self.parameters), "_caches": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, parameters=MappingProxyType(state["parameters"]))

    def fork(self) -> "Machine":
        """Return a machine whose caches start as copies of this one's."""
        fork = copy.copy(self)
        for caches in self._caches:
            fork.give_back(copy.copy(caches))
        return fork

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
        given, processor = self.parameters, PROCESSORS[self.processor]
        packs_floats = any(form.flops == ("f32", 4) for form in processor.forms.values())
        simd_cycles = SIMDS * given["chip.compute_units"] * self._hertz
        multiply_adds = 2 * LANES * simd_cycles
        return {
            "f16": 2 * multiply_adds / TURN,  # packed
            "f32": (1 + packs_floats) * multiply_adds / TURN,
            "f64": multiply_adds / given["valu.double"],
            **{
                kind: flops * simd_cycles / given["mfma.pass"]
                for kind, flops in _matrix_flops_a_pass(processor).items()
            },
        }

    @property
    def peak_bandwidth(self) -> Mapping[str, float]:
        """The most bytes a second that the chip can move, by level."""
        given = self.parameters
        unit_cycles = given["chip.compute_units"] * self._hertz
        slices = given["chip.dies"] * given["l2.slices"]
        return {
            "LDS": 4 * given["lds.banks"] * unit_cycles,
            "L1": _L1_BYTES_A_CYCLE * unit_cycles,
            "L2": given["l1.line"] * slices / given["l2.interval"] * self._hertz,
            **({"L3": given["l3.gigabytes_a_second"] * 1e9} if given["l3.size"] else {}),
            "HBM": given["hbm.gigabytes_a_second"] * 1e9,
        }

    @property
    def _hertz(self) -> float:
        return self.parameters["chip.megahertz"] * 1e6
