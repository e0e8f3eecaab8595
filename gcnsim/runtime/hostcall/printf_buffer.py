"""The buffer in which OpenCL's printf and HIP's buffered one leave their records."""

import re
import struct
from collections.abc import Iterable

import numpy as np

from gcnsim.runtime.hostcall.errors import BadRequest
from gcnsim.runtime.hostcall.hip_printf import HipArguments, print_with_format
from gcnsim.runtime.hostcall.opencl_printf import DWORD, UNWRITTEN, Call, OpenclArguments
from gcnsim.runtime.hostcall.output import Output
from gcnsim.runtime.memory import buffer_for

CAPACITY = 16 << 20
_HEADER = struct.Struct("<2I")  # bytes used, and bytes available
# A kernel that is told the true capacity drops records without a trace. This way it faults.
_CLAIMED_CAPACITY = 2**32 - 1
_FILLING = int.from_bytes(UNWRITTEN, "little")
_HIP_ENTRY = re.compile(rb"0:0:([0-9a-f]{1,16}),(.*)", re.DOTALL)  # a hash, and its format
_HAS_HASH, _SIZE_SHIFT, _HASH_BYTES = 2, 2, 8  # of a HIP record's first dword

_spares: list[np.ndarray] = []  # filling a new one takes milliseconds


class PrintfBuffer:
    def __init__(self) -> None:
        try:
            self._dwords = _spares.pop()
        except IndexError:
            self._dwords = np.full((_HEADER.size + CAPACITY) // DWORD, _FILLING, np.uint32)
        _HEADER.pack_into(self._dwords.data, 0, 0, _CLAIMED_CAPACITY)
        self.buffer = buffer_for("the printf buffer", self._dwords)

    @property
    def overflowed(self) -> bool:
        return bool(self._dwords[0] > CAPACITY)

    def close(self) -> bytes:
        """Gives the records. The buffer then belongs to some later launch."""
        used = self._dwords[_HEADER.size // DWORD :][: -(-int(self._dwords[0]) // DWORD)]
        records = used.tobytes()
        used[:] = _FILLING
        _spares.append(self._dwords)
        return records


class RecordPrinter:
    """`metadata` is the printf entries of all code that the kernel can reach."""

    def __init__(self, metadata: Iterable[str], output: Output) -> None:
        self._output = output
        self._by_hash: dict[int, bytes] = {}
        self._by_number: dict[int, set[Call]] = {}  # each source numbers its calls from 1
        for entry in map(str.encode, metadata):
            if match := _HIP_ENTRY.fullmatch(entry):
                self._by_hash[int(match[1], 16)] = match[2]
            elif call := Call.from_metadata(entry):
                self._by_number.setdefault(call.number, set()).add(call)

    def print_all(self, records: bytes, interrupted: bool) -> None:
        """Waves that were `interrupted` may have reserved room that they never wrote."""
        if self._by_hash and self._by_number:
            raise BadRequest("HIP's and OpenCL's printf cannot share one printf buffer")
        print_one = self._print_hip if self._by_hash else self._print_opencl
        position = 0
        while position < len(records):
            if interrupted and records.startswith(UNWRITTEN, position):
                position += DWORD
            else:
                first = int.from_bytes(records[position : position + DWORD], "little")
                position += DWORD + print_one(first, records, position + DWORD)

    def _print_hip(self, control: int, records: bytes, start: int) -> int:
        data = _body(records, start, (control >> _SIZE_SHIFT) - DWORD)
        if not control & _HAS_HASH:
            print_with_format(self._output, data)
            return len(data)
        key = int.from_bytes(data[:_HASH_BYTES], "little")
        if key not in self._by_hash:
            raise BadRequest(f"a printf record names format {key:#x}, which the metadata lacks")
        self._output.printf(self._by_hash[key], HipArguments(data[_HASH_BYTES:]))
        return len(data)

    def _print_opencl(self, number: int, records: bytes, start: int) -> int:
        calls = self._by_number.get(number, set())
        if len(calls) != 1:
            problem = "several linked sources define" if calls else "the metadata lacks"
            raise BadRequest(f"a printf record names format {number:#x}, which {problem}")
        [call] = calls
        data = _body(records, start, sum(call.sizes))
        self._output.printf(call.template, OpenclArguments(call, data))
        return len(data)


def _body(records: bytes, start: int, size: int) -> bytes:
    if size % DWORD or not 0 <= size <= len(records) - start:
        raise BadRequest(
            f"the printf buffer is corrupt: a record of {size + DWORD} bytes cannot lie at offset"
            f" {start - DWORD} of {len(records)}"
        )
    return records[start : start + size]
