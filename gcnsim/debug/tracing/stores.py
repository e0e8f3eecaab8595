"""Record where an instruction wrote memory, and read what it left there."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gcnsim.debug.residents import Resident
from gcnsim.debug.tracing.entries import TracedStore
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.observer import Observer
from gcnsim.isa import Instruction
from gcnsim.semantics.state import LANES, WAVE, Access, offset_of

_COPIED = "lanes", "addresses", "pointers"  # the wave's next access overwrites these
_SAVED = np.dtype([*((name, WAVE[name]) for name in _COPIED), ("size", "u4")])
_MOST_ACCESSES = 4  # one for each dword

_Target = tuple[str, int, int]  # a space, a lane and an address


class StoreRecorder(Observer):
    """The observer that saves each store's lanes and addresses, for Python to read afterwards."""

    def __init__(self, is_wanted: Callable[[int], bool]) -> None:
        self._is_wanted = is_wanted
        self._saved: Any = np.zeros(_MOST_ACCESSES, _SAVED)
        self._sizes = self._saved["size"]

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if not self._is_wanted(out.pc):
            return
        stores = [access for access in out.accesses if access.kind is not Access.READ]
        assert len(stores) <= _MOST_ACCESSES
        for index, access in enumerate(stores):
            saved = self._saved[index:].ctypes.data
            sources = {name: offset_of(name) for name in _COPIED} | {"size": out.size_of(access)}
            with out.after(access.translation):
                for name, source in sources.items():
                    out.emit("copy", saved + offset_of(name, _SAVED), source, _SAVED[name].itemsize)

    def clear(self) -> None:
        self._sizes.fill(0)

    def stores(self, wave: Resident, dispatch: Dispatch) -> Iterator[TracedStore]:
        """Yield the stores of the one instruction that has run since `clear`."""
        for index, size in enumerate(self._sizes.tolist()):
            if size:
                yield from _dwords(_targets(self._saved[index], wave, dispatch), size)


def _targets(saved: Any, wave: Resident, dispatch: Dispatch) -> dict[_Target, int]:
    """Map each lane's target to its host address, which tells what a flat access has reached."""
    lds, frame, lanes = int(wave.state["lds"]), int(wave.state["frame"]), int(saved["lanes"])
    pitch, targets = dispatch.resources.frame_pitch, dict[_Target, int]()
    pairs = zip(saved["addresses"].tolist(), saved["pointers"].tolist(), strict=True)
    for lane, (address, host) in enumerate(pairs):
        is_dropped = 0 <= host - wave.address < WAVE.itemsize  # it went to the wave's bounce buffer
        if is_dropped or not lanes >> lane & 1:
            continue
        if 0 <= host - lds < dispatch.resources.lds_size:
            targets["lds", lane, host - lds] = host
        elif dispatch.resources.frame_size and 0 <= host - frame < LANES * pitch:
            owner, offset = divmod(host - frame, pitch)
            targets["scratch", owner, offset] = host
        else:
            targets["mem", lane, address] = host
    return targets


def _dwords(targets: dict[_Target, int], size: int) -> Iterator[TracedStore]:
    for start in range(0, size, 4):
        part = min(size - start, 4)
        rows = defaultdict[str, list[dict[int, tuple[int, int]]]](lambda: [{}])
        for (space, lane, address), host in targets.items():
            if lane in rows[space][-1]:  # several lanes have written one lane's scratch
                rows[space].append({})
            value = int.from_bytes(ctypes.string_at(host + start, part), "little")
            rows[space][-1][lane] = address + start, value
        for space, several in rows.items():
            for row in several:
                lanes = (row.get(lane, (None, None)) for lane in range(LANES))
                yield TracedStore(space, part, *zip(*lanes, strict=True))
