"""The buffer in which OpenCL's printf and HIP's buffered one leave their records."""

import contextlib
import re
import struct
from collections.abc import Iterable

import numpy as np

from gcnsim.device.hostcall.hip_printf import HipArguments, print_with_format
from gcnsim.device.hostcall.opencl_printf import DWORD, UNWRITTEN, OpenclArguments, PrintfCall
from gcnsim.device.hostcall.output import Output
from gcnsim.device.hostcall.replies import BadRequest
from gcnsim.device.memory.buffers import RuntimeAddresses

CAPACITY = 16 << 20
_HEADER = struct.Struct("<2I")  # bytes used, and bytes available
# A kernel that is told the true capacity drops records without a trace. This way it faults.
_CLAIMED_CAPACITY = 2**32 - 1
_FILLING = int.from_bytes(UNWRITTEN, "little")
_HIP_ENTRY = re.compile(rb"0:0:([0-9a-f]{1,16}),(.*)", re.DOTALL)  # a hash, and its format
_HAS_HASH, _SIZE_SHIFT, _HASH_BYTES = 2, 2, 8  # of a HIP record's first dword

_spares: list[np.ndarray] = []  # filling a new one takes milliseconds


class PrintfBuffer:
    """One launch's printf buffer."""

    def __init__(self, addresses: RuntimeAddresses) -> None:
        try:
            self._dwords = _spares.pop()
        except IndexError:
            self._dwords = np.full((_HEADER.size + CAPACITY) // DWORD, _FILLING, np.uint32)
        _HEADER.pack_into(self._dwords.data, 0, 0, _CLAIMED_CAPACITY)
        self.buffer = addresses.buffer("the printf buffer", self._dwords)

    @property
    def overflowed(self) -> bool:
        return bool(self._dwords[0] > CAPACITY)

    def close(self) -> bytes:
        """Return the records. The buffer then belongs to some later launch."""
        used = self._dwords[_HEADER.size // DWORD :][: -(-int(self._dwords[0]) // DWORD)]
        records = used.tobytes()
        used[:] = _FILLING
        _spares.append(self._dwords)
        return records


class RecordPrinter:
    """Prints a buffer's records. `metadata` is the printf entries of all reachable code."""

    def __init__(self, metadata: Iterable[str], output: Output) -> None:
        self._output = output
        self._by_hash: dict[int, bytes] = {}
        self._by_number: dict[int, set[PrintfCall]] = {}  # each source numbers its calls from 1
        for entry in map(str.encode, metadata):
            if match := _HIP_ENTRY.fullmatch(entry):
                self._by_hash[int(match[1], 16)] = match[2]
            elif call := PrintfCall.from_metadata(entry):
                self._by_number.setdefault(call.number, set()).add(call)

    def print_all(self, records: bytes, interrupted: bool) -> None:
        """Print each record. Waves that were `interrupted` may have left some half written."""
        if self._by_hash and self._by_number:
            raise BadRequest("HIP's and OpenCL's printf cannot share one printf buffer")
        end = 0
        while end < len(records):
            start = end = end + DWORD
            if interrupted and records.startswith(UNWRITTEN, start - DWORD):
                continue
            first = int.from_bytes(records[start - DWORD : start], "little")
            end += self._size_after(first)
            if end % DWORD or not start <= end <= len(records):
                raise BadRequest(
                    f"the printf buffer is corrupt: a record of {end - start + DWORD} bytes"
                    f" cannot lie at offset {start - DWORD} of {len(records)}"
                )
            if interrupted and UNWRITTEN in records[start:end]:
                self._print_if_whole(first, records[start:end])
            else:
                self._print(first, records[start:end])

    def _size_after(self, first: int) -> int:
        if self._by_hash:
            return (first >> _SIZE_SHIFT) - DWORD
        return sum(self._call(first).sizes)

    def _print_if_whole(self, first: int, data: bytes) -> None:
        """Padding stays unwritten too, but in HIP's records there is never a whole word of it."""
        if not self._by_hash or 2 * UNWRITTEN not in data:
            with contextlib.suppress(BadRequest):
                self._print(first, data)

    def _print(self, first: int, data: bytes) -> None:
        if not self._by_hash:
            call = self._call(first)
            self._output.printf(call.template, OpenclArguments(call, data))
        elif first & _HAS_HASH:
            key = int.from_bytes(data[:_HASH_BYTES], "little")
            if key not in self._by_hash:
                raise BadRequest(f"a printf record names format {key:#x}, which the metadata lacks")
            self._output.printf(self._by_hash[key], HipArguments(data[_HASH_BYTES:]))
        else:
            print_with_format(self._output, data)

    def _call(self, number: int) -> PrintfCall:
        calls = self._by_number.get(number, set())
        if len(calls) != 1:
            problem = "several linked sources define" if calls else "the metadata lacks"
            raise BadRequest(f"a printf record names format {number:#x}, which {problem}")
        [call] = calls
        return call
