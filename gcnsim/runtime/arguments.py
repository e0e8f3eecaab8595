"""From the user's values to the explicit part of the kernarg segment."""

import functools
import re
import struct
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gcnsim.codeobject import Argument, KernelInfo, demangle
from gcnsim.errors import LaunchError
from gcnsim.runtime.address_space import place
from gcnsim.runtime.host_arrays import as_array, as_buffer, is_array
from gcnsim.runtime.memory import Buffer
from gcnsim.runtime.names import split_signature

_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}
_FLOAT_TYPE = re.compile(r"half|_Float16|__half|float|double|fp(16|32|64)")
_BFLOAT_TYPE = re.compile(r"(__)?bf16|[\w:]*[bB][fF]loat16(_t)?")
_INTEGER_TYPE = re.compile(
    r"bool|[iu](1|8|16|32|64)|u?(char|short|int|long)|((unsigned|signed|char|short|int|long) ?)+"
)
_32_BIT_POINTER = re.compile(r"(float|int|uint|unsigned int)\d*( const)?\*")
_NUMPYS_DEFAULTS = {np.dtype(float), np.dtype(int)}


@dataclass(frozen=True)
class Constrained(Argument):
    """An argument of a kernel that is right for only some of its values."""

    verify: Callable[[Any, bytes], None]  # of a value and its bytes; raises as `_bytes_of` does


@dataclass
class Arguments:
    kernarg: bytearray
    lds_size: int  # static, then dynamic, then what `__local` arguments add
    buffers: list[Buffer] = field(default_factory=list)


def pack(kernel: KernelInfo, values: Sequence[Any], lds_size: int) -> Arguments:
    explicit = arguments_for(kernel, values)
    if len(values) != len(explicit):
        listed = ", ".join(a.name or a.type_name or f"{a.size} bytes" for a in explicit)
        raise LaunchError(
            f"{kernel.name} takes {len(explicit)} arguments ({listed}), not {len(values)}"
        )
    end = explicit[-1].offset + explicit[-1].size if explicit else 0
    packed = Arguments(bytearray(max(kernel.kernarg_size, end)), lds_size)
    for index, (argument, value) in enumerate(zip(explicit, values, strict=True)):
        name = f"argument {index} ({argument.name})" if argument.name else f"argument {index}"
        try:
            data = _bytes_of(packed, argument, name, value)
            if isinstance(argument, Constrained):
                argument.verify(value, data)
        except ValueError as error:
            raise LaunchError(f"{name} of {kernel.name} {error}") from error.__cause__
        packed.kernarg[argument.offset : argument.offset + argument.size] = data
    return packed


def arguments_for(kernel: KernelInfo, values: Sequence[Any]) -> Sequence[Argument]:
    return _inferred(kernel, values) if kernel.arguments is None else explicit_arguments(kernel)


def as_received(argument: Argument, value: Any, kernarg: bytearray) -> Any:
    """What the kernel finds for a value that was packed: a NumPy scalar, or an array of bytes."""
    data, declared = bytes(kernarg[argument.offset :][: argument.size]), argument.type_name or ""
    if argument.kind != "by_value":
        kind = "u"
    elif isinstance(value, bytes):
        return np.frombuffer(data, np.uint8)
    elif not isinstance(value, int | float):
        return np.frombuffer(data, as_array(value).dtype if is_array(value) else value.dtype)[0]
    elif isinstance(value, float) or _FLOAT_TYPE.fullmatch(declared):
        kind = "f"
    elif _INTEGER_TYPE.fullmatch(declared):
        kind = "u" if declared.startswith("u") else "i"
    else:
        kind = "i" if value < 0 else "u"
    return np.frombuffer(data, f"<{kind}{argument.size}")[0]


def explicit_arguments(kernel: KernelInfo) -> Sequence[Argument]:
    return _typed(kernel.name, kernel.arguments or ())


@functools.lru_cache(1 << 10)
def _typed(symbol: str, arguments: tuple[Argument, ...]) -> Sequence[Argument]:
    """The explicit ones. HIP's metadata gives no types, but a mangled name does."""
    explicit = tuple(argument for argument in arguments if not argument.hidden)
    types = split_signature(demangle(symbol))[1]
    if len(types) != len(explicit):
        return explicit
    return tuple(
        replace(a, type_name=a.type_name or name) for a, name in zip(explicit, types, strict=True)
    )


def _inferred(kernel: KernelInfo, values: Sequence[Any]) -> list[Argument]:
    """Without metadata, values are laid out as a C struct, and Python numbers have 32 bits."""
    arguments, offset = [], 0
    for value in values:
        kind, size, alignment = "by_value", 4, 4
        if value is None or is_array(value):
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


def _bytes_of(packed: Arguments, argument: Argument, name: str, value: Any) -> bytes:
    """Raises `ValueError` with the rest of a sentence about the argument."""
    if argument.kind == "by_value":
        return _by_value(argument, value)
    if argument.kind == "dynamic_shared_pointer":
        if not isinstance(value, int | np.integer) or value < 0:
            raise ValueError("is a __local pointer: give its size in bytes")
        start = packed.lds_size + -packed.lds_size % (argument.pointee_align or 16)
        packed.lds_size = start + int(value)
        return _integer(start, argument.size)
    if argument.kind != "global_buffer":
        raise ValueError(f"is of the kind {argument.kind}, which is not simulated")
    if is_array(value):
        array = as_buffer(value)
        if array.dtype in _NUMPYS_DEFAULTS and _32_BIT_POINTER.fullmatch(argument.type_name or ""):
            warnings.warn(
                f"{name} is a {argument.type_name}, and its array is {array.dtype}", stacklevel=5
            )
        packed.buffers.append(Buffer(name, place(array, given=value), array))
        return _integer(packed.buffers[-1].address, argument.size)
    # No array has so small an address, so such a number is a scalar in the wrong place.
    if value is None or (isinstance(value, int | np.integer) and not 0 < value < 2**32):
        return _integer(int(value or 0), argument.size)
    raise ValueError(f"is a pointer: give an array, its address or None, not {_described(value)}")


def _by_value(argument: Argument, value: Any) -> bytes:
    declared = argument.type_name or ""
    if is_array(value) and (array := as_array(value)).ndim == 0:
        value = array[()]
    is_float = isinstance(value, float | np.floating)
    wants_float = bool(_FLOAT_TYPE.fullmatch(declared))
    if (is_float and _INTEGER_TYPE.fullmatch(declared)) or (
        wants_float and isinstance(value, np.integer)
    ):
        raise ValueError(f"has the type {declared}, and cannot take {_described(value)}")
    if (is_float or isinstance(value, int)) and _BFLOAT_TYPE.fullmatch(declared):
        raise ValueError(f"has the type {declared}, which NumPy lacks: give its bits, as a uint16")
    if isinstance(value, np.generic | bytes):
        data = value.tobytes() if isinstance(value, np.generic) else value
        if len(data) != argument.size:
            raise ValueError(f"has {argument.size} bytes, and {_described(value)} has {len(data)}")
        return data
    if isinstance(value, int | float) and argument.size in (1, 2, 4, 8):
        if not is_float and not wants_float:
            return _integer(int(value), argument.size)
        if argument.size in _FLOAT_CODES:
            try:
                return struct.pack(_FLOAT_CODES[argument.size], float(value))
            except OverflowError:
                raise ValueError(f"has {argument.size} bytes, which cannot hold {value}") from None
    raise ValueError(
        f"is {argument.size} bytes passed by value:"
        f" give a scalar of that size or bytes, not {_described(value)}"
    )


def _integer(value: int, size: int) -> bytes:
    if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raise ValueError(f"has {size} bytes, which cannot hold {value}")
    return value.to_bytes(size, "little", signed=value < 0)


def _described(value: Any) -> str:
    return (
        repr(value)
        if isinstance(value, int | float | np.number)
        else f"the given {type(value).__name__}"
    )
