"""Declares the hidden arguments that probes read, so that the runtime fills them in."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from gcnsim.analysis.errors import Refusal
from gcnsim.codeobject import KernelInfo
from gcnsim.codeobject.region import align_up

Slots = Mapping[str, tuple[int, int]]  # offset in the block, and size, by kind


def _by_axis(stem: str, offset: int, size: int) -> dict[str, tuple[int, int]]:
    return {f"hidden_{stem}_{axis}": (offset + n * size, size) for n, axis in enumerate("xyz")}


class _HiddenBlock(NamedTuple):
    size: int
    always: Slots
    on_demand: Slots


_BEFORE_V5 = _HiddenBlock(
    56,
    _by_axis("global_offset", 0, 8),
    {"hidden_printf_buffer": (24, 8), "hidden_hostcall_buffer": (24, 8)},
)
_FROM_V5 = _HiddenBlock(
    256,
    {
        **_by_axis("block_count", 0, 4),
        **_by_axis("group_size", 12, 2),
        **_by_axis("remainder", 18, 2),
        **_by_axis("global_offset", 40, 8),
        "hidden_grid_dims": (64, 2),
    },
    {"hidden_printf_buffer": (72, 8), "hidden_hostcall_buffer": (80, 8), "hidden_heap_v1": (96, 8)},
)


class HiddenArguments(NamedTuple):
    """A kernel's block of hidden arguments, once those for probes are added."""

    offset: int  # of the block, in the kernarg segment
    kernarg_size: int
    entries: list[dict[str, Any]]  # the kernel's new `.args`


def with_hidden_arguments(
    kernel: KernelInfo, version: int, services: Collection[str]
) -> HiddenArguments:
    """Extend the kernel's own block, or append one if something else is where probes look."""
    if kernel.arguments is None:
        raise Refusal("a probe needs hidden arguments, and the kernel has no metadata to hold them")
    layout = _FROM_V5 if version >= 5 else _BEFORE_V5
    slots = {**layout.always, **{k: v for k, v in layout.on_demand.items() if k in services}}
    entries = [e for e in kernel.metadata.get(".args", []) if e[".value_kind"] != "hidden_none"]
    after_all = align_up(kernel.kernarg_size, 8)
    own = next((each.offset for each in kernel.arguments if each.hidden), after_all)
    start = own - own % 8
    if any(_is_in_the_way(entry, start, slots) for entry in entries):
        start = after_all
    declared = {(entry[".value_kind"], entry[".offset"]) for entry in entries}
    entries += [
        {".offset": start + offset, ".size": size, ".value_kind": kind}
        for kind, (offset, size) in slots.items()
        if (kind, start + offset) not in declared
    ]
    entries.sort(key=lambda entry: entry[".value_kind"].startswith("hidden_") * entry[".offset"])
    return HiddenArguments(start, max(kernel.kernarg_size, start + layout.size), entries)


def _is_in_the_way(entry: Mapping[str, Any], start: int, slots: Slots) -> bool:
    offset, size = entry[".offset"] - start, entry[".size"]
    overlaps = any(at < offset + size and offset < at + length for at, length in slots.values())
    return overlaps and slots.get(entry[".value_kind"]) != (offset, size)
