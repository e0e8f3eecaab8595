"""Copies and fills.

Most come in pairs: one that the host may wait for, in the default stream, and one that takes a
stream. So each is written as a function that makes the work, and `transfer` exports both.
"""

import inspect
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from gcnsim.programs.hip.calls.pointers import memory_types
from gcnsim.programs.hip.copies import (
    DEFAULT,
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    HOST_TO_DEVICE,
    HOST_TO_HOST,
    Box,
    Copy,
    Fill,
)
from gcnsim.programs.hip.errors import HipError, Unsupported, require
from gcnsim.programs.hip.exports import (
    DeviceNumber,
    Extent3,
    HipCall,
    Pitched,
    Pointer,
    Unsigned,
    Word,
    export,
)
from gcnsim.programs.hip.streams import HipStream

_Maker = TypeVar("_Maker", bound=Callable[..., Copy | Fill])

COPY_3D = struct.Struct("<19QI4x")  # hipMemcpy3DParms
_SIDE_2D = "2QI4x4Q"  # of hip_Memcpy2D: x, y, the type, the host's and the device's address...
_LARGEST_PITCH = 2**31 - 1


def _carry_out(call: HipCall, work: Copy | Fill, stream: HipStream | None) -> None:
    """Wait where ROCm does: for pageable memory always, and never for work within the device."""
    if stream:
        waits = isinstance(work, Copy) and work.is_pageable and not stream.capture
    else:
        stream = call.stream()
        waits = not work.is_on_device or call.runtime.major == 5
        call.runtime.refuse_capture(stream)
    (call.complete if waits else call.enqueue)(stream, work)


def transfer(*names: str) -> Callable[[_Maker], _Maker]:
    """Export what a function makes under these names, and with "Async" after each."""

    def register(make: _Maker) -> _Maker:
        def at_once(call: HipCall, *arguments: Any) -> None:
            _carry_out(call, make(call, *arguments), None)

        def in_stream(call: HipCall, *arguments: Any) -> None:
            _carry_out(call, make(call, *arguments[:-1]), arguments[-1])

        signature = inspect.signature(make)
        stream = inspect.Parameter("stream", inspect.Parameter.KEYWORD_ONLY, annotation=HipStream)
        longer = signature.replace(parameters=[*signature.parameters.values(), stream])
        for function, declared, suffix in ((at_once, signature, ""), (in_stream, longer, "Async")):
            vars(function)["__signature__"], function.__name__ = declared, names[0] + suffix
            export(*(name + suffix for name in names))(function)
        return make

    return register


@transfer("hipMemcpy")
def linear_copy(call: HipCall, target: Word, source: Word, size: Word, kind: Unsigned) -> Copy:
    return Copy(call.runtime, Box(target, size), Box(source, size), kind).validate(call.site)


@export()
def hipMemcpyWithStream(
    call: HipCall, target: Word, source: Word, size: Word, kind: Unsigned, stream: HipStream
) -> None:
    call.complete(stream, linear_copy(call, target, source, size, kind))


@transfer("hipMemcpyHtoD")
def _to_device(call: HipCall, target: Word, source: Word, size: Word) -> Copy:
    return linear_copy(call, target, source, size, HOST_TO_DEVICE)


@transfer("hipMemcpyDtoH")
def _to_host(call: HipCall, target: Word, source: Word, size: Word) -> Copy:
    return linear_copy(call, target, source, size, DEVICE_TO_HOST)


@transfer("hipMemcpyDtoD")
def _within_device(call: HipCall, target: Word, source: Word, size: Word) -> Copy:
    return linear_copy(call, target, source, size, DEVICE_TO_DEVICE)


@transfer("hipMemcpyPeer")
def _between_devices(
    call: HipCall, target: Word, to: DeviceNumber, source: Word, of: DeviceNumber, size: Word
) -> Copy:
    return _within_device(call, target, source, size)


def _in_variable(call: HipCall, symbol: int, size: int, offset: int) -> int:
    variable = call.runtime.binaries.variable(call.connection, symbol)
    if (excess := offset + size - variable.size) > 0:
        what = f"goes {excess:,} bytes past the end of a variable of {variable.size:,}"
        call.runtime.add_mistake("bad-copy", call.site, what)
        raise HipError
    return variable.address + offset


@transfer("hipMemcpyToSymbol")
def copy_to_symbol(
    call: HipCall, symbol: Word, source: Word, size: Word, offset: Word, kind: Unsigned
) -> Copy:
    require(kind not in (HOST_TO_HOST, DEVICE_TO_HOST), "InvalidMemcpyDirection")
    return linear_copy(call, _in_variable(call, symbol, size, offset), source, size, kind)


@transfer("hipMemcpyFromSymbol")
def copy_from_symbol(
    call: HipCall, target: Word, symbol: Word, size: Word, offset: Word, kind: Unsigned
) -> Copy:
    require(kind not in (HOST_TO_HOST, HOST_TO_DEVICE), "InvalidMemcpyDirection")
    return linear_copy(call, target, _in_variable(call, symbol, size, offset), size, kind)


def _box(pitched: tuple[int, ...], extent: tuple[int, ...], at: tuple[int, ...] = (0, 0, 0)) -> Box:
    """Return a part of a hipPitchedPtr's memory."""
    (address, pitch, _, rows), (width, height, depth), (x, y, z) = pitched, extent, at
    if width * height * depth:
        require(address)
        require(width <= pitch <= _LARGEST_PITCH or height * depth == 1, "InvalidPitchValue")
        require(height <= rows or depth == 1)
    return Box(address + (z * rows + y) * pitch + x, width, height, depth, pitch, rows * pitch)


@transfer("hipMemcpy2D")
def _copy_2d(
    call: HipCall,
    target: Word,
    target_pitch: Word,
    source: Word,
    source_pitch: Word,
    width: Word,
    height: Word,
    kind: Unsigned,
) -> Copy:
    require(width <= min(target_pitch, source_pitch), "InvalidPitchValue")
    sides = (target, target_pitch, 0, 0), (source, source_pitch, 0, 0)
    to, of = (_box(each, (width, height, 1)) for each in sides)
    return Copy(call.runtime, to, of, kind).validate(call.site)


@transfer("hipMemcpy3D")
def copy_3d(call: HipCall, parameters: Pointer) -> Copy:
    fields = COPY_3D.unpack(data := call.connection.read(parameters, COPY_3D.size))
    if fields[0] or fields[8]:
        raise Unsupported("copying a texture's array")
    source, target = (
        _box(fields[n + 4 : n + 8], fields[16:19], fields[n + 1 : n + 4]) for n in (0, 8)
    )
    return Copy(call.runtime, target, source, fields[19], data).validate(call.site)


def _driver_address(call: HipCall, kind: int, host: int, device: int, array: int) -> int:
    if array:
        raise Unsupported("copying a texture's array")
    return host if kind == memory_types(call.runtime.major)[0] else device or host


@transfer("hipMemcpyParam2D", "hipDrvMemcpy2DUnaligned")
def _driver_copy_2d(call: HipCall, parameters: Pointer) -> Copy:
    *sides, width, height = call.connection.unpack(parameters, f"<{_SIDE_2D * 2}2Q")
    source, target = (
        _box((_driver_address(call, *memory), pitch or width, 0, 0), (width, height, 1), (x, y, 0))
        for x, y, *memory, pitch in (sides[:7], sides[7:])
    )
    return Copy(call.runtime, target, source, DEFAULT).validate(call.site)


@transfer("hipDrvMemcpy3D")
def _driver_copy_3d(call: HipCall, parameters: Pointer) -> Copy:
    layout = "5I4x3Q2I" * 2 + "3I" if call.runtime.major == 5 else "4QI4x5Q" * 2 + "3Q"
    fields = call.connection.unpack(parameters, f"<{layout}")
    extent = fields[20:]
    source, target = (
        _box(
            (_driver_address(call, *memory), pitch or extent[0], 0, rows or extent[1]),
            extent,
            (x, y, z),
        )
        for x, y, z, _, *memory, pitch, rows in (fields[:10], fields[10:20])
    )
    return Copy(call.runtime, target, source, DEFAULT).validate(call.site)


def fill(call: HipCall, box: Box, value: int, element: int) -> Fill:
    require(not box.address % element)
    pattern = (value % 256**element).to_bytes(element, "little")
    return Fill(call.runtime, box._replace(width=box.width * element), pattern).validate(call.site)


@transfer("hipMemset", "hipMemsetD8")
def _fill_bytes(call: HipCall, target: Word, value: Unsigned, count: Word) -> Fill:
    return fill(call, Box(target, count), value, 1)


@transfer("hipMemsetD16")
def _fill_shorts(call: HipCall, target: Word, value: Unsigned, count: Word) -> Fill:
    return fill(call, Box(target, count), value, 2)


@transfer("hipMemsetD32")
def _fill_ints(call: HipCall, target: Word, value: Unsigned, count: Word) -> Fill:
    return fill(call, Box(target, count), value, 4)


def fill_rows(
    call: HipCall, target: int, pitch: int, value: int, width: int, height: int, element: int
) -> Fill:
    require(width * element <= pitch or height <= 1)
    return fill(call, Box(target, width, height, pitch=pitch), value, element)


def _export_rows(element: int, *names: str) -> None:
    @transfer(*names)
    def make(
        call: HipCall, target: Word, pitch: Word, value: Unsigned, width: Word, height: Word
    ) -> Fill:
        return fill_rows(call, target, pitch, value, width, height, element)


_export_rows(1, "hipMemset2D", "hipMemsetD2D8")
_export_rows(2, "hipMemsetD2D16")
_export_rows(4, "hipMemsetD2D32")


@transfer("hipMemset3D")
def _fill_3d(call: HipCall, target: Pitched, value: Unsigned, extent: Extent3) -> Fill:
    require(extent[0] <= target[1] <= _LARGEST_PITCH or not all(extent))
    return fill(call, _box(target, extent), value, 1)
