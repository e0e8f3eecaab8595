"""The simulator's end of a connection to one of the program's threads. shim.c has the other.

The program moves its own memory through the socket. So the simulator needs no right to trace it,
and no request can make the simulator reach anything but that program's memory.
"""

import contextlib
import socket
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gcnsim.errors import Error

_REQUEST, _COMMAND, _WORD = struct.Struct("<iI14Q5Q"), struct.Struct("<5Q"), struct.Struct("<Q")
_PAGE, _LONGEST_TEXT = 1 << 12, 1 << 26
_MOST_AT_ONCE = 512  # commands, which must all fit the socket while nobody reads the replies


class _Command(IntEnum):
    RETURN = 0
    KEEP = 1
    READ = 2
    WRITE = 3
    PUT = 4  # write, with no reply; if that fails, so does the call
    MERGE = 5
    CALL = 6
    MAP = 7
    UNMAP = 8
    SPAWN = 9
    PRINT = 10
    FIND = 11
    LOCATE = 12
    GETENV = 13


class Disconnected(Exception):
    """The program, or the thread at the other end, has gone."""


class Nonsense(Error):
    """The program has sent what its library never would."""


class Unmapped(Exception):
    """An address is not that of memory which the program can use so."""

    def __init__(self, address: int) -> None:
        self.address = address


class CallRequest(NamedTuple):
    """One call, as the library passes it on."""

    number: int
    registrations: int  # of kernels and variables so far, which grows as libraries are loaded
    words: tuple[int, ...]  # six registers, then the top of the stack
    frames: tuple[int, ...]  # return addresses, innermost first


class RegisteredSymbol(NamedTuple):
    """A kernel or a variable that the program has registered. The numbers are its addresses."""

    binary: int  # which no other fat binary has ever had
    image: int
    name: str


class Connection:
    """Gives commands to one thread, which carries them out while it waits for a call to return."""

    def __init__(self, channel: socket.socket) -> None:
        self._socket, self._puts = channel, bytearray()
        self._texts: dict[str, int] = {}  # that calls have returned

    def close(self) -> None:
        self._socket.close()

    def dismiss(self) -> None:
        """Let a thread that only awaits commands end."""
        with contextlib.suppress(Disconnected):
            self.reply(0)
        self.close()

    def request(self) -> CallRequest:
        number, registrations, *words = _REQUEST.unpack(self._receive(_REQUEST.size))
        return CallRequest(number, registrations, tuple(words[:14]), tuple(words[14:]))

    def reply(self, result: int | str) -> None:
        if isinstance(result, str) and result not in self._texts:
            self._texts[result] = self.keep_text(result.encode())
        word = self._texts[result] if isinstance(result, str) else result
        puts, self._puts = self._puts, bytearray()
        self._send(puts + _command(_Command.RETURN, word))

    def keep_text(self, text: bytes) -> int:
        """Return the address of a copy in the program, which ends in a zero and stays for ever."""
        return self._ask(_with_text(_Command.KEEP, text))

    def put(self, address: int, data: bytes) -> None:
        """Write a result as the call returns."""
        self._puts += _command(_Command.PUT, address, len(data), 0, 1) + data

    def read(self, address: int, size: int) -> bytes:
        return self.gather([(address, size)])[0]

    def unpack(self, address: int, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def gather(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Read several pieces of memory, each given by its address and size, in one exchange."""
        pieces, failed = [], []
        for first in range(0, len(spans), _MOST_AT_ONCE):
            some = spans[first : first + _MOST_AT_ONCE]
            self._send(b"".join(_command(_Command.READ, *span, 0, 1) for span in some))
            data, end = self._receive(sum(size + _WORD.size for _, size in some)), 0
            for address, size in some:
                start, end = end, end + size + _WORD.size
                pieces.append(bytes(data[start : start + size]))
                failed += [address] if data[start + size] else []
        if failed:
            raise Unmapped(failed[0])
        return pieces

    def read_text(self, address: int) -> bytes:
        text = bytearray()
        while len(text) <= _LONGEST_TEXT:
            at = address + len(text)
            piece, end, _ = self.read(at, _PAGE - at % _PAGE).partition(b"\0")
            text += piece
            if end:
                return bytes(text)
        raise Unmapped(address)

    def read_rows(self, address: int, pitch: int, rows: np.ndarray) -> None:
        """Fill a matrix of bytes from rows that lie `pitch` apart."""
        data = rows if rows.flags.c_contiguous else np.empty(rows.shape, np.uint8)
        self._send(_command(_Command.READ, address, *_shape(rows, pitch)))
        self._receive_into(data.reshape(-1).data)
        if self._result():
            raise Unmapped(address)
        if data is not rows:
            rows[:] = data

    def write_rows(self, address: int, pitch: int, rows: np.ndarray) -> None:
        self._send(_command(_Command.WRITE, address, *_shape(rows, pitch)))
        self._send(np.ascontiguousarray(rows).reshape(-1).data)
        if self._result():
            raise Unmapped(address)

    def merge(self, address: int, data: np.ndarray, chosen: np.ndarray) -> None:
        """Write only the chosen bytes, to memory that has just been read."""
        self._ask(_command(_Command.MERGE, address, data.size) + data.tobytes() + chosen.tobytes())

    def call(self, function: int, *arguments: int) -> None:
        self._ask(_command(_Command.CALL, function, *arguments))

    def map(self, address: int, size: int, offset: int) -> bool:
        """Map a part of the shared memory, and say whether that worked."""
        return not self._ask(_command(_Command.MAP, address, size, offset))

    def unmap(self, address: int, size: int) -> None:
        self._ask(_command(_Command.UNMAP, address, size))

    def spawn(self) -> bool:
        """Start a thread that connects and awaits commands, and say whether that worked."""
        return not self._ask(_command(_Command.SPAWN))

    def print(self, text: bytes) -> None:
        """Write through the program's own `stdout`, which it may have redirected."""
        self._ask(_with_text(_Command.PRINT, text))

    def locate(self, export: bytes) -> int:
        return self._ask(_with_text(_Command.LOCATE, export))

    def getenv(self, name: str) -> bytes | None:
        address = self._ask(_with_text(_Command.GETENV, name.encode()))
        return self.read_text(address) if address else None

    def find(self, host_address: int) -> RegisteredSymbol | None:
        self._send(_command(_Command.FIND, host_address))
        binary, image, name = struct.unpack("<3Q", self._receive(24))
        if not binary:
            return None
        return RegisteredSymbol(binary, image, self.read_text(name).decode(errors="replace"))

    def _ask(self, command: bytes) -> int:
        self._send(command)
        return self._result()

    def _result(self) -> int:
        return int.from_bytes(self._receive(_WORD.size), "little")

    def _send(self, data: bytes | bytearray | memoryview) -> None:
        try:
            self._socket.sendall(data)
        except OSError:
            raise Disconnected from None

    def _receive(self, size: int) -> bytearray:
        self._receive_into(memoryview(data := bytearray(size)))
        return data

    def _receive_into(self, view: memoryview) -> None:
        while view:
            try:
                count = self._socket.recv_into(view, 0, socket.MSG_WAITALL)
            except OSError:
                count = 0
            if not count:
                raise Disconnected
            view = view[count:]


def _command(kind: _Command, *words: int) -> bytes:
    return _COMMAND.pack(kind, *(word % 2**64 for word in words), *[0] * (4 - len(words)))


def _with_text(kind: _Command, text: bytes) -> bytes:
    return _command(kind, len(text)) + text


def _shape(rows: np.ndarray, pitch: int) -> tuple[int, int, int]:
    """Return a width, a pitch and a count. Rows with no gaps between them are moved as one."""
    count, width = rows.shape
    return (rows.size, 0, 1) if pitch == width else (width, pitch, count)
