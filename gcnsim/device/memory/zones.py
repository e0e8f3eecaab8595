"""The map of the device's 47-bit address space.

Each buffer lies in a slot of its own, across the multiple of 4 GiB in the slot's middle. An overrun
then lands in no buffer, and address arithmetic that drops a carry goes wrong here as it would one
day on a GPU. There are only so many such multiples, so once a zone is full, buffers that no launch
sees together share a slot.
"""

import bisect
import itertools
import warnings
import weakref
from collections import deque
from collections.abc import Container
from dataclasses import dataclass

from gcnsim.errors import LaunchError

ALIGNMENT = 256  # as hipMalloc's
_MIB, _GIB, _TIB = 1 << 20, 1 << 30, 1 << 40


@dataclass(eq=False)
class AddressSlot:
    """The addresses within `reach` of `middle`. They are free again once this object dies."""

    middle: int
    reach: int

    def address_for(self, size: int, alignment: int = ALIGNMENT, offset: int = 0) -> int:
        """Return where a buffer lies across the middle, `offset` past an aligned address."""
        offset %= alignment
        below = max((size // 2 + offset) // alignment, offset + size > alignment) * alignment
        return self.middle - below + offset

    def holds(self, start: int, end: int) -> bool:
        return self.middle - self.reach <= start and end <= self.middle + self.reach


class Zone:
    """The slots for one kind of buffer."""

    def __init__(self, name: str, start: int, end: int, pitch: int = 8 * _GIB) -> None:
        self._name, self._middles = name, range(start + pitch // 2, end, pitch)
        self.addresses = range(start, end)
        self.reach = pitch // 4  # any further, and a lost carry could land in the slot before
        # The oldest is reused first, so that a stale pointer faults for as long as it can.
        self._free = deque(self._middles)
        self._in_turn = itertools.cycle(self._middles)
        self._fixed: weakref.WeakValueDictionary[int, AddressSlot] = weakref.WeakValueDictionary()

    def slot(self, taken: Container[int] = ()) -> AddressSlot:
        """Return a slot whose middle is not among those `taken`."""
        for _ in range(2 * len(self._middles)):
            try:
                slot = AddressSlot(self._free.popleft(), self.reach)
                weakref.finalize(slot, self._free.append, slot.middle)
            except IndexError:
                slot = AddressSlot(next(self._in_turn), self.reach)
            if self.is_usable(slot, taken):
                return slot
        raise LaunchError(f"the device has no addresses left for {self._name}")

    def is_usable(self, slot: AddressSlot, taken: Container[int] = ()) -> bool:
        return slot.middle not in taken and self._fixed.get(slot.middle, slot) is slot

    def fixed_slot(
        self, size: int, preferred: AddressSlot | None = None, lowest: int = 0
    ) -> AddressSlot:
        """Return a slot that nothing will share, for a buffer that any launch may see."""
        usable = self._middles[bisect.bisect(self._middles, lowest) :]
        if len(self._fixed) < len(usable) * 7 // 8:  # the rest are kept for sharing
            is_usable = preferred and self.is_usable(preferred)
            slot = preferred if preferred and is_usable else self.slot(range(lowest))
            return self._fixed.setdefault(slot.middle, slot)
        if size > ALIGNMENT:  # or no carry could arise within it
            warnings.warn(
                f"{len(self._fixed):,} {self._name} have fixed device addresses;"
                " in further ones, a lost carry does not fault",
                stacklevel=1,
            )
        return _OVERFLOW.slot(size)


class _Overflow:
    """The zone for fixed buffers that came too late for a multiple of 4 GiB."""

    def __init__(self, start: int, end: int) -> None:
        self._next, self._end = start, end

    def slot(self, size: int) -> AddressSlot:
        reach = (size // 2 // _MIB + 1) * _MIB
        self._next += 2 * reach + _MIB
        if self._next > self._end:
            raise LaunchError("the device's address space is used up")
        return AddressSlot(self._next - reach, reach)


_ARRAYS = Zone("arrays", 64 * _GIB, 64 * _TIB)
CODE = Zone("code objects", 64 * _TIB, 80 * _TIB)
RUNTIME = Zone("the runtime's buffers", 80 * _TIB, 88 * _TIB, pitch=16 * _GIB)
HEAPS = Zone("heaps", 88 * _TIB, 90 * _TIB)
HEAP_TABLES = Zone("malloc's tables", 90 * _TIB, 92 * _TIB)
RUNTIME_AND_HEAPS = range(RUNTIME.addresses.start, HEAP_TABLES.addresses.stop)
_LARGE_ARRAYS = Zone("arrays of 4 GiB or more", 92 * _TIB, 120 * _TIB, pitch=512 * _GIB)
_OVERFLOW = _Overflow(120 * _TIB, 128 * _TIB)


def zone_for_array(size: int) -> Zone:
    for zone in (_ARRAYS, _LARGE_ARRAYS):
        if size <= 2 * (zone.reach - ALIGNMENT):
            return zone
    raise LaunchError(f"an array of {size:,} bytes is too large for the device's address space")
