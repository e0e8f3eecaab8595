"""Adds the commands `apply` and `verify` to campaigns."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gcnsim import Module, compare
from gcnsim.campaign import Runner
from gcnsim.campaign.commands import COMMANDS, Command, JobOutcome, Work, outcome_of
from gcnsim.campaign.inputs import Inputs, chosen_kernel
from gcnsim.campaign.jobs import LAUNCH_KEYS, SOURCE_KEYS, Keys
from instrument import api
from instrument.choice import choose_tool, is_file
from instrument.tool import Tool

_KEYS: Keys = {**SOURCE_KEYS, "tool": (str,), "set": (list,)}


def _python_files(path: Path, tool: Tool) -> list[Path]:
    """List the files that the tool's report may come from: its folder's, and what it imports."""
    names = type(tool).instrument.__globals__ | type(tool).report.__globals__
    modules = map(inspect.getmodule, [*names.values(), *type(tool).__mro__])
    imported = (Path(file) for each in modules if (file := getattr(each, "__file__", None)))
    return sorted(filter(Path.is_file, {*path.parent.glob("*.py"), *imported}))


def _tool(inputs: Inputs) -> Tool:
    name, settings = inputs.settings["tool"], map(str, inputs.settings.get("set", []))
    if not is_file(name):
        return choose_tool(name, settings)
    tool = choose_tool(str(path := inputs.path(name)), settings)
    inputs.depend_on(*map(Path.read_bytes, _python_files(path, tool)))
    return tool


def _patcher(inputs: Inputs, module: Module, tool: Tool, name: str | None) -> Callable[[], Module]:
    """Prepare to apply a tool. A user's may read any file, so the job depends on its output."""
    patch = functools.partial(api.apply, module, tool, kernels=None if name is None else [name])
    if not is_file(inputs.settings["tool"]):
        return patch
    patched = patch()
    objects = dict.fromkeys(kernel.code for kernel in patched.kernels.values())
    inputs.depend_on(*(bytes(code.data) for code in objects))
    return lambda: patched


def _apply(inputs: Inputs) -> Work:
    """Plan a job that shows that the kernels accept the tool. It writes nothing."""
    module, tool, name = inputs.module(), _tool(inputs), inputs.settings.get("kernel")
    patch = _patcher(inputs, module, tool, name)

    def work() -> JobOutcome:
        patch()
        kernels = list(module) if name is None else [module[name].name]
        return JobOutcome("passed", report={"tool": tool.name, "kernels": kernels})

    return work


def _verify(inputs: Inputs) -> Work:
    request, module, tool = inputs.launch(), inputs.module(), _tool(inputs)
    original = chosen_kernel(module, request.kernel)
    patch = _patcher(inputs, module, tool, request.kernel or original.name)
    options: dict[str, Any] = {**request.options, "lockstep": inputs.settings.get("lockstep")}

    def work() -> JobOutcome:
        kernel = patch()[original.name]
        verdict = compare(original, kernel, *request.arguments, **options)
        report = verdict.other and api.report(kernel, verdict.other, tool).to_json()
        return outcome_of(original.name, verdict, report=report)

    return work


RUNNER = Runner(
    *COMMANDS,
    Command("apply", _apply, _KEYS, ("file", "tool")),
    Command("verify", _verify, {**_KEYS, **LAUNCH_KEYS, "lockstep": (bool,)}, ("file", "tool")),
)
run_campaign = RUNNER.run_campaign
