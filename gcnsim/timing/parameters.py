"""Reads a machine file, and knows which parameters there are and which values make sense."""

import functools
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gcnsim.errors import LaunchError
from gcnsim.files import read_toml
from gcnsim.isa.processors import DEFAULT_PROCESSOR
from gcnsim.suggestions import suggestion

VERSION = 1
DEFAULT_FILE = Path(__file__).with_name(f"{DEFAULT_PROCESSOR.default_machine}.toml")

# The model is built around these, so no file can change them.
TURN = 4  # cycles from one chance that a SIMD has to issue to the next
LINE = 64  # bytes, in every cache
LDS_BANKS = 32
DEEPEST_QUEUE = 256


class Range(NamedTuple):
    """The values that a parameter may take."""

    least: float
    most: float
    step: int | None = 1  # None allows fractions


_DELAY, _QUEUE, _WAYS = Range(0, 100_000), Range(1, DEEPEST_QUEUE), Range(1, 256)
_TURNS, _SHARE = Range(TURN, 1024, TURN), Range(0.01, 1, None)
_SMALL_CACHE = Range(LINE, 1 << 20, LINE)
RANGES = {
    "chip.megahertz": Range(10, 10_000, None),
    "chip.compute_units": Range(1, 1024),
    "chip.shader_engines": Range(1, 64),
    "chip.scalar_caches": Range(1, 1024),
    "dispatch.launch": Range(0, 10**7),
    "dispatch.latency": _DELAY,
    "dispatch.wave": Range(1, 1000),
    "dispatch.id_register": Range(0, 1000),
    "issue.taken_branch": _TURNS,
    "issue.vector_to_scalar": _TURNS,
    "issue.barrier": _DELAY,
    "valu.double": _TURNS,
    "valu.multiply": _TURNS,
    "valu.wide_multiply": _TURNS,
    "valu.transcendental": _TURNS,
    "valu.double_transcendental": _TURNS,
    "mfma.pass": _TURNS,
    "mfma.issue": _TURNS,
    "lds.latency": _DELAY,
    "lds.port": Range(1, 1000),
    "lds.queue": _QUEUE,
    "instruction_cache.size": _SMALL_CACHE,
    "instruction_cache.ways": _WAYS,
    "scalar_cache.size": _SMALL_CACHE,
    "scalar_cache.ways": _WAYS,
    "scalar_cache.latency": _DELAY,
    "l1.size": _SMALL_CACHE,
    "l1.ways": _WAYS,
    "l1.latency": _DELAY,
    "l1.queue": _QUEUE,
    "l1.requests": _QUEUE,
    "tlb.page": Range(1 << 12, 1 << 30, 1 << 12),
    "tlb.entries": _WAYS,
    "tlb.miss": _DELAY,
    "tlb.walk": _DELAY,
    "l2.size": Range(LINE, 1 << 29, LINE),
    "l2.ways": _WAYS,
    "l2.slices": Range(1, 256),
    "l2.interleave": Range(LINE, 1 << 16, LINE),
    "l2.latency": _DELAY,
    "l2.write_latency": _DELAY,
    "l2.interval": Range(0.01, 100, None),
    "l2.atomic": Range(0.01, 100, None),
    "hbm.gigabytes_a_second": Range(10, 10**6, None),
    "hbm.latency": _DELAY,
    "hbm.read_efficiency": _SHARE,
    "hbm.write_efficiency": _SHARE,
    "hbm.mixed_efficiency": _SHARE,
    "hbm.write_buffer": _DELAY,
    "hbm.banks": Range(1, 1024),
    "hbm.row": Range(LINE, 1 << 20, LINE),
    "hbm.activation": Range(0, 1000, None),
    "hbm.refresh": _DELAY,
    "hbm.refresh_interval": Range(1, 10**7),
    "hostcall.latency": Range(0, 10**10),
    "hostcall.interval": Range(0, 10**10),
}
_NOTES = ("value", "basis", "source")


def read_parameters(file: Path, changes: Mapping[str, float]) -> tuple[str, dict[str, float]]:
    """Return the machine's name, and the value of every parameter."""
    if not isinstance(changes, Mapping):
        raise LaunchError(f'changes must be like {{"l2.size": 4194304}}, not {changes!r}')
    name, given = _defaults() if file == DEFAULT_FILE else _read(file)
    changed = {key: _checked("changes", key, value) for key, value in changes.items()}
    parameters = _defaults()[1] | given | changed
    _check_together(parameters)
    return f"{name}, changed" if changed else name, parameters


@functools.cache
def _defaults() -> tuple[str, dict[str, float]]:
    return _read(DEFAULT_FILE)


def _read(file: Path) -> tuple[str, dict[str, float]]:
    settings = read_toml(file, "machine file")
    version, name = settings.pop("version", None), settings.pop("name", file.stem)
    if version is None:
        raise LaunchError(f"{file} is no machine file: it must begin with version = {VERSION}")
    if version != VERSION or type(version) is not int:
        raise LaunchError(f"{file} has version {version!r}, and this release reads {VERSION}")
    if not isinstance(name, str):
        raise LaunchError(f"{file}: name must be a string, not {name!r}")
    written: dict[str, Any] = {}
    for section, entries in settings.items():
        is_table = isinstance(entries, dict) and section not in RANGES
        written |= (
            {f"{section}.{k}": v for k, v in entries.items()} if is_table else {section: entries}
        )
    return name, {key: _checked(str(file), key, entry) for key, entry in written.items()}


def _checked(origin: str, key: str, entry: Any) -> float:
    """Return a parameter's valid value. `entry` is a number, or a table with a `value`."""
    if key not in RANGES:
        hint = suggestion(str(key), RANGES) or f"see {DEFAULT_FILE}"
        raise LaunchError(f"{origin}: there is no parameter {key}; {hint}")
    if isinstance(entry, dict):
        if "value" not in entry or entry.keys() - _NOTES:
            raise LaunchError(f"{origin}: {key} takes a value, and perhaps a basis and a source")
        entry = entry["value"]
    least, most, step = RANGES[key]
    is_number = isinstance(entry, numbers.Real) and not isinstance(entry, bool)
    if not is_number or not least <= entry <= most or (step and entry % step):
        kind = {None: "a number", 1: "a whole number"}.get(step, f"a multiple of {step}")
        raise LaunchError(
            f"{origin}: {key} must be {kind} from {least:,} to {most:,}, not {entry!r}"
        )
    return int(entry) if step else float(entry)


def _check_together(given: Mapping[str, float]) -> None:
    for cache in ("instruction_cache", "scalar_cache", "l1", "l2"):
        unit = LINE * given[f"{cache}.ways"] * given.get(f"{cache}.slices", 1)
        if given[f"{cache}.size"] % unit:
            raise LaunchError(f"{cache}.size must be a multiple of {unit:,}, to hold whole sets")
    if given["hbm.refresh"] >= given["hbm.refresh_interval"]:
        raise LaunchError("hbm.refresh must be shorter than hbm.refresh_interval")
