"""Match the data of two modules, start it alike, and translate pointers from one to the other."""

import itertools
import threading
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from gcnsim.api.module import Kernel, Module
from gcnsim.codeobject import CodeObject
from gcnsim.compare.data_map import DataMap, Piece
from gcnsim.device.device import pinned_among
from gcnsim.device.loader import Image, Images, imports
from gcnsim.device.memory.buffers import Buffer, Memory
from gcnsim.device.options import LaunchOptions

Pairs = Iterator[tuple[Buffer, Buffer]]  # the same memory on each side

_POINTER = 8


class Stretch:
    """Pieces that lie alike on both sides, so that one look at the `whole` serves for all."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.whole = pieces[0]._replace(end=max(piece.end for piece in pieces))
        self._pieces = pieces
        self._bounds = np.ravel([piece[:2] for piece in pieces]) - self.whole.start

    def differing(self, *pairs: tuple[np.ndarray, np.ndarray]) -> list[Piece]:
        """List the pieces in which any of these pairs of the whole's bytes differ."""
        found = np.zeros(len(self._pieces), np.bool)
        for first, second in pairs:
            if (differs := first != second).any():
                # The odd results are for the gaps between the pieces.
                found |= np.logical_or.reduceat(np.append(differs, False), self._bounds)[::2]
        return [self._pieces[n] for n in np.flatnonzero(found)]


class Twins:
    """An image of the original, and the second module's `copy` that answers to it."""

    def __init__(self, image: Image, copy: Image) -> None:
        self.image, self.copy, self.map = image, copy, DataMap(image.code, copy.code)
        self.shared = _stretches(sorted(self.map.variables + self.map.anonymous), image, copy)
        self.variables, self.anonymous = (
            [
                stretch
                for stretch in _stretches(pieces, image, copy)
                if image.is_writable(stretch.whole.start)
                and copy.is_writable(stretch.whole.start + stretch.whole.delta)
            ]
            for pieces in (self.map.variables, sorted(self.map.anonymous))
        )
        self.moves = [stretch.whole for stretch in _stretches(self.map.pieces, image, copy)]
        theirs = {*copy.relocated}
        moved = ((at, self.map.moved(at)) for at in image.relocated)
        self._relocated = [(at, there) for at, there in moved if there and there in theirs]

    def moved(self, address: int) -> int:
        """Translate an address by the data or the function that it is in. Any other stays."""
        if (found := self.map.moved(address)) is not None:
            return found
        index = bisect_left(self._functions, (address + 1,))
        if index and address < (function := self._functions[index - 1]).end:
            return address + function.delta
        return address

    def loaders_pointers(self, data: np.ndarray, start: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the offset of each relocated pointer that is as loaded, with the copy's own."""
        first, last = (bisect_left(self._relocated, (at,)) for at in (start, start + data.size - 7))
        for at, there in self._relocated[first:last]:
            if np.array_equal(data[at - start :][:_POINTER], self.image.loaded[at:][:_POINTER]):
                yield at - start, self.copy.loaded[there:][:_POINTER]

    @cached_property
    def _functions(self) -> list[Piece]:
        return sorted(
            Piece(each.address, each.address + each.size, twin.address - each.address, each.name)
            for each in self.image.code.symbols.values()
            if each.kind == "function" and (twin := self.copy.code.symbols.get(each.name))
        )


class _Reloaded:
    """The second kernel's module, loaded again so that a comparison can set its data."""

    def __init__(self, original: Kernel, other: Kernel, overlaid: bool) -> None:
        self.key = self.key_of(original, other)
        theirs = other.module.images.loaded
        if original.module is other.module and not overlaid:
            namesakes = {image: image.code for image in theirs}
        else:
            namesakes = _namesakes(original, other)
        self.module = other.module.with_objects(other.module.objects)
        self.module.lifetime.assume_started()
        images = self.module.images
        images.symbols = _symbols_for(original.module.images, images)
        if overlaid:
            images.bases = {code: image.base for image, code in namesakes.items()}
        else:
            images.bases = {image.code: image.base for image in theirs}
        self.twins = [Twins(image, images.load(code)) for image, code in namesakes.items()]
        self.copies = {image: images.load(image.code) for image in theirs}

    @staticmethod
    def key_of(original: Kernel, other: Kernel) -> object:
        return original.code, other.code, original.module.images.loaded, other.module.images.loaded


class _Cache(threading.local):
    """Keeps a module's last reloadings, whose cost grows with its size. Each thread has its own."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Module, dict[object, _Reloaded]] = WeakKeyDictionary()

    def reloaded(self, original: Kernel, other: Kernel, overlaid: bool) -> _Reloaded:
        kept = self._kept.setdefault(other.module, {})
        purpose = overlaid, original.module is other.module
        if purpose not in kept or kept[purpose].key != _Reloaded.key_of(original, other):
            kept[purpose] = _Reloaded(original, other, overlaid)
        return kept[purpose]


_CACHE = _Cache()


class Counterparts:
    """Loads `other` again as `second`, with its data set as the original's is now.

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
        reloaded = _CACHE.reloaded(original, other, overlaid)
        self.twins, module = reloaded.twins, reloaded.module
        ours = original.module.device  # of whose memory each launch forks a copy
        module.device.heap, module.device.allocations = ours.heap, ours.allocations
        self.second = Kernel(module, other.code, other.name)

        for copy in module.images.loaded:
            copy.reset()
        for image, copy in reloaded.copies.items():
            copy.take_changes(image)  # what only the second has is as its own module has it
        for twins in self.twins:
            self._start_alike(twins)

    def moves(self) -> list[tuple[int, int, int]]:
        """List the original's data that the second kernel has elsewhere, as (start, end, delta).

        These are device addresses, in order, and no two ranges overlap.
        """
        return sorted(
            (twins.image.base + piece.start, twins.image.base + piece.end, delta)
            for twins in self.twins
            for piece in twins.moves
            if (delta := piece.delta + twins.copy.base - twins.image.base)
        )

    def variables(self, first: Memory, second: Memory) -> Pairs:
        """Yield the variables that both kernels can write and that may differ, on each side."""
        for twins in self.twins:
            yield from _unlike(twins, twins.variables, first, second)

    def anonymous(self, first: Memory, second: Memory) -> Pairs:
        """Yield likewise the writable data that has no symbol."""
        for twins in self.twins:
            yield from _unlike(twins, twins.anonymous, first, second)

    def translated(self, data: np.ndarray, address: int = 0) -> np.ndarray:
        """Return the first side's bytes at `address`, with each pointer moved to the second's."""
        skew = min(-address % _POINTER, data.size)
        aligned = slice(skew, skew + (data.size - skew) // _POINTER * _POINTER)
        words, result = data[aligned].view(np.uint64), data
        for twins in self.twins:
            image = twins.image
            inside = (words >= image.base) & (words < image.base + image.memory.size)
            if inside.any():
                pointers, which = np.unique(words[inside], return_inverse=True)
                moved = [self._moved(twins, pointer) for pointer in pointers.tolist()]
                result = result.copy()
                result[aligned].view(np.uint64)[inside] = np.array(moved, np.uint64)[which]
        for twins in self.twins:
            for offset, pointer in twins.loaders_pointers(data, address - twins.image.base):
                result = result.copy() if result is data else result
                result[offset:][:_POINTER] = pointer
        return result

    def _moved(self, twins: Twins, pointer: int) -> int:
        address = pointer - twins.image.base
        if not self._overlaid:
            return twins.copy.base + twins.moved(address)
        if pointer in self.return_addresses:
            return self.return_addresses[pointer]
        return twins.copy.base + (twins.map.moved(address) or address)

    def _start_alike(self, twins: Twins) -> None:
        """Give the copy what has changed in the original. The rest keeps its own initial value."""
        image, copy = twins.image, twins.copy
        for stretch in twins.shared:
            start, end, delta, _ = stretch.whole
            here, there = slice(start, end), slice(start + delta, end + delta)
            for start, end, delta, _ in stretch.differing(
                (image.memory[here], image.loaded[here]), (copy.memory[there], copy.loaded[there])
            ):
                there = slice(start + delta, end + delta)
                if image.has_changed(start, end):
                    copy.memory[there] = self.translated(
                        image.memory[start:end], image.base + start
                    )
                else:
                    copy.memory[there] = copy.loaded[there]


def _symbols_for(ours: Images, theirs: Images) -> dict[str, Buffer]:
    """Give the second kernel the arrays that the original imports, so that they are compared.

    It keeps a pinned one of its own where the original's is not pinned, as a host may serve that.
    """
    symbols = dict(theirs.symbols)
    used = {name for image in ours.loaded for name in imports(image.code)} if ours.symbols else ()
    for name in sorted(ours.symbols.keys() & used):
        original, own = ours.symbols[name], symbols.get(name)
        keeps_own = own and pinned_among([original, own]) == [own]
        symbols[f"{name} of the original" if keeps_own else name] = original
    return symbols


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


def _stretches(pieces: Iterable[Piece], image: Image, copy: Image) -> list[Stretch]:
    def key(piece: Piece) -> object:
        return piece.delta, image.buffer_at(piece.start), copy.buffer_at(piece.start + piece.delta)

    return [Stretch([*group]) for _, group in itertools.groupby(pieces, key)]


def _unlike(twins: Twins, stretches: list[Stretch], first: Memory, second: Memory) -> Pairs:
    for stretch in stretches:
        low, high, delta, _ = stretch.whole
        here, there = twins.image.base, twins.copy.base + delta
        ours, theirs = first.view(here + low, high - low), second.view(there + low, high - low)
        if ours is not None and theirs is not None:
            for start, end, _, name in stretch.differing((ours, theirs)):
                part = slice(start - low, end - low)
                yield (
                    Buffer(name, here + start, ours[part]),
                    Buffer(name, there + start, theirs[part]),
                )
