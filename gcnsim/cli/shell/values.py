"""Format numbers, arrays and lanes as gdb does."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcnsim.debug.expressions import Value
from gcnsim.debug.storage import TYPES
from gcnsim.errors import Error

MOST_ELEMENTS = 1024  # `print` shows no more of an array
_WIDTH = 100
_UNITS = {"b": 8, "h": 16, "w": 32, "g": 64}
_KINDS = {"d": "i", "f": "f"}  # the other letters show unsigned bits
_TYPES = "|".join(TYPES)
_FORMAT = re.compile(rf"/(?P<count>\d{{0,7}})(?P<words>(?:{_TYPES}|[xtdufibhwg])*)(?:\s+|$)")


@dataclass(frozen=True)
class Format:
    """A gdb format, as in `x/8xg`: a count, and any of a letter, a unit and a type."""

    count: int | None = None
    letter: str = ""
    kind: str | None = None

    @classmethod
    def split(cls, text: str) -> tuple["Format", str]:
        """Parse a leading format, and return it with the rest of the text."""
        if not text.startswith("/"):
            return cls(), text
        if not (match := _FORMAT.match(text)):
            raise Error(
                f"{text.split()[0]} is no format; there are the letters x t d u f i,"
                f" the units b h w g, and the types {' '.join(TYPES)}"
            )
        words = re.findall(f"{_TYPES}|.", match["words"])
        letter = next((word for word in words if word not in (*TYPES, *_UNITS)), "")
        bits = next((_UNITS[word] for word in words if word in _UNITS), None)
        kind = next((word for word in words if word in TYPES), None)
        kind = kind or (f"{_KINDS.get(letter, 'u')}{bits}" if bits else None)
        count = int(match["count"]) if match["count"] else None
        return cls(count, letter, kind), text[match.end() :]

    def words(self, data: Any) -> list[str]:
        """Format each element. A letter reinterprets its bits, and does not convert it."""
        if not isinstance(data, np.ndarray | np.generic) or data.dtype.kind in "bO":
            return [self._exact(number) for number in np.ravel(np.asarray(data, object))]
        array, size = np.ravel(data), data.dtype.itemsize
        if array.dtype.kind not in "iuf":  # complex numbers, structures
            return [str(element) for element in array]
        letter = self.letter or ("x" if array.dtype == np.uint64 else "")  # masks and pointers
        if letter == "f" and size == 1:
            raise Error("a byte is no floating-point number")
        array = array.view(f"{_KINDS.get(letter, 'u')}{size}") if letter else array
        show: Callable[[Any], str] = {
            "x": f"{{:#0{2 + 2 * size}x}}".format,
            "t": f"{{:0{8 * size}b}}".format,
        }.get(letter, str)
        return [show(element) for element in array]

    def _exact(self, number: Any) -> str:
        """Format a result of arithmetic, which has no width."""
        if isinstance(number, float) or self.letter == "f":
            return str(float(number))
        return format(int(number), {"x": "#x", "t": "b"}.get(self.letter, "d"))


def value_lines(name: str, value: Value, form: Format, active: int) -> Iterator[str]:
    """Yield the lines that show a value. Lanes that are not `active` are in parentheses."""
    data = value.data
    if value.by_lane:
        lanes = [_braced(form.words(lane)) for lane in data]
        if len(set(lanes)) == 1:
            yield f"{name} = {lanes[0]} in every lane"
            return
        words = [f"{word} " if active >> n & 1 else f"({word})" for n, word in enumerate(lanes)]
        yield f"{name} ="
        yield from rows(words, lambda lane: f"  lane {lane:>2}:")
        return
    words = form.words(np.ravel(data)[:MOST_ELEMENTS] if np.ndim(data) else data)
    if len(line := f"{name} = {_braced(words)}") <= _WIDTH or len(words) == 1:
        yield line
        return
    yield f"{name} ="
    yield from rows(words, lambda index: f"  [{index:>{len(str(len(words)))}}]")
    if np.size(data) > MOST_ELEMENTS:
        yield f"  and {np.size(data) - MOST_ELEMENTS:,} more"


def rows(words: list[str], label: Callable[[int], str]) -> Iterator[str]:
    """Lay words out in rows of a power of two. `label` is given a row's first index."""
    width = max(map(len, words))
    fitting = max((_WIDTH - len(label(len(words) - 1))) // (width + 1), 1)
    columns = min(1 << fitting.bit_length() - 1, 16)
    for first in range(0, len(words), columns):
        cells = (word.rjust(width) for word in words[first : first + columns])
        yield " ".join([label(first), *cells]).rstrip()


def _braced(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{{{', '.join(words)}}}"
