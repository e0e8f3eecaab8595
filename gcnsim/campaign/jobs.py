"""A job, the keys that it may have, and how it is written in a result."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim.errors import LaunchError
from gcnsim.formats.launches import EXTENTS, NUMBERS

Keys = Mapping[str, tuple[type, ...]]

SOURCE_KEYS: Keys = {
    **dict.fromkeys(["command", "name", "file", "kernel", "kernels"], (str,)),
    **dict.fromkeys(["target", "cflags", "compiler"], (str,)),
}
LAUNCH_KEYS: Keys = {
    **dict.fromkeys(["launch", "machine"], (str,)),
    **dict.fromkeys(["args", "with", "ignore"], (list,)),
    **dict.fromkeys(EXTENTS, (int, list)),
    **dict.fromkeys(NUMBERS, (int,)),
    "check": (bool, list),
    "timing": (bool,),
}


@dataclass(frozen=True)
class Job:
    settings: Mapping[str, Any]  # with the sweep's values filled in
    sweep: Mapping[str, Any]
    folder: Path  # to which its paths are relative

    @cached_property
    def heading(self) -> dict[str, Any]:
        """The part of its result that says which job it is."""
        settings, sweep = described(self.settings), described(self.sweep)
        words = [settings[key] for key in ("command", "file", "kernel") if key in settings]
        if "name" in settings:
            words = [settings["name"], *(words[2:] if "kernels" in settings else [])]
        name = " ".join([*words, *(f"{key}={value}" for key, value in sweep.items())])
        return {"name": name, "job": settings, "sweep": sweep}


def identity(result: Mapping[str, Any]) -> str:
    """Of the job that a result, or a heading, is for."""
    return json.dumps([result["job"], result["sweep"]], sort_keys=True)


def digest(data: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data).hexdigest()


def described(value: Any) -> Any:
    """As JSON. Two values have the same description only if they are the same to a kernel."""
    match value:
        case np.number() | np.bool():
            return f"{value.dtype}={value}"
        case np.ndarray() | np.void() if not value.dtype.hasobject:
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            found = {"dtype": str(value.dtype), "shape": shape, "sha256": digest(np.asarray(value))}
            return found if value.flags.c_contiguous else found | {"strides": list(value.strides)}
        case float() if not math.isfinite(value):
            return str(value)
        case str() | int() | float() | None:
            return value
        case bytes():
            return f"bytes={value.hex()}"
        case list():
            return [described(each) for each in value]
        case Mapping():
            return {key: described(each) for key, each in value.items()}
    raise LaunchError(f"a job cannot hold the {type(value).__name__} {value}")
