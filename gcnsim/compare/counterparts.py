"""What corresponds to what in two modules: their variables, and pointers to their symbols."""

from collections.abc import Iterator

import numpy as np

from gcnsim.codeobject import Symbol
from gcnsim.runtime.images import Image, variables
from gcnsim.runtime.launch import Launch


class Counterparts:
    def __init__(self, first: Launch, second: Launch) -> None:
        self._first, self._second = first, second

    def variables(self) -> Iterator[tuple[str, np.ndarray, np.ndarray, bool]]:
        """Each writable variable that both have: its name, its bytes on each side, and whether
        the first side's have changed since the module was loaded.
        """
        for image in self._first.images.loaded:
            for symbol in filter(image.is_writable, variables(image.code)):
                found = self._counterpart(image, symbol)
                if found is None or found[1].size != symbol.size:
                    continue
                ours = self._first.memory.view(image.base + symbol.address, symbol.size)
                theirs = self._second.memory.view(found[0].base + found[1].address, symbol.size)
                if ours is not None and theirs is not None and theirs.flags.writeable:
                    initial = image.initial[symbol.address : symbol.address + symbol.size]
                    yield symbol.name, ours, theirs, ours.tobytes() != initial

    def translated(self, data: np.ndarray) -> np.ndarray:
        """Bytes from the first side, with each pointer into its module made one into the second."""
        words = data[: data.size // 8 * 8].view(np.uint64)
        for image in self._first.images.loaded:
            inside = (words >= image.base) & (words < image.base + image.memory.size)
            if not inside.any():
                continue
            pointers, which = np.unique(words[inside], return_inverse=True)
            moved = [self._moved(image, pointer) for pointer in pointers.tolist()]
            data = data.copy()
            words = data[: data.size // 8 * 8].view(np.uint64)
            words[inside] = np.array(moved, np.uint64)[which]
        return data

    def _moved(self, image: Image, pointer: int) -> int:
        """What no symbol covers, such as a string, is taken to have stayed where it was."""
        address = pointer - image.base
        for symbol in image.code.symbols.values():
            covers = 0 <= address - symbol.address < symbol.size
            if covers and (found := self._counterpart(image, symbol)):
                return found[0].base + found[1].address + address - symbol.address
        return self._second.image.base + address if image is self._first.image else pointer

    def _counterpart(self, image: Image, symbol: Symbol) -> tuple[Image, Symbol] | None:
        """A name may recur in a library, so the kernels' own objects answer only to each other."""
        own = self._second.image
        others = [each for each in self._second.images.loaded if each is not own]
        if self._first.images is self._second.images:
            return image, symbol
        for candidate in [own] if image is self._first.image else others:
            if found := candidate.code.symbols.get(symbol.name):
                return candidate, found
        return None
