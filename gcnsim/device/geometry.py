"""The shape of the grid that a launch asks for."""

import math
import operator
import reprlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gcnsim.codeobject import KernelInfo
from gcnsim.device.options import LaunchOptions, whole_number
from gcnsim.errors import LaunchError

MOST_WORK_ITEMS = 1024  # in a workgroup
MOST_WORKGROUPS = 2**32
_LARGEST_SIZE = 2**32 - 1  # work-items along one axis: the dispatch packet has 32 bits


@dataclass(frozen=True)
class Geometry:
    """A launch's grid. Each tuple has an x, a y and a z."""

    size: tuple[int, ...]  # work-items
    block: tuple[int, ...]
    offset: tuple[int, ...]
    dimensions: int

    @cached_property
    def groups(self) -> tuple[int, ...]:
        return tuple(-(-size // block) for size, block in zip(self.size, self.block, strict=True))


def geometry_of(options: LaunchOptions, kernel: KernelInfo) -> Geometry:
    grid, global_size = options.get("grid"), options.get("global_size")
    if (grid is None) == (global_size is None):
        raise LaunchError("give either grid, in workgroups, or global_size, in work-items")
    if options.get("block") is None and not kernel.required_workgroup_size:
        raise LaunchError("give block, the number of work-items in a workgroup")
    given = options.get("block")
    block = _extent("block", kernel.required_workgroup_size if given is None else given, 1)
    size = _extent("global_size", global_size, 1) if grid is None else _extent("grid", grid, 1)
    dimensions = max(len(size), 1 if given is None else len(block))
    given_offset = options.get("global_offset")
    offset = (0,) if given_offset is None else _extent("global_offset", given_offset, 0)
    demands = _Demands(
        kernel.name,
        kernel.max_workgroup_size,
        kernel.required_workgroup_size,
        kernel.uniform_workgroups,
    )
    return _geometry(size, grid is not None, block, offset, dimensions, demands)


def _extent(name: str, value: Any, least: int) -> tuple[int, ...]:
    if isinstance(value, int):
        return (whole_number(name, value, least),)
    parts = [*islice(value, 4)] if np.iterable(value) and not isinstance(value, str) else [value]
    if not 1 <= len(parts) <= 3:
        raise LaunchError(f"{name} must be one to three whole numbers, not {reprlib.repr(value)}")
    return tuple(whole_number(name, part, least) for part in parts)


class _Demands(NamedTuple):
    """The part of a `KernelInfo` that bears on its grid, which is quicker to hash."""

    name: str
    max_workgroup_size: int | None
    required_workgroup_size: tuple[int, int, int] | None
    uniform_workgroups: bool


@lru_cache(64)
def _geometry(
    size: tuple[int, ...],
    in_groups: bool,
    block: tuple[int, ...],
    offset: tuple[int, ...],
    dimensions: int,
    kernel: _Demands,
) -> Geometry:
    block, size = (*block, 1, 1)[:3], (*size, 1, 1)[:3]
    if in_groups:
        size = tuple(map(operator.mul, size, block))
    geometry = Geometry(size, block, (*offset, 0, 0)[:3], dimensions)
    _check_limits(geometry, kernel)
    return geometry


def _check_limits(geometry: Geometry, kernel: _Demands) -> None:
    items, required = math.prod(geometry.block), kernel.required_workgroup_size
    most = min(kernel.max_workgroup_size or MOST_WORK_ITEMS, MOST_WORK_ITEMS)
    if required and geometry.block != required:
        raise LaunchError(f"{kernel.name} requires a block of {required}, not {geometry.block}")
    if items > most:
        raise LaunchError(f"a block of {kernel.name} has at most {most} work-items, not {items}")
    if max(*geometry.size, *geometry.offset) > _LARGEST_SIZE:
        raise LaunchError(f"a grid spans at most {_LARGEST_SIZE:,} work-items along an axis")
    if math.prod(geometry.groups) > MOST_WORKGROUPS:
        raise LaunchError(f"a grid has at most {MOST_WORKGROUPS:,} workgroups")
    if kernel.uniform_workgroups and any(map(operator.mod, geometry.size, geometry.block)):
        raise LaunchError(
            f"{kernel.name} was compiled for whole workgroups only,"
            f" and {geometry.size} is not a multiple of {geometry.block}"
        )
