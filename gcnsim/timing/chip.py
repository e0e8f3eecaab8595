"""Allocates the state of a modelled chip."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gcnsim.engine.raw_memory import CACHE_LINE, busy_memory, new_struct, untouched_memory
from gcnsim.isa.processors import SIMDS
from gcnsim.timing.model import state
from gcnsim.timing.model.caches import new_directories
from gcnsim.timing.parameters import LINE

_TABLE_SETS, _TABLE_WAYS = 4093, 16  # of the page table; a prime, as arrays lie 8 GiB apart
_BLOCK_BYTES = 8 << 20
_FIRST_CYCLE = 1 << 32  # as on a GPU, the clock is never near zero


def array_of(struct: np.dtype[Any] | type, count: int) -> np.ndarray:
    size = np.dtype(struct).itemsize * count
    return untouched_memory(size)[:size].view(struct)


class ChipState:
    """The caches, queues and clock of a modelled chip, which last from launch to launch."""

    def __init__(self, parameters: Mapping[str, float]) -> None:
        self.chip = chip = new_struct(state.CHIP)
        self.clock, self._parameters = _FIRST_CYCLE, parameters
        self._arrays: dict[str, np.ndarray] = {}
        self._room = np.zeros(0, np.uint8)
        for name, value in parameters.items():
            chip["spec"][state.field_of(name)] = value
        given = {name: int(value) for name, value in parameters.items()}
        units, slices = given["chip.compute_units"], given["chip.dies"] * given["l2.slices"]
        line, l2_line = given["l1.line"], given["l2.line"]
        chip["line_bits"], chip["sector_bits"] = line.bit_length() - 1, l2_line > line
        for level in ("l3", "hbm"):
            rate = 1000 * parameters[f"{level}.gigabytes_a_second"] / parameters["chip.megahertz"]
            chip[f"{level}_cycles"] = line * slices / rate

        self._add("compute_units", state.COMPUTE_UNIT, units)
        self._add("wakes", np.int64, units)
        self._add("requests", state.REQUEST, state.MOST_REQUESTS)
        self._add("open_rows", np.int64, slices * given["hbm.banks"])
        self.engines = self._add("engines", state.ENGINE, given["chip.shader_engines"])
        self.channels = self._add("channels", state.CHANNEL, slices)
        self._simds = self._array(state.SIMD, units * SIMDS)

        shared = given["chip.scalar_caches"]
        for name, count, way in (  # the bytes that one way of each set of one cache takes
            ("l1", units, line),
            ("scalar_cache", shared, LINE),
            ("instruction_cache", shared, LINE),
            ("l2", slices, l2_line * given["l2.slices"]),
            ("l3", slices, l2_line * slices),
        ):
            ways = given[f"{name}.ways"]
            self._add_caches(name, count, given[f"{name}.size"] // way // ways, ways)
        self._add_caches("tlb", units, 1, given["tlb.entries"])
        self._add_caches("table", 1, _TABLE_SETS, _TABLE_WAYS)

    def __copy__(self) -> "ChipState":
        other = ChipState(self._parameters)
        other.clock, other.chip["placed"] = self.clock, self.chip["placed"]
        for name, array in self._arrays.items():
            other._arrays[name][...] = array
        return other

    def begin(self) -> int:
        """Prepare for a launch, and return the cycle at which it starts.

        As on hardware, each launch starts with empty vector L1 and scalar caches.
        """
        arrays = self._arrays
        for array in (arrays["l1"], arrays["scalar_cache"], self.engines, self._simds):
            array.view(np.uint8).fill(0)
        self._simds["wake"] = arrays["wakes"][:] = state.NEVER
        for calendar in ("slice", "l3", "bus"):
            self.channels[calendar]["busy"] = 0
        self._lay_out(arrays["compute_units"])
        return self.clock + -self.clock % state.PERIOD

    def _lay_out(self, units: np.ndarray) -> None:
        """Number the compute units, so that consecutive ones are in different engines and dies."""
        numbers, caches = np.arange(len(units)), int(self.chip["spec"]["chip_scalar_caches"])
        units["die"] = numbers % self.chip["spec"]["chip_dies"]
        by_engine = np.lexsort((numbers % len(self.engines), units["die"]))
        units["cache_group"][by_engine] = numbers * caches // len(units)
        units["number"], units["next_simd"] = numbers, 0
        units["simds"] = self._simds.ctypes.data + numbers * SIMDS * state.SIMD.itemsize

    def _array(self, struct: np.dtype[Any] | type, count: int) -> np.ndarray:
        """Take an array from a block that several share, so that all lie in a few huge pages."""
        size = np.dtype(struct).itemsize * count
        if size > self._room.size:
            self._room = busy_memory(max(size, _BLOCK_BYTES))
        taken, self._room = self._room[:size], self._room[size + -size % CACHE_LINE :]
        return taken.view(struct)

    def _add(self, name: str, struct: np.dtype[Any] | type, count: int) -> np.ndarray:
        self._arrays[name] = array = self._array(struct, count)
        self.chip[name] = array.ctypes.data
        return array

    def _add_caches(self, name: str, count: int, sets: int, ways: int) -> None:
        directories, row = new_directories(count * sets, ways, partial(self._array, np.uint8))
        self._arrays[name] = entries = self._array(state.ENTRY, count * sets * row)
        self._arrays[f"{name} directories"] = directories
        self.chip[name] = entries.ctypes.data, directories.ctypes.data, sets, row
