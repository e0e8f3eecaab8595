"""Read a launch from a TOML file, from settings given elsewhere, or from both."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from zlib import crc32

from gcnsim.device.options import LaunchOptions
from gcnsim.errors import LaunchError
from gcnsim.files import read_versioned_toml
from gcnsim.formats.saved_launches import is_saved_launch, launch_settings
from gcnsim.formats.values import is_file, path_in, value_of
from gcnsim.suggestions import suggestion
from gcnsim.timing import Machine

LAUNCH_FILE_VERSION = 1
EXTENTS = {
    "grid": "Workgroups.",
    "block": "Work-items in a workgroup.",
    "global_size": "Work-items, in place of --grid.",
    "global_offset": "OpenCL's offset of the first work-item.",
}
NUMBERS = {
    "shared": "Bytes of dynamic LDS.",
    "stack": "Bytes of scratch a lane, for a dynamic stack.",
    "threads": "Host threads.",
    "max_instructions": "Report a hang after this many.",
    "ulp": "Move approximate results one place up (1) or down (-1).",
}
KEYS = (
    "version",
    "kernel",
    "args",
    *EXTENTS,
    *NUMBERS,
    "host_timeout",
    "symbols",
    "check",
    "ignore",
)
GIVEN_KEYS = (*KEYS, "timing", "sample")  # which a command or a job may give beside a file
_SIZES = ("grid", "global_size")  # two ways to say one thing

Fill = Callable[[dict[str, Any]], dict[str, Any]]  # replaces the placeholders in settings


@dataclass(frozen=True)
class LaunchRequest:
    """A launch as a user wrote it, with its arguments read but its kernel not yet loaded."""

    kernel: str | None
    arguments: list[Any]
    options: LaunchOptions
    inputs: list[Path]  # the files that it was read from
    symbols: dict[str, Any]  # for `load`


def _read(path: Path) -> dict[str, Any]:
    if is_saved_launch(path):
        return launch_settings(path)
    settings = read_versioned_toml(path, "launch file", LAUNCH_FILE_VERSION)
    if unknown := [key for key in settings if key not in KEYS]:
        hint = suggestion(unknown[0], KEYS) or f"the keys are {', '.join(KEYS)}"
        raise LaunchError(f"{path}: there is no key {unknown[0]}; {hint}")
    kernel, arguments = settings.get("kernel", ""), settings.get("args", [])
    if not isinstance(kernel, str) or not isinstance(arguments, list):
        raise LaunchError(f"{path}: kernel must be a string, and args a list")
    if not isinstance(settings.get("symbols", {}), dict):
        raise LaunchError(f'{path}: symbols must be a table, such as {{counts = "int32:16"}}')
    return settings


def launch_request(
    file: Path | None, machine: Path | None, given: dict[str, Any], folder: Path, fill: Fill = dict
) -> LaunchRequest:
    """Merge a launch file with the `given` settings, which override it.

    Given paths are relative to `folder`. The launch returns its findings, for the caller to report.
    """
    stored = _read(file) if file else {}
    if given.keys() & _SIZES:
        stored = {key: value for key, value in stored.items() if key not in _SIZES}
    settings = fill({"check": True, **stored, **given})
    settings.pop("symbols", None)
    sources = (stored, file.parent if file else folder), (given, folder)
    named = {k: (v, home) for each, home in sources for k, v in each.get("symbols", {}).items()}
    folder = file.parent if file and "args" not in given else folder
    written = settings.pop("args", [])
    arguments = [value_of(each, position, folder) for position, each in enumerate(written)]
    inputs = [path_in(folder, each.strip()) for each in written if is_file(each)]
    symbols = {
        name: value_of(each, crc32(name.encode(errors="replace")), home, f"the symbol {name}")
        for name, (each, home) in named.items()
    }
    inputs += [path_in(home, each.strip()) for each, home in named.values() if is_file(each)]
    inputs += filter(None, [file, machine])
    if machine:
        settings["timing"] = Machine(machine)
    return LaunchRequest(
        settings.pop("kernel", None), arguments, cast(LaunchOptions, settings), inputs, symbols
    )
