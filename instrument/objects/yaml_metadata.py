"""Updates code object v2's metadata, which is YAML, to match the rewritten kernels."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import yaml

from gcnsim.codeobject.region import FileRegion, align_up
from gcnsim.codeobject.yaml_metadata import parse_yaml
from instrument.rewriting.patches import Patch

_FIGURES = {
    ".sgpr_count": "NumSGPRs",
    ".vgpr_count": "NumVGPRs",
    ".private_segment_fixed_size": "PrivateSegmentFixedSize",
    ".kernarg_segment_size": "KernargSegmentSize",
    ".kernarg_segment_align": "KernargSegmentAlign",
}
_HIDDEN_SIZE = 8  # which no hidden argument of v2 exceeds


class _Dumper(yaml.SafeDumper):
    """Writes text that looks like a number or a truth value without quotes, as it was read."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


def updated(note: FileRegion, patches: Mapping[str, Patch], formats: list[str]) -> bytes:
    """Return the note for the kernels' `patches`, with more `printf` formats."""
    document = parse_yaml(note).entries
    for kernel in document.get("Kernels", []):
        if patch := patches.get(kernel["Name"]):
            _update(kernel, patch)
    if formats:
        document["Printf"] = document.get("Printf", []) + formats
    style: dict[str, Any] = {"explicit_start": True, "explicit_end": True, "width": math.inf}
    text: str = yaml.dump(document, None, _Dumper, sort_keys=False, allow_unicode=True, **style)
    return text.encode()


def _update(kernel: dict[str, Any], patch: Patch) -> None:
    info = patch.kernel
    figures = {} if "CodeProps" in kernel else _required_figures(patch)
    for key, name in _FIGURES.items():
        declared = info.metadata.get(key, figures.get(name, 0))
        if isinstance(declared, int) and patch.at_least.get(key, 0) > declared:
            figures[name] = patch.at_least[key]
    if (info.max_workgroup_size or 0) > patch.largest_workgroup:
        figures["MaxFlatWorkGroupSize"] = patch.largest_workgroup
    if patch.arguments:
        places = ((each.offset, each.kind) for each in info.arguments or ())
        own = dict(zip(places, kernel.get("Args", []), strict=False))
        kernel["Args"] = [*_arguments(patch.arguments, own)]
    kernel.setdefault("CodeProps", {}).update({name: str(n) for name, n in figures.items()})


def _required_figures(patch: Patch) -> dict[str, int]:
    """Return the keys without which LLVM does not accept `CodeProps`."""
    header = patch.descriptor
    return {
        "KernargSegmentSize": patch.kernel.kernarg_size,
        "GroupSegmentFixedSize": header.lds_size,
        "PrivateSegmentFixedSize": header.scratch_size,
        "KernargSegmentAlign": 1 << header.fields["kernarg_segment_alignment"],
        "WavefrontSize": 1 << header.fields["wavefront_size"],
    }


def _arguments(
    entries: list[dict[str, Any]], own: Mapping[tuple[int, str], dict[str, str]]
) -> Iterator[dict[str, str]]:
    """List the arguments. In v2 each follows the one before, so every gap needs fillers."""
    end = 0
    for entry in entries:
        offset, size, kind = entry[".offset"], entry[".size"], entry[".value_kind"]
        argument = own.get((offset, kind)) or _hidden(kind, size)
        alignment = max(int(argument.get("Align", 1)), 1)
        filler = min(alignment, _HIDDEN_SIZE)
        if align_up(end, alignment) < offset:
            gap = range(align_up(end, filler), offset, filler)
            yield from (_hidden("hidden_none", filler) for _ in gap)
        yield argument
        end = offset + size


def _hidden(kind: str, size: int) -> dict[str, str]:
    """Describe a hidden argument. Early runtimes require its `ValueType`."""
    name = kind.title().replace("_", "")
    return {"Size": str(size), "Align": str(size), "ValueKind": name, "ValueType": f"I{8 * size}"}
