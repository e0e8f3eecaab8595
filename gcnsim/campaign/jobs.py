"""A job, the keys that it may have, and how it is written in a result."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim.errors import LaunchError
from gcnsim.formats.launches import EXTENTS, NUMBERS
from gcnsim.formats.values import array_digest

Campaign = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Keys = Mapping[str, tuple[type, ...]]  # the types that each key of a job may have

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
    **dict.fromkeys(["timing", "sample"], (bool,)),
    "host_timeout": (float, int),
    "symbols": (dict,),
}


@dataclass(frozen=True)
class Job:
    """One command with its settings: the unit that a campaign runs and records."""

    settings: Mapping[str, Any]  # with the sweep's values filled in
    sweep: Mapping[str, Any]  # those values
    folder: Path  # its paths are relative to this

    @cached_property
    def heading(self) -> dict[str, Any]:
        """The part of its result that says which job it is."""
        settings, sweep = as_json(self.settings), as_json(self.sweep)
        words = [settings[key] for key in ("command", "file", "kernel") if key in settings]
        if "name" in settings:
            words = [settings["name"], *(words[2:] if "kernels" in settings else [])]
        name = " ".join([*words, *(f"{key}={value}" for key, value in sweep.items())])
        return {"name": name, "job": settings, "sweep": sweep}


def job_key(result: Mapping[str, Any]) -> str:
    """Return the key that identifies the job of a result or a heading."""
    return json.dumps([result["job"], result["sweep"]], sort_keys=True)


def as_json(value: Any) -> Any:
    """Convert a value to JSON. Two values come out equal only if they are the same to a kernel."""
    match value:
        case np.number() | np.bool():
            return f"{value.dtype}={value}"
        case np.ndarray() | np.void() if not value.dtype.hasobject:
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            digest = array_digest(np.asarray(value))
            found = {"dtype": str(value.dtype), "shape": shape, "sha256": digest}
            return found if value.flags.c_contiguous else found | {"strides": list(value.strides)}
        case float() if not math.isfinite(value):
            return str(value)
        case str() | int() | float() | None:
            return value
        case bytes():
            return f"bytes={value.hex()}"
        case list():
            return [as_json(each) for each in value]
        case Mapping():
            return {key: as_json(each) for key, each in value.items()}
    raise LaunchError(f"a job cannot hold the {type(value).__name__} {value}")
