"""Reads a machine file, and knows which parameters there are and which values make sense."""

import functools
import numbers
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gcnsim.errors import LaunchError
from gcnsim.files import read_toml
from gcnsim.isa.processors import DEFAULT_PROCESSOR, PROCESSORS, Processor
from gcnsim.suggestions import suggestion

VERSION = 1
BUILT_IN = {
    name: Path(__file__).with_name(f"{name}.toml")
    for name in ("mi100", "mi210", "mi250x", "mi300a", "mi300x", "mi350x")
}

# The model is built around these, so no file can change them.
TURN = 4  # cycles from one chance that a SIMD has to issue to the next
LINE = 64  # bytes, in the scalar and instruction caches; no other line is shorter
MOST_LDS_BANKS = 64
DEEPEST_QUEUE = 256


class Range(NamedTuple):
    """The values that a parameter may take."""

    least: float
    most: float
    step: int | None = 1  # None allows fractions


_DELAY, _QUEUE, _WAYS = Range(0, 100_000), Range(1, DEEPEST_QUEUE), Range(1, 256)
_TURNS, _SHARE = Range(TURN, 1024, TURN), Range(0.01, 1, None)
_SMALL_CACHE = Range(LINE, 1 << 20, LINE)
_LINES, _RATE = Range(LINE, 2 * LINE, LINE), Range(10, 10**6, None)
RANGES = {
    "chip.megahertz": Range(10, 10_000, None),
    "chip.compute_units": Range(1, 1024),
    "chip.dies": Range(1, 16),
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
    "mfma.sustained_megahertz": Range(0, 10_000, None),
    "lds.banks": Range(32, MOST_LDS_BANKS, 32),
    "lds.latency": _DELAY,
    "lds.port": Range(1, 1000),
    "lds.queue": _QUEUE,
    "instruction_cache.size": _SMALL_CACHE,
    "instruction_cache.ways": _WAYS,
    "scalar_cache.size": _SMALL_CACHE,
    "scalar_cache.ways": _WAYS,
    "scalar_cache.latency": _DELAY,
    "l1.size": _SMALL_CACHE,
    "l1.line": _LINES,
    "l1.data_banks": Range(0, 4, 4),
    "l1.ways": _WAYS,
    "l1.latency": _DELAY,
    "l1.queue": _QUEUE,
    "l1.requests": _QUEUE,
    "tlb.page": Range(1 << 12, 1 << 30, 1 << 12),
    "tlb.entries": _WAYS,
    "tlb.miss": _DELAY,
    "tlb.walk": _DELAY,
    "l2.size": Range(LINE, 1 << 29, LINE),
    "l2.line": _LINES,
    "l2.random_sets": Range(0, 1),
    "l2.ways": _WAYS,
    "l2.slices": Range(1, 256),
    "l2.interleave": Range(LINE, 1 << 16, LINE),
    "l2.latency": _DELAY,
    "l2.write_latency": _DELAY,
    "l2.interval": Range(0.01, 100, None),
    "l2.atomic": Range(0.01, 100, None),
    "l3.size": Range(0, 1 << 30, LINE),
    "l3.ways": _WAYS,
    "l3.latency": _DELAY,
    "l3.gigabytes_a_second": _RATE,
    "hbm.gigabytes_a_second": _RATE,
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
_MULTIPLES = [
    ("chip.compute_units", "chip.dies"),
    ("chip.shader_engines", "chip.dies"),
    ("l2.line", "l1.line"),
    ("l2.interleave", "l2.line"),
    ("hbm.row", "l2.line"),
]
_NOTES = ("value", "basis", "source")


class MachineFile(NamedTuple):
    """What a machine file says."""

    name: str
    processor: Processor
    parameters: dict[str, float]


def machine_file(name: str | os.PathLike[str]) -> Path:
    """Return the file of a built-in machine such as "mi300x", or else the path as it is."""
    path = Path(name)
    return path if path.is_file() else BUILT_IN.get(str(path).lower(), path)


def read_machine(file: Path, changes: Mapping[str, float]) -> MachineFile:
    """Read a machine, and take what it leaves out from its processor's default machine."""
    if not isinstance(changes, Mapping):
        raise LaunchError(f'changes must be like {{"l2.size": 4194304}}, not {changes!r}')
    name, processor, given = _read_built_in(file) if file in BUILT_IN.values() else _read(file)
    changed = {key: _checked("changes", key, value) for key, value in changes.items()}
    defaults = _read_built_in(BUILT_IN[str(processor.default_machine)]).parameters
    _check_together(parameters := defaults | given | changed)
    return MachineFile(f"{name}, changed" if changed else name, processor, parameters)


def _read(file: Path) -> MachineFile:
    if not file.suffix and not file.exists():
        raise LaunchError(f"{file} is neither a file nor one of the machines {', '.join(BUILT_IN)}")
    settings = read_toml(file, "machine file")
    version, name = settings.pop("version", None), settings.pop("name", file.stem)
    if version is None:
        raise LaunchError(f"{file} is no machine file: it must begin with version = {VERSION}")
    if version != VERSION or type(version) is not int:
        raise LaunchError(f"{file} has version {version!r}, and this release reads {VERSION}")
    if not isinstance(name, str):
        raise LaunchError(f"{file}: name must be a string, not {name!r}")
    timed = [each.name for each in PROCESSORS.values() if each.default_machine]
    if (processor := settings.pop("processor", DEFAULT_PROCESSOR.name)) not in timed:
        raise LaunchError(f"{file}: processor must be one of {', '.join(timed)}, not {processor!r}")
    written: dict[str, Any] = {}
    for section, entries in settings.items():
        is_table = isinstance(entries, dict) and section not in RANGES
        written |= (
            {f"{section}.{k}": v for k, v in entries.items()} if is_table else {section: entries}
        )
    given = {key: _checked(str(file), key, entry) for key, entry in written.items()}
    return MachineFile(name, PROCESSORS[processor], given)


_read_built_in = functools.cache(_read)


def _checked(origin: str, key: str, entry: Any) -> float:
    """Return a parameter's valid value. `entry` is a number, or a table with a `value`."""
    if key not in RANGES:
        hint = suggestion(str(key), RANGES) or f"see {BUILT_IN['mi100']}"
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
    line, channels = given["l2.line"], given["chip.dies"] * given["l2.slices"]
    ways = {"instruction_cache": LINE, "scalar_cache": LINE, "l1": given["l1.line"]}
    ways |= {"l2": line * given["l2.slices"], "l3": line * channels}
    for cache, way in ways.items():
        if given[f"{cache}.size"] % (unit := way * given[f"{cache}.ways"]):
            raise LaunchError(f"{cache}.size must be a multiple of {unit:,}, to hold whole sets")
    for name, unit_name in _MULTIPLES:
        if given[name] % given[unit_name]:
            raise LaunchError(f"{name} must be a multiple of {unit_name}, {given[unit_name]:,}")
    if given["hbm.refresh"] >= given["hbm.refresh_interval"]:
        raise LaunchError("hbm.refresh must be shorter than hbm.refresh_interval")
