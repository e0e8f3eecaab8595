"""Converts code object v2's metadata, which is YAML, to the key names of v3 and later."""

import re
from typing import Any

import yaml

from gcnsim.codeobject.record import Record
from gcnsim.codeobject.region import FileRegion, align_up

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


class _Loader(yaml.BaseLoader):
    """Reads scalars as text: YAML's own typing would turn an argument called "no" into False."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("it has an alias, by which a small note can stand for a vast one")
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        return super().construct_scalar(node).encode().decode()  # refuses half a surrogate pair


def parse_yaml(note: FileRegion) -> Record:
    """Return the note under its own key names, with every scalar as text."""
    try:
        return Record(yaml.load(bytes(note.view).rstrip(b"\0"), _Loader), note)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise note.error(f"corrupt metadata: it is not YAML as LLVM writes it ({error})") from None


def from_yaml(note: FileRegion) -> Record:
    record = parse_yaml(note)
    metadata = {
        "amdhsa.version": _v2_value("", record.list_of("Version", str)),
        "amdhsa.kernels": [_v2_kernel(kernel, note) for kernel in record.records("Kernels")],
    }
    if formats := record.list_of("Printf", str):
        metadata["amdhsa.printf"] = formats
    return Record(metadata, note)


def _v2_kernel(kernel: Record, note: FileRegion) -> dict[str, Any]:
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
