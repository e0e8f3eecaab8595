"""Campaigns that can also apply tools, and verify the result."""

from pathlib import Path

from gcnsim import compare
from gcnsim.campaign import Runner
from gcnsim.campaign.commands import COMMANDS, Command, Outcome, Work, outcome_of
from gcnsim.campaign.inputs import Inputs, chosen_kernel
from gcnsim.campaign.jobs import LAUNCH_KEYS, SOURCE_KEYS, Keys
from gcnsim.toolchain import SUFFIXES
from instrument import Tool, api
from instrument.choice import choose_tool, is_file

_KEYS: Keys = {**SOURCE_KEYS, "tool": (str,), "set": (list,)}


def _sources_beside(tool: Path) -> list[Path]:
    """Its probes and helpers are read only once it runs, which is too late to tell."""
    suffixes = (".py", ".h", ".hpp", *SUFFIXES)
    return sorted(p for p in tool.parent.glob("*") if p.suffix in suffixes and p.is_file())


def _tool(inputs: Inputs) -> Tool:
    name, settings = inputs.settings["tool"], map(str, inputs.settings.get("set", []))
    if is_file(name):
        name = str(path := inputs.path(name))
        inputs.depend_on(*map(Path.read_bytes, _sources_beside(path)))
    return choose_tool(name, settings)


def _apply(inputs: Inputs) -> Work:
    """Nothing is written: the job shows that the kernels take the tool."""
    module, tool, name = inputs.module(), _tool(inputs), inputs.settings.get("kernel")

    def work() -> Outcome:
        api.apply(module, tool, kernels=None if name is None else [name])
        kernels = list(module) if name is None else [module[name].name]
        return Outcome("passed", report={"tool": tool.name, "kernels": kernels})

    return work


def _verify(inputs: Inputs) -> Work:
    request, module, tool = inputs.launch(), inputs.module(), _tool(inputs)
    original = chosen_kernel(module, request.kernel)

    def work() -> Outcome:
        chosen = [request.kernel or original.name]
        kernel = api.apply(module, tool, kernels=chosen)[original.name]
        verdict = compare(original, kernel, *request.arguments, **request.options)
        report = verdict.other and api.report(kernel, verdict.other, tool).to_json()
        return outcome_of(original.name, verdict, report=report)

    return work


RUNNER = Runner(
    *COMMANDS,
    Command("apply", _apply, _KEYS, ("file", "tool")),
    Command("verify", _verify, {**_KEYS, **LAUNCH_KEYS}, ("file", "tool")),
)
run_campaign = RUNNER.run_campaign
