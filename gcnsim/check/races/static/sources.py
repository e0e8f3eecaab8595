"""Defines *taints*: sets of the loads and kernel arguments that a value may come from, as masks."""

from itertools import count

# These sources need no instruction of their own. The others have the bits above them.
UNKNOWN = 1  # set by a caller or a callee, or reloaded from scratch
KERNARG = 2  # the address of the kernel's arguments, unchanged
RUNTIME = 4  # an address in scratch, or in other memory that the runtime provides
VARIABLE = 8  # an address in the code object

# A load has four bits. The first stays with all that is made from its value, and the others while:
IN_LANE = 1  # the value has not left its lane;
UNSCALED = 2  # nor has it been multiplied or divided as a float;
UNSELECTED = 3  # it has not been one of the choices of a selection.

_FOLD = 61  # bits; a prime, so that the loads' first bits fall on all of them


class Sources:
    """Gives bits to each load, and to each 8 bytes of the kernel's arguments."""

    def __init__(self) -> None:
        self._bits = (VARIABLE << n for n in count(1))
        self.loads: dict[int, int] = {}  # the first bit, by pc
        self.arguments: dict[int, int] = {}  # by offset
        # Each of these has all bits of one sort.
        self.any_argument = self.any_load = self.in_lane = self.unscaled = self.unselected = 0

    def load(self, pc: int) -> int:
        if pc not in self.loads:
            self.loads[pc] = next(self._bits)
            self.any_load |= self.loads[pc]
            self.in_lane |= next(self._bits)
            self.unscaled |= next(self._bits)
            self.unselected |= next(self._bits)
        return 0b1111 * self.loads[pc]

    def argument(self, offset: int) -> int:
        if (offset := offset & -8) not in self.arguments:
            self.arguments[offset] = next(self._bits)
            self.any_argument |= self.arguments[offset]
        return self.arguments[offset]

    def folded(self, taint: int) -> int:
        """Return the first bits of a taint's loads, folded into one word."""
        loads, folded = taint & self.any_load, 0
        while loads:
            loads, word = divmod(loads, 1 << _FOLD)
            folded |= word
        return folded
