"""The compiler's notes on kernels and their arguments, under the key names of v3 and later."""

import re
import reprlib
from typing import Any, TypeVar

import msgpack

from gcnsim.codeobject.elf import Elf
from gcnsim.codeobject.region import Region, align_up

_T = TypeVar("_T")
_REQUIRED: Any = object()

MESSAGEPACK_NOTE = b"AMDGPU", 32
_YAML_NOTE = b"AMD", 10

# Every other v2 key is its v3 key in CamelCase.
_V2_KEYS = {
    "SymbolName": ".symbol",
    "ReqdWorkGroupSize": ".reqd_workgroup_size",
    "WorkGroupSizeHint": ".workgroup_size_hint",
    "RuntimeHandle": ".device_enqueue_symbol",
    "MaxFlatWorkGroupSize": ".max_flat_workgroup_size",
    "NumSGPRs": ".sgpr_count",
    "NumVGPRs": ".vgpr_count",
    "NumSpilledSGPRs": ".sgpr_spill_count",
    "NumSpilledVGPRs": ".vgpr_spill_count",
    "IsDynamicCallStack": ".uses_dynamic_stack",
    "AddrSpaceQual": ".address_space",
    "AccQual": ".access",
    "ActualAccQual": ".actual_access",
}
_V2_ENUMERATIONS = (".value_kind", ".value_type", ".address_space", ".access", ".actual_access")
_V2_TEXT = (".name", ".type_name", ".symbol")


class Record:
    """A map from the metadata, whose values are checked as they are taken out."""

    def __init__(self, entries: object, file: Region) -> None:
        if not isinstance(entries, dict):
            raise file.error(f"corrupt metadata: a {type(entries).__name__} where a map belongs")
        self.entries: dict[Any, Any] = entries
        self._file = file

    def get(self, key: str, kind: type[_T], default: _T = _REQUIRED) -> _T:
        if key not in self.entries:
            if default is _REQUIRED:
                raise self._file.error(f"corrupt metadata: {key} is missing")
            return default
        return self._checked(key, self.entries[key], kind)

    def optional(self, key: str, kind: type[_T]) -> _T | None:
        return self.get(key, kind) if key in self.entries else None

    def list_of(self, key: str, kind: type[_T]) -> list[_T]:
        return [self._checked(key, item, kind) for item in self.get(key, list, [])]

    def triple(self, key: str) -> tuple[int, int, int] | None:
        """None if it is absent or all zeros."""
        match self.list_of(key, int):
            case [] | [0, 0, 0]:
                return None
            case [x, y, z]:
                return x, y, z
        raise self._file.error(f"corrupt metadata: {key} does not have three numbers")

    def records(self, key: str) -> list["Record"]:
        return [Record(item, self._file) for item in self.get(key, list, [])]

    def _checked(self, key: str, value: object, kind: type[_T]) -> _T:
        if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
            raise self._file.error(f"corrupt metadata: {key} cannot be {reprlib.repr(value)}")
        return value


def read_metadata(elf: Elf) -> Record:
    """Linking several objects leaves a note from each, so their lists are joined."""
    merged = Record({}, elf.file)
    for note in elf.notes():
        if (note.owner, note.type) == MESSAGEPACK_NOTE:
            record = _from_messagepack(note.contents)
        elif (note.owner, note.type) == _YAML_NOTE:
            record = _from_yaml(note.contents)
        else:
            continue
        for key in ("amdhsa.kernels", "amdhsa.printf"):
            if key in merged.entries:
                record.entries[key] = merged.get(key, list) + record.get(key, list, [])
        merged.entries |= record.entries
    return merged


def _from_messagepack(note: Region) -> Record:
    try:
        return Record(msgpack.unpackb(note.view, unicode_errors="replace"), note)
    except (ValueError, msgpack.UnpackException) as error:
        raise note.error(f"corrupt metadata: it is not MessagePack ({error})") from None


def _from_yaml(note: Region) -> Record:
    import yaml  # slow to import, and only v2 needs it

    # YAML's own typing would turn an argument called "no" into False, so scalars are read as text.
    try:
        document = yaml.load(bytes(note.view).rstrip(b"\0"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise note.error(f"corrupt metadata: it is not YAML ({error})") from None
    record = Record(document, note)
    metadata = {
        "amdhsa.version": _v2_value("", record.list_of("Version", str)),
        "amdhsa.kernels": [_v2_kernel(kernel, note) for kernel in record.records("Kernels")],
    }
    if formats := record.list_of("Printf", str):
        metadata["amdhsa.printf"] = formats
    return Record(metadata, note)


def _v2_kernel(kernel: Record, note: Region) -> dict[str, Any]:
    arguments = [_v2_map(argument.entries) for argument in kernel.records("Args")]
    end = 0
    for argument in arguments:
        record = Record(argument, note)
        argument.setdefault(".offset", align_up(end, record.get(".align", int, 1)))
        argument.pop(".align", None)
        end = record.get(".offset", int) + record.get(".size", int)

    groups = ("Attrs", "CodeProps", "DebugProps")
    entries = {key: value for key, value in kernel.entries.items() if key not in (*groups, "Args")}
    for group in groups:
        entries |= kernel.get(group, dict, {})
    return {**_v2_map(entries), ".symbol": kernel.get("Name", str), ".args": arguments}


def _v2_map(entries: dict[str, Any]) -> dict[str, Any]:
    renamed = {_V2_KEYS.get(key, "." + _snake_case(key)): value for key, value in entries.items()}
    return {key: _v2_value(key, value) for key, value in renamed.items()}


def _v2_value(key: str, value: object) -> object:
    if isinstance(value, list):
        return [_v2_value(key, item) for item in value if isinstance(item, str)]
    if not isinstance(value, str) or key in _V2_TEXT:
        return value
    if key in _V2_ENUMERATIONS:
        return _snake_case(value).replace("multi_grid", "multigrid")
    if re.fullmatch("[0-9]{1,20}", value):
        return int(value)
    return {"true": True, "false": False}.get(value, value)


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
