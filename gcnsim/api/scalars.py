"""Converts a value to the bytes of a parameter that is passed by value.

Functions here raise `ValueError` with the rest of a sentence about the argument.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from gcnsim.api.elements import holds
from gcnsim.codeobject import Argument
from gcnsim.codeobject.parameters.types import ParameterType, parse_type
from gcnsim.device.memory.host_arrays import as_array, is_array

_FRACTION_BITS = {("bfloat", 2): 7, ("float", 2): 10, ("float", 4): 23, ("float", 8): 52}
_WIDEST_SHOWN = 1024  # bits; Python refuses to print far wider numbers


def declared_type(argument: Argument) -> ParameterType | None:
    declared = parse_type(argument.type_name)
    return declared if declared and declared.fits(argument) else None


def scalar_bytes(argument: Argument, value: Any) -> bytes:
    if is_array(value) and (array := as_array(value)).ndim == 0:
        value = array[()]
    declared = declared_type(argument)
    if isinstance(value, bytes) or (isinstance(value, np.generic) and _is_bits(value, declared)):
        data = value if isinstance(value, bytes) else value.tobytes()
        if len(data) != argument.size:
            raise ValueError(f"has {argument.size} bytes, and {described(value)} has {len(data)}")
        return data
    number = _number(value)
    if declared and (declared.is_vector or declared.kind == "opaque"):
        raise ValueError(
            f"has the type {argument.type_name}:"
            f" give a structured scalar or bytes, not {described(value)}"
        )
    wanted = declared or _type_by_value(number, argument.size)
    if number is None or wanted is None:
        raise ValueError(
            f"is {argument.size} bytes passed by value:"
            f" give a scalar of that size or bytes, not {described(value)}"
        )
    if (converted := _converted(number, wanted)) is None:
        has = f"the type {argument.type_name}" if declared else f"{argument.size} bytes"
        raise ValueError(f"has {has}, which cannot hold {described(value)}")
    return converted


def integer_bytes(value: int, size: int) -> bytes:
    if not size or (data := _converted(value, ParameterType("integer", size))) is None:
        raise ValueError(f"has {size} bytes, which cannot hold {described(value)}")
    return data


def described(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > _WIDEST_SHOWN:
        return f"a number of {value.bit_length():,} bits"
    if isinstance(value, int | float | np.number):
        return repr(value)
    return f"the given {type(value).__name__}"


def _is_bits(value: np.generic, declared: ParameterType | None) -> bool:
    """Say whether a NumPy scalar is passed as it is, and not as the number that it stands for."""
    if declared is None or declared.kind == "opaque" or isinstance(value, np.void):
        return True
    if declared.is_vector:
        return value.dtype.kind == "u" or holds(value.dtype, declared)
    is_float = declared.kind in ("float", "bfloat")
    return is_float and value.nbytes == declared.size and holds(value.dtype, declared)


def _number(value: Any) -> int | float | np.floating | None:
    if isinstance(value, np.generic) and not isinstance(value, np.floating):
        value = value.item()
    return value if isinstance(value, int | float | np.floating) else None


def _type_by_value(number: object, size: int) -> ParameterType | None:
    """Where nothing gives a parameter's type, a number keeps its own."""
    if isinstance(number, int):
        return ParameterType("integer", size) if size in (1, 2, 4, 8) else None
    return ParameterType("float", size) if ("float", size) in _FRACTION_BITS else None


def _converted(number: int | float | np.floating, wanted: ParameterType) -> bytes | None:
    """Convert as C does, or return None if more than rounding would be lost."""
    if fraction_bits := _FRACTION_BITS.get((wanted.kind, wanted.size)):
        bits = _float_bits(number, 8 * wanted.size - 1 - fraction_bits, fraction_bits)
        return None if bits is None else bits.to_bytes(wanted.size, "little")
    if not isinstance(number, int) and not number.is_integer():
        return None
    whole, half = int(number), 1 << 8 * wanted.size - 1
    low = -half if wanted.kind in ("signed", "integer") else 0
    high = {"bool": 2, "signed": half}.get(wanted.kind, 2 * half)
    return whole.to_bytes(wanted.size, "little", signed=whole < 0) if low <= whole < high else None


def _float_bits(
    number: int | float | np.floating, exponent_bits: int, fraction_bits: int
) -> int | None:
    """Round to nearest even, once: going by way of a double would round a large integer twice."""
    is_negative = number < 0 if isinstance(number, int) else math.copysign(1, number) < 0
    sign = int(is_negative) << exponent_bits + fraction_bits
    infinity = (1 << exponent_bits) - 1 << fraction_bits
    if number != number:
        return sign | infinity | 1 << fraction_bits - 1
    if number in (0, math.inf, -math.inf):
        return sign | (infinity if number else 0)
    numerator, denominator = map(abs, number.as_integer_ratio())
    least = 2 - (1 << exponent_bits - 1)
    exponent = max(numerator.bit_length() - denominator.bit_length(), least)
    shift = fraction_bits - exponent
    significand = round(Fraction(numerator << max(shift, 0), denominator << max(-shift, 0)))
    bits = (exponent - least << fraction_bits) + significand  # whose leading 1 adds to the exponent
    return sign | bits if bits < infinity else None
