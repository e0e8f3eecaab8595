"""Waves as users see them: their numbers, and copies of their registers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gcnsim.debug.storage import register_named, register_storage
from gcnsim.device.reports.places import coordinates_of
from gcnsim.engine.emitter import WaveConfig
from gcnsim.errors import Error

State = Literal["running", "waiting", "ended", "faulted"]
_AS_IN_REPORTS = re.compile(r"\(?(\d{1,10}(?:,\d{1,10}){0,2})\)?/(\d{1,10})")


@dataclass(frozen=True)
class Registers:
    """A copy of a wave's registers."""

    _config: WaveConfig = field(repr=False)
    _block: np.ndarray = field(repr=False, compare=False)  # from EXEC to the end of the wave

    def __getitem__(self, name: str) -> np.ndarray:
        """Read a register by its name in assembly, with an optional type: "v[2:3].f64"."""
        register, _, kind = name.partition(".")
        storage = register_storage(register_named(register), self._config)
        return (storage.as_type(kind) if kind else storage).in_registers(self._block)


@dataclass(frozen=True, eq=False)
class Wave(Registers):
    """A copy of one wave's registers and position."""

    number: int
    workgroup: tuple[int, int, int]
    index: int  # within the workgroup
    state: State
    pc: int

    def __str__(self) -> str:
        return "wave {} ({},{},{})/{}".format(self.number, *self.workgroup, self.index)


@dataclass(frozen=True)
class Grid:
    """The numbering of a launch's waves: through each workgroup, then along x, y and z."""

    groups: Sequence[int]
    waves_per_group: int

    def number_of(self, wave: int | str) -> int:
        """Parse a wave's number, or a workgroup and an index within it: "(3,0,0)/1"."""
        text = str(wave).replace(" ", "")
        x, y, z = self.groups
        if re.fullmatch(r"\d{1,18}", text):
            if int(text) < (count := x * y * z * self.waves_per_group):
                return int(text)
            raise Error(f"there is no wave {text}: this launch has waves 0 to {count - 1}")
        if not (match := _AS_IN_REPORTS.fullmatch(text)):
            raise Error(f"a wave is a number, or a workgroup and an index: (3,0,0)/1, not {wave}")
        position = [*map(int, match[1].split(",")), 0, 0][:3]
        try:
            place, sizes = (*reversed(position), int(match[2])), (z, y, x, self.waves_per_group)
            return int(np.ravel_multi_index(place, sizes))
        except ValueError:
            raise Error(
                f"there is no wave {text}: the grid has ({x},{y},{z}) workgroups"
                f" of {self.waves_per_group} waves"
            ) from None

    def numbers_in(self, waves: int | str | range) -> range:
        """Parse one wave, a range, or the first and the last: "4..7"."""
        if isinstance(waves, range):
            return (
                range(self.number_of(waves[0]), self.number_of(waves[-1]) + 1) if waves else waves
            )
        first, _, last = str(waves).partition("..")
        if numbers := range(self.number_of(first), self.number_of(last or first) + 1):
            return numbers
        raise Error(f"the waves {waves} end before they begin")

    def workgroup_of(self, number: int) -> tuple[int, int, int]:
        return coordinates_of(number // self.waves_per_group, self.groups)

    def neighbours_of(self, number: int) -> range:
        """Return the numbers of all waves in this wave's workgroup."""
        first = number - number % self.waves_per_group
        return range(first, first + self.waves_per_group)
