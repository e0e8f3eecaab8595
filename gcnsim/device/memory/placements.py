"""Where the views of one host array lie on the device.

Views that do not overlap are placed apart, so that each is guarded like an array of its own. A view
that overlaps one whose address was taken keeps its distance from that one.
"""

import bisect
from collections.abc import Collection
from operator import itemgetter
from typing import NamedTuple

from gcnsim.device.memory.host_arrays import Extent
from gcnsim.device.memory.zones import AddressSlot, zone_for_array

_MOST_REMEMBERED = 1 << 12  # views of one array, of those that were only passed


class Placement(NamedTuple):
    """A mapping from host addresses into a slot."""

    slot: AddressSlot
    to_device: int  # what to add to a host address

    def reaches(self, extent: Extent) -> bool:
        return self.slot.holds(extent.start + self.to_device, extent.end + self.to_device)


class Placements:
    """The placements of one array's views. Each is aligned as if the whole were from hipMalloc."""

    def __init__(self, origin: int) -> None:
        self._origin = origin  # the host address of the whole
        self._passed: dict[Extent, Placement] = {}
        self._fixed: dict[Extent, Placement] = {}
        self._spans: list[tuple[int, int, Placement]] = []  # the fixed, merged and in order

    def for_launch(self, extent: Extent, taken: Collection[int]) -> Placement:
        """Place an argument. It keeps its last place, unless that slot is `taken` or fixed."""
        if fixed := self._fixed_over(extent):
            return fixed
        zone, placement = zone_for_array(extent.size), self._passed.pop(extent, None)
        if not placement or not zone.is_usable(placement.slot, taken):
            placement = self._centred(extent, zone.slot(taken))
        self._passed[extent] = placement
        if len(self._passed) > _MOST_REMEMBERED:
            del self._passed[next(iter(self._passed))]
        return placement

    def fix(self, extent: Extent, placement: Placement | None = None) -> Placement:
        """Place a view for good: as given, or else where kernels have already seen it."""
        placement = placement or self._fixed_over(extent) or self._newly_fixed(extent)
        if extent not in self._fixed:
            self._fixed[extent], met = placement, self._spans_over(extent)
            bounds = [*extent, *(bound for span in self._spans[met] for bound in span[:2])]
            self._spans[met] = [(min(bounds), max(bounds), placement)]
        return placement

    def _newly_fixed(self, extent: Extent) -> Placement:
        around = extent if extent in self._passed else None
        around = around or next((each for each in self._passed if each.holds(extent)), None)
        seen = self._passed[around] if around else None
        size = (around or extent).size
        slot = zone_for_array(size).fixed_slot(size, seen and seen.slot)
        return seen if seen and seen.slot is slot else self._centred(extent, slot)

    def _fixed_over(self, extent: Extent) -> Placement | None:
        if extent in self._fixed:
            return self._fixed[extent]
        met = (placement for _, _, placement in self._spans[self._spans_over(extent)])
        return next((placement for placement in met if placement.reaches(extent)), None)

    def _spans_over(self, extent: Extent) -> slice:
        """An empty view, such as a pointer to the end, also belongs to a span that it touches."""
        start, end = extent if extent.size else (extent.start - 1, extent.end + 1)
        first = bisect.bisect_right(self._spans, start, key=itemgetter(1))
        return slice(first, bisect.bisect_left(self._spans, end, first, key=itemgetter(0)))

    def _centred(self, extent: Extent, slot: AddressSlot) -> Placement:
        address = slot.address_for(extent.size, offset=extent.start - self._origin)
        return Placement(slot, address - extent.start)
