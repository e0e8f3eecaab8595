"""printf's format language, with OpenCL's vectors. As in ROCm, the C library writes each value."""

import ctypes
import functools
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from gcnsim.device.hostcall.replies import BadRequest

LONGEST_FIELD = 1 << 16  # the most that a width or a precision can ask for

_CONVERSION = re.compile(
    rb"""% (?P<flags>[-+\ #0']*+) (?P<width>\*|\d*+) (?:\.(?P<precision>\*|\d*+))?
         (?:v(?P<count>16|[2348]))? (?P<length>hh|hl|ll|[hljztL])? (?P<letter>.?)""",
    re.VERBOSE | re.DOTALL,
)
_LETTERS = re.compile(rb"[diouxXfFeEgGaAcspn]")
_INTEGER_BITS = {b"": 32, b"hh": 8, b"h": 16, b"hl": 32}  # any other length means 64
_LONGEST_NUMBER = 400  # before padding: %f gives 309 digits for the largest double

_snprintf = ctypes.pythonapi["PyOS_snprintf"]
_snprintf.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p


@dataclass(frozen=True)
class Specifier:
    """One conversion of a format, such as `%8.3f`."""

    flags: bytes
    width: int | None  # None for *
    precision: int | None  # None for *, and negative if there is none
    count: int  # more than 1 for a vector
    length: bytes
    letter: bytes


class PrintfArguments(Protocol):
    """A reader of a printf's arguments. `count` is 1, or the length of a vector."""

    def integers(self, count: int) -> list[int]: ...
    def floats(self, count: int) -> list[float]: ...
    def string(self) -> bytes: ...


@functools.lru_cache(maxsize=1024)
def parse(template: bytes) -> tuple[bytes | Specifier, ...]:
    pieces: list[bytes | Specifier] = []
    position = 0
    for match in _CONVERSION.finditer(template):
        pieces.append(template[position : match.start()])
        pieces.append(b"%" if match[0] == b"%%" else _conversion(match))
        position = match.end()
    return (*pieces, template[position:])


def render(template: bytes, arguments: PrintfArguments) -> Iterator[bytes]:
    try:
        for piece in parse(template):
            yield piece if isinstance(piece, bytes) else _converted(piece, arguments)
    except BadRequest as error:
        raise BadRequest(f"printf({_quoted(template)}) {error}") from None


def _quoted(text: bytes) -> str:
    shortener = reprlib.Repr()
    shortener.maxstring = 80
    return shortener.repr(text.decode(errors="replace"))


def _conversion(match: re.Match[bytes]) -> Specifier:
    length, letter, count = match["length"] or b"", match["letter"], int(match["count"] or 1)
    if not _LETTERS.fullmatch(letter) or (letter in b"cspn" and count > 1):
        raise BadRequest(f"has the invalid conversion {_quoted(match[0])}")
    if letter in b"cs" and length:
        raise BadRequest(f"has {_quoted(match[0])}, and wide characters are not supported")
    precision = -1 if match["precision"] is None else _field(match["precision"])
    flags = match["flags"].replace(b"'", b"")  # the C locale does not group digits
    return Specifier(flags, _field(match["width"]), precision, count, length, letter)


def _field(digits: bytes) -> int | None:
    # Ten digits are enough to be refused, and Python will not convert thousands.
    return None if digits == b"*" else int(digits.lstrip(b"0")[:10] or 0)


def _converted(conversion: Specifier, arguments: PrintfArguments) -> bytes:
    width, precision = (
        _wrapped(arguments.integers(1)[0], 32, signed=True) if field is None else field
        for field in (conversion.width, conversion.precision)
    )
    if max(abs(width), precision) > LONGEST_FIELD:
        raise BadRequest(f"has a width or precision above {LONGEST_FIELD:,}")
    letter, count = conversion.letter, conversion.count
    room = abs(width) + max(precision, 0) + _LONGEST_NUMBER
    values: list[object]
    if letter == b"n":  # ROCm skips it too
        arguments.integers(1)
        values = []
    elif letter == b"s":
        values = [text := arguments.string()]
        room += len(text)
    elif letter == b"c":
        values = [arguments.integers(1)[0] & 0xFF]
    elif letter == b"p":
        values = [ctypes.c_void_p(arguments.integers(1)[0])]
    elif letter in b"diouxX":
        bits, signed = _INTEGER_BITS.get(conversion.length, 64), letter in b"di"
        values = [ctypes.c_longlong(_wrapped(n, bits, signed)) for n in arguments.integers(count)]
        letter = b"ll" + letter
    else:
        values = [ctypes.c_double(number) for number in arguments.floats(count)]
    template, result = b"%" + conversion.flags + b"*.*" + letter, ctypes.create_string_buffer(room)
    sizes = (_snprintf(result, room, template, width, precision, value) for value in values)
    return b",".join(result.raw[:size] for size in sizes)


def _wrapped(value: int, bits: int, signed: bool) -> int:
    lowest = -(1 << bits - 1) if signed else 0
    return (value - lowest) % (1 << bits) + lowest
