"""Service numbers, and the Python functions that a user puts behind them."""

import reprlib
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from gcnsim.device.hostcall.replies import BadRequest, Reply
from gcnsim.engine.float_environment import current_environment, float_environment
from gcnsim.errors import Error, LaunchError

Service = Callable[..., Reply]  # takes one lane's eight words


class RocmService(IntEnum):
    """The service numbers that ROCm defines."""

    RESERVED = 0
    FUNCTION_CALL = 1
    PRINTF = 2
    DEVMEM = 3
    SANITIZER = 4


_USER_NUMBERS = range(len(RocmService), 2**32)
_WORDS = range(-(2**63), 2**64)


def describe(number: int) -> str:
    if number in _USER_NUMBERS:
        return f"service {number}"
    return f"ROCm's {RocmService(number).name.lower().replace('_', ' ')} service ({number})"


def refuse(number: int, *_: int) -> Reply:
    """Stands in for a service that is missing, and refuses every call."""
    if number in _USER_NUMBERS:
        remedy = f"which is not registered: launch with services={{{number}: function}}"
    else:
        remedy = "which is not simulated"
    raise BadRequest(f"the kernel calls {describe(number)}, {remedy}")


def user_services(functions: object) -> dict[int, Service]:
    """Checks the `services` keyword of a launch."""
    if functions is None:
        return {}
    if not isinstance(functions, Mapping):
        raise LaunchError(f"services maps numbers to functions, and cannot be {functions!r}")
    services = {}
    for key, function in functions.items():
        if not isinstance(key, int | np.integer) or not 0 <= key < _USER_NUMBERS.stop:
            raise LaunchError(f"a service number is an unsigned 32-bit integer, not {key!r}")
        number = int(key)
        if number not in _USER_NUMBERS:
            raise LaunchError(
                f"{describe(number)} cannot be replaced; yours start at {_USER_NUMBERS.start}"
            )
        if not callable(function):
            raise LaunchError(f"service {number} must be a function, not {function!r}")
        services[number] = _replying(number, function)
    return services


def _replying(number: int, function: Callable[..., Any]) -> Service:
    callers = current_environment()

    def service(*words: int) -> Reply:
        with float_environment(callers):
            result = function(*words)
        if result is None:
            return 0, 0
        values = list(result) if isinstance(result, tuple | list) else [result]
        if len(values) > 2 or not all(map(_is_word, values)):
            raise Error(
                f"service {number} must return None or up to two 64-bit integers,"
                f" not {reprlib.repr(result)}"
            )
        first, second = [*values, 0, 0][:2]
        return int(first) % 2**64, int(second) % 2**64

    return service


def _is_word(value: object) -> bool:
    return isinstance(value, int | np.integer) and int(value) in _WORDS
