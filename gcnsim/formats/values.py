"""Parse kernel arguments as they are written on a command line or in a launch file."""

import hashlib
import math
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from gcnsim.api.arguments import Packed
from gcnsim.errors import LaunchError

LARGEST_BUFFER = 32 << 30  # bytes
_TYPED = re.compile(r"(?P<dtype>[a-z]+\d*)(:(?P<shape>\d+(x\d+)*))?(=(?P<value>.+))?")
_DTYPE = re.compile(r"u?int(8|16|32|64)|float(16|32|64)|complex(64|128)|bool")
_RANDOM_INTEGERS = 100
_AT_ONCE = 1 << 20  # a fill is computed in 64 bits, so only this many elements at a time
FORMS = "a.npy, 5, 0.5, int64=5, float32:16x16, float32:256=random, bytes=00ff or null"


def path_in(folder: Path, text: str) -> Path:
    """Resolve a path against a folder. A launch file written on Windows may have backslashes."""
    return folder / (PureWindowsPath(text).as_posix() if "\\" in text else text)


def is_file(written: object) -> bool:
    return isinstance(written, str) and written.strip().lower().endswith(".npy")


def array_digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()


def value_of(written: object, position: int, folder: Path, name: str | None = None) -> Any:
    """Parse one argument. `position` seeds a random fill, so that it is the same in every run."""
    if isinstance(written, int | float | bytes | np.generic | np.ndarray | Packed | None):
        return written
    try:
        if not isinstance(written, str):
            raise ValueError(f"write it as one of {FORMS}")
        if is_file(written):
            return _read_array(path_in(folder, written.strip()))
        return _parse(_without_spaces(written.lower()), position)
    except (ValueError, OverflowError, FloatingPointError, OSError, MemoryError) as error:
        raise LaunchError(f"{name or f'argument {position}'} ({written}): {error}") from None


def _without_spaces(text: str) -> str:
    """Remove spaces around punctuation. Others are refused, except between `bytes=` digits."""
    if text.lstrip().startswith("bytes"):
        return re.sub(r"\s*=", "=", text.strip())
    text = re.sub(r"\s*([:=])\s*", r"\1", text.strip())
    text = re.sub(r"(?<=\d)\s*x\s*(?=\d)", "x", text) if ":" in text else text
    if re.search(r"\s", text):
        raise ValueError("it has a space where none can be; a shape is written as 16x16")
    return text


def _read_array(path: Path) -> np.ndarray:
    """Read a .npy file by mapping it, which neither unpickles nor trusts the header's size."""
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError("it is not a regular file")
    try:
        with np.errstate(over="raise"):
            stored = np.lib.format.open_memmap(path, "r")
    except OSError:
        raise
    except Exception as error:  # the header is Python, and NumPy lets the parser's errors through
        raise ValueError(f"it is damaged, pickled or no .npy file: {error}") from None
    if excess := size - stored.offset - stored.nbytes:
        raise ValueError(f"it is damaged: it has {excess:,} bytes more than its header says")
    _check_size(max(stored.nbytes, stored.size))
    return np.array(stored, stored.dtype.newbyteorder("<"), order="C")


def _check_size(size: int) -> None:
    if size > LARGEST_BUFFER:
        raise ValueError(f"a buffer has at most {LARGEST_BUFFER >> 30} GiB")


def _parse(text: str, position: int) -> Any:
    if text == "null":
        return None
    if text.startswith("bytes="):
        return bytes.fromhex(text.removeprefix("bytes="))
    typed = _TYPED.fullmatch(text)
    if not typed or not (typed["shape"] or typed["value"]):
        return _number(text)
    if not _DTYPE.fullmatch(typed["dtype"]):
        raise ValueError(f"{typed['dtype']} is not a type such as float32, int32 or uint8")
    dtype = np.dtype(typed["dtype"])
    if not typed["shape"]:
        return _scalar(dtype, typed["value"])
    return _buffer(
        dtype, tuple(map(int, typed["shape"].split("x"))), typed["value"] or "0", position
    )


def _number(text: str) -> int | float:
    if re.fullmatch(r"[-+]?(0x[0-9a-f]+|[\d_]+)", text):
        return int(text, 16 if "x" in text else 10)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text} is not a number; an argument is one of {FORMS}") from None


def _scalar(dtype: np.dtype[Any], text: str) -> Any:
    number = _number(text)
    if dtype.kind in "iub" and isinstance(number, float):
        raise ValueError(f"{dtype} cannot hold {text}")
    with np.errstate(over="raise"):
        return dtype.type(number)


def _buffer(dtype: np.dtype[Any], shape: tuple[int, ...], fill: str, seed: int) -> np.ndarray:
    _check_size(math.prod(shape) * dtype.itemsize)
    array = np.zeros(shape, dtype)  # this takes no memory until it is written
    if fill not in ("range", "random"):
        if any((value := _scalar(dtype, fill)).tobytes()):
            array.fill(value)
        return array
    chance = np.random.default_rng(seed)
    scale = {"f": 1, "c": 1, "b": 2}.get(dtype.kind, _RANDOM_INTEGERS)
    for start in range(0, array.size, _AT_ONCE):
        part = array.reshape(-1)[start : start + _AT_ONCE]
        count = part.size
        part[:] = start + np.arange(count) if fill == "range" else chance.random(count) * scale
    return array
