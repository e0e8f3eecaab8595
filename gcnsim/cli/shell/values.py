"""Format numbers, arrays and lanes as gdb does."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcnsim.debug.source.objects import INACTIVE, SourceObject
from gcnsim.debug.storage import TYPES, Value
from gcnsim.errors import Error

MOST_ELEMENTS = 1024  # `print` shows no more of an array
_MOST_IN_A_LANE = 32
_NONE = "-"  # an inactive lane's value that is not known
_NUMBERS = "signed", "unsigned", "float"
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
        known = [word if value.known >> n & 1 else _NONE for n, word in enumerate(lanes)]
        yield from _lane_lines(name, known, active)
        return
    words = form.words(np.ravel(data)[:MOST_ELEMENTS] if np.ndim(data) else data)
    if len(line := f"{name} = {_braced(words)}") <= _WIDTH or len(words) == 1:
        yield line
        return
    yield f"{name} ="
    yield from rows(words, lambda index: f"  [{index:>{len(str(len(words)))}}]")
    if np.size(data) > MOST_ELEMENTS:
        yield f"  and {np.size(data) - MOST_ELEMENTS:,} more"


def _lane_lines(name: str, lanes: list[str], active: int) -> Iterator[str]:
    if len(known := set(lanes) - {_NONE}) <= 1:
        word = known.pop() if known else "<no lane is active>"
        where = "" if word[0] == "<" else " in every " + "active " * (_NONE in lanes) + "lane"
        yield f"{name} = {word}{where}"
        return
    words = [f"{word} " if active >> n & 1 else f"({word})" for n, word in enumerate(lanes)]
    yield f"{name} ="
    yield from rows(words, lambda lane: f"  lane {lane:>2}:")


def object_lines(name: str, found: SourceObject, form: Format) -> Iterator[str]:
    """Yield the lines that show a variable, or a part of one."""
    is_flat = found.type.form == "array" and found.type.element.form in _NUMBERS
    if found.by_lane:
        lanes = [_text(found.in_lane(n), form, [_MOST_IN_A_LANE]) for n in range(len(found.cells))]
        lanes = [_NONE if word == f"<{INACTIVE}>" else word for word in lanes]
        yield from _lane_lines(name, lanes, found.memory.active)
    elif is_flat and found.type.count > _MOST_IN_A_LANE and not found.gap():
        yield from value_lines(name, found.value(), form, 0)
    else:
        yield f"{name} = {_text(found, form, [MOST_ELEMENTS])}"


def _text(found: SourceObject, form: Format, budget: list[int]) -> str:
    """Format one lane's object. `budget` holds how many more numbers may be shown."""
    kind = found.type
    if reason := found.whole_gap():
        return f"<{reason}>"
    if kind.form == "structure":
        names = dict.fromkeys(each.name for each in kind.members)
        parts = [f"{name} = {_text(found.member(name), form, budget)}" for name in names]
        return f"{{{', '.join(parts)}}}"
    if kind.form == "array":
        wanted = itertools.takewhile(lambda _: budget[0] > 0, range(kind.count))
        parts = [_text(found.element(Value(n)), form, budget) for n in wanted]
        return f"{{{', '.join(parts + ['...'] * (len(parts) < kind.count))}}}"
    budget[0] -= 1
    if kind.form == "opaque" or found.gap():
        return f"<{found.gap() or f'{kind.size} bytes of {kind.name}'}>"
    number = found.value().data
    if form.letter:
        return form.words(number)[0]
    if kind.form == "bool" and number in (0, 1):
        return "true" if number else "false"
    return hex(number) if kind.form == "pointer" else kind.enumerators.get(number) or str(number)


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
