"""Match the variables of two modules, and translate pointers from one into the other."""

from collections.abc import Iterator

import numpy as np

from gcnsim.api.module import Kernel
from gcnsim.codeobject import CodeObject, Symbol
from gcnsim.device.loader import Image, variables
from gcnsim.device.memory.buffers import Buffer, Memory
from gcnsim.device.options import LaunchOptions

Pairs = Iterator[tuple[Buffer, Buffer]]  # the same memory on each side


class Counterparts:
    """Loads `other` again as `second`, with its variables set as the original's are now.

    If `overlaid`, its objects are loaded at the addresses of the original's.
    """

    def __init__(
        self, original: Kernel, other: Kernel, overlaid: bool, options: LaunchOptions
    ) -> None:
        self._overlaid = overlaid
        self.return_addresses: dict[int, int] = {}  # those that moved, once lockstep has met them
        for kernel in (original, other):
            kernel.start(options)
            kernel.module.images.load(kernel.code)
        theirs = other.module.images.loaded
        if original.module is other.module and not overlaid:
            namesakes = {image: image.code for image in theirs}
        else:
            namesakes = _namesakes(original, other)

        module = other.module.with_objects(other.module.objects)
        module.lifetime.assume_started()
        module.device.heap = original.module.device.heap  # of which each launch forks a copy
        self.second, images = Kernel(module, other.code, other.name), module.images
        if overlaid:
            images.bases = {code: image.base for image, code in namesakes.items()}
        else:
            images.bases = {image.code: image.base for image in theirs}
        self._images = {image: images.load(code) for image, code in namesakes.items()}

        shared = {(image.code, symbol.name) for _, _, image, symbol in self._shared_variables()}
        for image in theirs:
            copy = images.load(image.code)
            for symbol in variables(image.code):
                if (image.code, symbol.name) not in shared and _has_changed(image, symbol):
                    _bytes_of(copy, symbol)[:] = _bytes_of(image, symbol)
        for image, symbol, copy, counterpart in self._shared_variables():
            if _has_changed(image, symbol):
                _bytes_of(copy, counterpart)[:] = self.translated(_bytes_of(image, symbol))

    def variables(self, first: Memory, second: Memory) -> Pairs:
        """Yield the variables that both kernels have and can write, as each side holds them."""
        for image, symbol, copy, counterpart in self._shared_variables():
            if image.is_writable(symbol) and copy.is_writable(counterpart):
                here, there = image.base + symbol.address, copy.base + counterpart.address
                ours, theirs = first.view(here, symbol.size), second.view(there, symbol.size)
                if ours is not None and theirs is not None:
                    name = f"the variable {symbol.name}"
                    yield Buffer(name, here, ours), Buffer(name, there, theirs)

    def translated(self, data: np.ndarray) -> np.ndarray:
        """Return the first side's bytes, with each pointer into its module moved to the second."""
        words = data[: data.size // 8 * 8].view(np.uint64)
        result = data
        for image in self._images:
            inside = (words >= image.base) & (words < image.base + image.memory.size)
            if inside.any():
                pointers, which = np.unique(words[inside], return_inverse=True)
                moved = [self._moved(image, pointer) for pointer in pointers.tolist()]
                result = result.copy()
                result[: words.nbytes].view(np.uint64)[inside] = np.array(moved, np.uint64)[which]
        return result

    def _moved(self, image: Image, pointer: int) -> int:
        """Translate a pointer. What no symbol covers, such as a string, is taken not to move."""
        if self._overlaid:
            return self.return_addresses.get(pointer, pointer)
        copy, address = self._images[image], pointer - image.base
        for symbol in image.code.symbols.values():
            covers = 0 <= address - symbol.address < symbol.size
            if covers and (found := copy.code.symbols.get(symbol.name)):
                return copy.base + found.address + address - symbol.address
        return copy.base + address

    def _shared_variables(self) -> Iterator[tuple[Image, Symbol, Image, Symbol]]:
        for image, copy in self._images.items():
            for symbol in variables(image.code):
                found = copy.code.symbols.get(symbol.name)
                if found and found.size == symbol.size:
                    yield image, symbol, copy, found


def _namesakes(original: Kernel, other: Kernel) -> dict[Image, CodeObject]:
    """Pair the kernels' own objects, and the others by the symbol names that they share."""
    images = original.module.images
    found = {images.load(original.code): other.code}
    candidates = [
        (len(image.code.symbols.keys() & code.symbols.keys()), image, code)
        for image in images.loaded
        if image not in found
        for code in other.module.objects
    ]
    for shared, image, code in sorted(candidates, key=lambda candidate: -candidate[0]):
        if shared and image not in found and code not in found.values():
            found[image] = code
    return found


def _bytes_of(image: Image, symbol: Symbol) -> np.ndarray:
    return image.memory[symbol.address :][: symbol.size]


def _has_changed(image: Image, symbol: Symbol) -> bool:
    """Say whether an earlier launch, or the user, has changed a variable since its loading."""
    initial = image.initial[symbol.address : symbol.address + symbol.size]
    return _bytes_of(image, symbol).tobytes() != initial
