"""OpenCL's printf: formats and argument sizes from the metadata, values from a record."""

import re
import struct
from dataclasses import dataclass
from typing import Any

from gcnsim.device.hostcall.formats import Specifier, parse
from gcnsim.device.hostcall.replies import BadRequest

DWORD = 4
UNWRITTEN = bytes.fromhex("f5c1b7ff")  # fills the buffer: not text, and as a float an odd NaN

# An id, the number of arguments, the size of each, and the format.
_ENTRY = re.compile(rb"(\d{1,9}):\d+:((?:\d{1,9}:)*)(.*)", re.DOTALL)
_ESCAPE = re.compile(rb"\\([abfnrv]|72)")
_ESCAPED = dict(zip(b"a b f n r v 72".split(), b"\a \b \f \n \r \v :".split(b" "), strict=True))
_INTEGER_CODES, _FLOAT_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}, {2: "e", 4: "f", 8: "d"}


@dataclass(frozen=True)
class PrintfCall:
    """One printf in the source."""

    number: int
    sizes: tuple[int, ...]
    template: bytes

    @classmethod
    def from_metadata(cls, entry: bytes) -> "PrintfCall | None":
        if not (match := _ENTRY.fullmatch(entry)):
            return None
        template = _ESCAPE.sub(lambda escape: _ESCAPED[escape[1]], match[3])
        return cls(int(match[1]), tuple(map(int, match[2].split(b":")[:-1])), template)


class OpenclArguments:
    """Reads the arguments of one OpenCL printf from its record."""

    def __init__(self, call: PrintfCall, data: bytes) -> None:
        self._call, self._data = call, data
        self._unread: list[bytes] | None = None  # last first

    def integers(self, count: int) -> list[int]:
        return list(self._numbers(count, _INTEGER_CODES))

    def floats(self, count: int) -> list[float]:
        return list(self._numbers(count, _FLOAT_CODES))

    def string(self) -> bytes:
        return self._next().partition(b"\0")[0]

    def _numbers(self, count: int, codes: dict[int, str]) -> tuple[Any, ...]:
        data = self._next()
        size, excess = divmod(len(data), _padded(count))
        if excess or size not in codes:
            raise BadRequest(
                f"has an argument of {len(data)} bytes that does not fit its conversion"
            )
        return struct.unpack_from(f"<{count}{codes[size]}", data)

    def _next(self) -> bytes:
        if self._unread is None:
            self._unread = _split_from_end(self._call, self._data)
        if not self._unread:
            raise BadRequest("has too few arguments")
        return self._unread.pop()


def _padded(count: int) -> int:
    return 4 if count == 3 else count


def _split_from_end(call: PrintfCall, data: bytes) -> list[bytes]:
    """LLVM reserves room for a string's terminator, but leaves it out if it would begin a dword.

    What follows the string then comes a dword early, and the record's end stays unwritten. Only
    from that end can "abcd", 65 be told from "abcdA", 0.
    """
    conversions = [piece for piece in parse(call.template) if isinstance(piece, Specifier)]
    arguments = list(zip(call.sizes, conversions, strict=False))
    end = written = sum(size for size, _ in arguments)
    if any(conversion.letter == b"s" for _, conversion in arguments):
        while data.endswith(UNWRITTEN, 0, written):
            written -= DWORD
        size, last = arguments[-1]
        padding = size // 4 // DWORD * DWORD if last.count == 3 else 0
        end = min(end, written + padding)
    values = []
    for size, conversion in reversed(arguments):
        lacks_terminator = conversion.letter == b"s" and b"\0" not in data[end - DWORD : end]
        start = end - size + DWORD * lacks_terminator
        values.append(data[start:end])
        end = start
    if end:
        raise BadRequest("has arguments that were not all stored")
    return values
