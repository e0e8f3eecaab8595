"""Applies a tool to a module, and reads what the tool has recorded."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType

import numpy as np

from gcnsim import CodeObjectError, Kernel, Module, Run
from gcnsim.codeobject.instrumentation import CUT_SHORT, HOST_LOG, HOST_LOG_WORDS
from gcnsim.codeobject.names import resolve_name
from instrument.footprint import Footprint, footprint_of
from instrument.kernel_code import MISSED_CALLS
from instrument.objects import note
from instrument.objects.note import KernelNote, StoredVariable
from instrument.pipeline import rewrite_module
from instrument.tool import Report, Results, Tool, report_of_variables
from instrument.tools import BUILT_IN

TOOLS: Mapping[str, str] = MappingProxyType(
    {name: (tool.__doc__ or "").splitlines()[0].rstrip(".") for name, tool in BUILT_IN.items()}
)
"""What each built-in tool does, by name."""


def apply(module: Module, tool: str | Tool, kernels: Iterable[str] | None = None) -> Module:
    """Return a new module in which every kernel, or each that is named, is instrumented.

    If any of them cannot be, `CodeObjectError` says why.
    """
    if not isinstance(module, Module):
        raise CodeObjectError(f"apply takes a module from gcnsim.load, not {type(module).__name__}")
    if isinstance(kernels, str):
        raise CodeObjectError(f"kernels takes a list of names, such as [{kernels!r}]")
    if isinstance(tool, str):
        tool = BUILT_IN[resolve_name("tool", tool, BUILT_IN)]
    return rewrite_module(module, _checked(tool), kernels)


def report(kernel: Kernel, run: Run, tool: str | Tool | None = None) -> Report:
    """Report what an instrumented kernel has recorded in the device variables that `run` used.

    `tool` is needed if it is your own, or is not the last with which the kernel was instrumented.
    """
    if not isinstance(run, Run):
        raise CodeObjectError("report takes an instrumented kernel, and a finished run of it")
    notes = _notes_of(kernel)
    name = notes[-1][0] if tool is None else tool if isinstance(tool, str) else _checked(tool).name
    if (record := dict(notes).get(name)) is None:
        raise CodeObjectError(
            f"{kernel.name} is instrumented with {', '.join(dict(notes))}, not {name}"
        )
    variables = {key: _read(kernel, run, each) for key, each in record.variables.items()}
    log = np.zeros((0, HOST_LOG_WORDS), np.uint64)
    if variables.pop(HOST_LOG, None) is not None:
        log = run.host_logs.get(record.variables[HOST_LOG].symbol, log)
    with _as_bad_note(kernel, name):
        (missed,) = map(int, variables.pop(MISSED_CALLS, [0]))
        (cut_short,) = map(int, variables.pop(CUT_SHORT, [0]))
    target = kernel.code.target.processor
    results = Results(name, kernel.name, record.facts, variables, log, missed, cut_short, target)
    if isinstance(tool, Tool):
        return tool.report(results)
    with _as_bad_note(kernel, name):
        if name not in BUILT_IN:
            return report_of_variables(results)
        found = BUILT_IN[name].report(results)
        str(found), json.dumps(record.facts)  # so that bad facts fail here, and not later
        return found


def footprints(kernel: Kernel) -> tuple[Footprint, Footprint]:
    """Return an instrumented kernel's registers, scratch and occupancy: at first, and now."""
    (_, first), *_ = _notes_of(kernel)
    info = kernel.code.kernels[kernel.name]
    return footprint_of(info, first.descriptor_of(info)), footprint_of(info, info.descriptor)


@contextmanager
def _as_bad_note(kernel: Kernel, tool: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise CodeObjectError(f"{kernel.name}'s note is not one that {tool} wrote") from error


def _checked(tool: object) -> Tool:
    if not isinstance(tool, Tool) or not isinstance(getattr(tool, "name", None), str):
        raise CodeObjectError(
            f"a tool is a name, or an instance of a Tool that has one, not {tool!r}"
        )
    return tool


def _notes_of(kernel: Kernel) -> list[tuple[str, KernelNote]]:
    if not isinstance(kernel, Kernel):
        raise CodeObjectError(
            f'give an instrumented kernel, such as module["name"], not {kernel!r}'
        )
    if notes := note.read(kernel.code).get(kernel.name):
        return notes
    raise CodeObjectError(f"{kernel.code.origin}: {kernel.name} is not instrumented")


def _read(kernel: Kernel, run: Run, variable: StoredVariable) -> np.ndarray:
    """Read the variable of the kernel's own object. If objects repeat a name, the second is #2."""
    name, objects = variable.symbol, kernel.module.objects
    earlier = sum(name in code.symbols for code in objects[: objects.index(kernel.code)])
    key = f"{name}#{earlier + 1}" if earlier else name
    size = variable.length * variable.dtype.itemsize
    if key not in set(run.globals) or (data := run.globals[key]).size < size:
        raise CodeObjectError(f"the run is not of the instrumented {kernel.name}: it has no {name}")
    return data[:size].view(variable.dtype)
