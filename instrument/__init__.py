"""Rewrite AMD GPU code objects so that their kernels report on themselves."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from gcnsim import CodeObjectError, Kernel, Module, Run
from instrument import modules, pipeline
from instrument.note import read_note
from instrument.tools import block_count

__all__ = ["TOOLS", "apply", "report"]

_TOOLS = {tool.name: tool for tool in [block_count.TOOL]}

TOOLS: Mapping[str, str] = MappingProxyType({name: t.description for name, t in _TOOLS.items()})
"""What each tool does, by name."""


def apply(module: Module, tool: str, kernels: Iterable[str] | None = None) -> Module:
    """A new module in which every kernel, or each that is named, is instrumented with `tool`.

    If any of them cannot be, `CodeObjectError` says why.
    """
    if not isinstance(module, Module):
        raise CodeObjectError(f"apply takes a module from gcnsim.load, not {type(module).__name__}")
    if tool not in _TOOLS:
        raise CodeObjectError(f"there is no tool {tool}; the tools are: {', '.join(_TOOLS)}")
    if isinstance(kernels, str):
        raise CodeObjectError(f"kernels takes a list of names, such as [{kernels!r}]")
    return modules.rewrite_module(
        module, kernels, lambda code, names: pipeline.rewrite(code, _TOOLS[tool], names)
    )


def report(kernel: Kernel, run: Run) -> block_count.Report:
    """What an instrumented kernel has recorded in the device variables that `run` used."""
    if not isinstance(kernel, Kernel) or not isinstance(run, Run):
        raise CodeObjectError("report takes an instrumented kernel, and a finished run of it")
    code = modules.code_of(kernel)
    note = read_note(code)
    if note is None or kernel.name not in note.kernels:
        raise CodeObjectError(f"{code.origin}: {kernel.name} is not instrumented")
    if note.tool not in _TOOLS:
        raise CodeObjectError(f"{code.origin}: this release does not know the tool {note.tool}")
    record = note.kernels[kernel.name]
    name = record.variables.get(block_count.COUNTERS, "")
    counters = modules.read_variable(kernel, run, name)
    if counters is None or counters.size != block_count.COUNTER_SIZE * len(record.blocks):
        raise CodeObjectError(f"the run is not of the instrumented {kernel.name}: it has no {name}")
    return block_count.make_report(kernel.name, record, counters.view("<u8").tolist())
