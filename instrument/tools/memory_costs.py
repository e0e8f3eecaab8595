"""Computes what one access's addresses cost in cache lines, and in cycles of the LDS banks."""

from collections import Counter
from collections.abc import Mapping

_SCRATCH_ROW = 256  # a lane's next dword of scratch is this far on

Addresses = Mapping[int, int]  # by lane


def in_scratch(addresses: Addresses) -> Addresses:
    """Map flat addresses in the private aperture to their places in the wave's scratch."""
    offsets = {lane: address % (1 << 32) for lane, address in addresses.items()}
    return {lane: at // 4 * _SCRATCH_ROW + 4 * lane + at % 4 for lane, at in offsets.items()}


def lines(addresses: Addresses, size: int, is_scratch: bool, line: int) -> tuple[int, int]:
    """Count the cache lines touched, and the fewest that could hold as many bytes."""
    starts = set(addresses.values())
    if is_scratch and size > 4:
        starts = {start + n * _SCRATCH_ROW for start in starts for n in range(size // 4)}
        size = 4
    touched = {byte // line for start in starts for byte in (start, start + size - 1)}
    return len(touched), min(-(-len(starts) * size // line), len(touched))


def bank_conflicts(addresses: Addresses, size: int, take_turns: bool, banks: int) -> int:
    """Count the cycles lost to conflicts. Lanes are served in groups that could fill the banks. A
    bank gives one word a cycle to all lanes that want it, unless they `take_turns` as atomics do.
    """
    width = 4 if size <= 4 else 8 if size == 8 else 16
    together = 4 * banks // width
    words = [(lane // together, address // width) for lane, address in addresses.items()]
    loads = Counter((group, word % together) for group, word in (words if take_turns else {*words}))
    longest: dict[int, int] = {}
    for (group, _), load in loads.items():
        longest[group] = max(longest.get(group, 0), load)
    return sum(longest.values()) - len(longest)
