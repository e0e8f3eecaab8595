"""Hands out the registers that nothing names, to be pinned for a wave's whole life."""

from gcnsim.analysis.registers import NUMBERED, VGPRS, RegisterSet, first_tuple, pairs_in, set_of
from gcnsim.isa import Register


class Spare:
    """The `free` registers, but for the highest `kept_pairs` of SGPRs, which sites may borrow."""

    def __init__(self, free: RegisterSet, kept_pairs: int) -> None:
        kept = [*pairs_in(free & NUMBERED)][::-1][:kept_pairs]
        self._free, self.taken = free & ~set_of(*kept), 0

    def left(self, file: str) -> int:
        return self._of(file).bit_count()

    def take(self, file: str, count: int) -> list[Register]:
        """Take so many dwords, wherever they lie, or none if there are too few."""
        found = [self.take_tuple(file, 1) for _ in range(count * (count <= self.left(file)))]
        return [each for each in found if each]

    def take_tuple(self, file: str, count: int) -> Register | None:
        if found := first_tuple(self._of(file), count):
            self.taken |= set_of(found)
        return found

    def _of(self, file: str) -> RegisterSet:
        return self._free & ~self.taken & (NUMBERED if file == "s" else VGPRS)
