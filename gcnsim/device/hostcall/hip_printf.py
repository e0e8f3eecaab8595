"""HIP's printf: its arguments, and the messages that carry them over several hostcalls."""

import itertools
import struct

from gcnsim.device.hostcall.output import MOST_OUTPUT, Output
from gcnsim.device.hostcall.replies import BadRequest, Reply

_WORD = 8
_PAYLOAD = struct.Struct("<7Q")
# The fields of a message's descriptor.
_BEGIN, _END, _RESERVED = 1, 2, 0b11100
_LENGTH_SHIFT, _ID_SHIFT = 5, 8
_STREAMS = 0, 1  # stdout and stderr


class HipArguments:
    """Reads HIP's arguments: a number takes a 64-bit word, and a string whole words."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def integers(self, count: int) -> list[int]:
        return list(struct.unpack("<Q", self._word(count)))

    def floats(self, count: int) -> list[float]:
        return list(struct.unpack("<d", self._word(count)))

    def string(self) -> bytes:
        if self._position >= len(self._data):
            raise BadRequest("has too few arguments")
        end = self._data.find(b"\0", self._position)
        if end < 0:
            raise BadRequest("has a string with no end")
        text, self._position = self._data[self._position : end], (end // _WORD + 1) * _WORD
        return text

    def _word(self, count: int) -> bytes:
        if count > 1:
            raise BadRequest("has a vector conversion, which only OpenCL knows")
        self._position += _WORD
        if self._position > len(self._data):
            raise BadRequest("has too few arguments")
        return self._data[self._position - _WORD : self._position]


def print_with_format(output: Output, data: bytes) -> int:
    """Print `data`, which holds a format and then its arguments."""
    if b"\0" not in data:
        raise BadRequest("a printf has a format with no end")
    arguments = HipArguments(data)
    return output.printf(arguments.string(), arguments)


class Messages:
    """The printf service. Each lane sends its own message, at most seven words at a time."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._open: dict[int, bytearray] = {}
        self._numbers = itertools.count(1)
        self._held = 0  # bytes; even an empty message counts as a payload

    def __call__(self, descriptor: int, *words: int) -> Reply:
        number, length = descriptor >> _ID_SHIFT, descriptor >> _LENGTH_SHIFT & 7
        if descriptor & _RESERVED:
            raise BadRequest(f"the printf descriptor {descriptor:#x} has reserved bits set")
        if descriptor & _BEGIN:
            number = next(self._numbers)
            self._open[number] = bytearray()
            self._held += _PAYLOAD.size
        elif number not in self._open:
            raise BadRequest(f"a printf goes on with message {number:#x}, which is not open")
        self._open[number] += _PAYLOAD.pack(*words)[: length * _WORD]
        self._held += length * _WORD
        if self._held > MOST_OUTPUT:
            raise BadRequest(f"unfinished printf messages hold more than {MOST_OUTPUT >> 20} MiB")
        if descriptor & _END:
            return self._print(self._open.pop(number)), 0
        return number << _ID_SHIFT, 0

    def _print(self, message: bytearray) -> int:
        self._held -= _PAYLOAD.size + len(message)
        stream = int.from_bytes(message[:_WORD], "little")
        if stream not in _STREAMS:
            raise BadRequest(f"a printf is for stream {stream:#x}, neither stdout nor stderr")
        data = bytes(message[_WORD:])
        if data and b"\0" not in data:  # Triton sends an assertion's text without a terminator
            data += b"\0"
        return print_with_format(self._output, data)
