"""Pack the user's values into the explicit part of the kernarg segment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcnsim.api.elements import verify_elements
from gcnsim.api.scalars import declared_type, described, integer_bytes, scalar_bytes
from gcnsim.codeobject import Argument, KernelInfo
from gcnsim.device.memory.address_space import HOST_ARRAYS, HostView
from gcnsim.device.memory.buffers import Buffer, KernelArguments
from gcnsim.device.memory.host_arrays import as_array, is_array
from gcnsim.errors import LaunchError

_CODES = {"signed": "i", "unsigned": "u", "bool": "u", "float": "f"}  # NumPy's


@dataclass(frozen=True)
class Constrained(Argument):
    """An argument of a kernel that is right for only some of its values."""

    verify: Callable[[Any, bytes], None]  # of a value and its bytes; raises as `_bytes_of` does


class Packed(NamedTuple):
    """An argument's bytes, as a program passes them. They are taken as they are."""

    data: bytes
    buffer: Buffer | None = None  # that they point into, unless it is an allocation


def pack(kernel: KernelInfo, values: Sequence[Any], lds_size: int) -> KernelArguments:
    explicit = arguments_for(kernel, values)
    if len(values) != len(explicit):
        listed = ", ".join(a.name or a.type_name or f"{a.size} bytes" for a in explicit)
        raise LaunchError(
            f"{kernel.name} takes {len(explicit)} arguments ({listed}), not {len(values)}"
        )
    end = explicit[-1].offset + explicit[-1].size if explicit else 0
    packed = KernelArguments(bytearray(max(kernel.kernarg_size, end)), lds_size)
    n, views = 0, dict[int, HostView]()
    try:
        # Arrays are placed all at once, because those that overlap keep their distance.
        for n, (argument, value) in enumerate(zip(explicit, values, strict=True)):
            if argument.kind == "global_buffer" and is_array(value):
                views[n] = _verified_view(argument, value)
        addresses = HOST_ARRAYS.place([*views.values()])
        for (n, view), address in zip(views.items(), addresses, strict=True):
            packed.buffers[n] = Buffer(_name(n, explicit[n]), address, view.array)
        for n, (argument, value) in enumerate(zip(explicit, values, strict=True)):
            data = _bytes_of(packed, argument, packed.buffers[n].pointer if n in views else value)
            if isinstance(value, Packed) and value.buffer:
                packed.buffers[n] = value.buffer
            if isinstance(argument, Constrained):
                argument.verify(value, data)
            packed.kernarg[argument.offset : argument.offset + argument.size] = data
    except ValueError as error:
        raise LaunchError(f"{_name(n, explicit[n])} of {kernel.name} {error}") from error.__cause__
    return packed


def _name(position: int, argument: Argument) -> str:
    return f"argument {position} ({argument.name})" if argument.name else f"argument {position}"


def _verified_view(argument: Argument, value: Any) -> HostView:
    view = HOST_ARRAYS.view_of(value)
    if declared := declared_type(argument):
        verify_elements(view.array, value, str(argument.type_name), declared)
    return view


def arguments_for(kernel: KernelInfo, values: Sequence[Any]) -> Sequence[Argument]:
    return _inferred(kernel, values) if kernel.arguments is None else explicit_arguments(kernel)


def as_received(argument: Argument, value: Any, kernarg: bytearray) -> Any:
    """Return what the kernel finds for a packed value: a NumPy scalar, or an array of bytes."""
    data, declared = bytes(kernarg[argument.offset :][: argument.size]), declared_type(argument)
    kind = declared.kind if declared and not declared.is_vector else "opaque"
    is_untyped = isinstance(value, Packed) and kind not in (*_CODES, "bfloat")
    if argument.kind != "by_value" or (is_untyped and argument.size in (4, 8)):
        code = "u"
    elif isinstance(value, bytes) or is_untyped or (argument.size > 8 and kind != "opaque"):
        return np.frombuffer(data, np.uint8)
    elif kind == "bfloat":
        return np.frombuffer(bytes(2) + data, np.float32)[0]
    elif kind in _CODES:
        code = _CODES[kind]
    elif isinstance(value, int) or (kind == "integer" and not isinstance(value, np.void)):
        code = "i" if value < 0 else "u"
    elif isinstance(value, float):
        code = "f"
    else:
        return np.frombuffer(data, as_array(value).dtype if is_array(value) else value.dtype)[0]
    return np.frombuffer(data, f"<{code}{argument.size}")[0]


def explicit_arguments(kernel: KernelInfo) -> Sequence[Argument]:
    return [argument for argument in kernel.arguments or () if not argument.hidden]


def _inferred(kernel: KernelInfo, values: Sequence[Any]) -> list[Argument]:
    """Lay values out as a C struct, for a kernel without metadata. Python numbers get 32 bits."""
    arguments, offset = [], 0
    for value in values:
        kind, size, alignment = "by_value", 4, 4
        if isinstance(value, Packed):
            size, alignment = len(value.data), 1
        elif value is None or is_array(value):
            kind, size, alignment = "global_buffer", 8, 8
        elif isinstance(value, np.generic):
            size, alignment = value.nbytes, value.dtype.alignment
        elif isinstance(value, bytes):
            size, alignment = len(value), 1
        offset += -offset % alignment
        arguments.append(Argument(None, None, offset, size, kind, None, None))
        offset += size
    if kernel.kernarg_size and not kernel.kernarg_size - 8 < offset <= kernel.kernarg_size:
        raise LaunchError(
            f"{kernel.name} takes {kernel.kernarg_size} bytes of arguments, not {offset}"
        )
    return arguments


def _bytes_of(packed: KernelArguments, argument: Argument, value: Any) -> bytes:
    """Return an argument's bytes, or raise `ValueError` with the rest of a sentence about it."""
    if isinstance(value, Packed):
        if len(value.data) != argument.size:
            raise ValueError(f"has {argument.size} bytes, not {len(value.data)}")
        return value.data
    if argument.kind == "by_value":
        return scalar_bytes(argument, value)
    if argument.kind == "dynamic_shared_pointer":
        if not isinstance(value, int | np.integer) or value < 0:
            raise ValueError("is a __local pointer: give its size in bytes")
        start = packed.lds_size + -packed.lds_size % (argument.pointee_align or 16)
        packed.lds_size = start + int(value)
        return integer_bytes(start, argument.size)
    if argument.kind != "global_buffer":
        raise ValueError(f"is of the kind {argument.kind}, which is not simulated")
    # No array has so small an address, so such a number is a scalar in the wrong place.
    if value is None or (isinstance(value, int | np.integer) and not 0 < value < 2**32):
        return integer_bytes(int(value or 0), argument.size)
    raise ValueError(f"is a pointer: give an array, its address or None, not {described(value)}")
