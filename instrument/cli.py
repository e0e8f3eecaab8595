"""The `gcn-instrument` command."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from tabulate import tabulate

import instrument
from gcnsim.cli.benchmark import benchmark_command
from gcnsim.cli.campaign import campaign_command
from gcnsim.cli.compare import report_verdict, verdict_of
from gcnsim.cli.group import CommandGroup
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import example, json_option, say, say_json
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs, protect
from gcnsim.cli.sources import Loader, kernels_option, one_kernel, with_loader
from gcnsim.codeobject.names import short_name
from gcnsim.errors import Error
from gcnsim.formats.launches import LaunchRequest
from gcnsim.profile.figures import counted
from instrument import Tool
from instrument.campaign import RUNNER
from instrument.choice import choose_tool, is_file, options_of, reporting_failures
from instrument.footprint import Footprint
from instrument.tools import BUILT_IN

_MOST_ROWS = 20


def with_tool(
    command: Callable[..., None], default: str | None = "block-count"
) -> Callable[..., None]:
    @click.option(
        "-t",
        "--tool",
        metavar="TOOL",
        default=default,
        show_default=True,
        help="A built-in tool, or a Python file that defines one.",
    )
    @click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="An option of the tool."
    )
    @functools.wraps(command)
    def wrapped(tool: str | None, settings: tuple[str, ...], **rest: Any) -> None:
        if tool is None:
            if settings:
                raise click.UsageError("--set needs --tool")
            command(tool=None, **rest)
            return
        if is_file(tool):
            protect(Path(tool))
        with reporting_failures(tool):
            command(tool=choose_tool(tool, settings), **rest)

    return wrapped


@click.group("gcn-instrument", cls=CommandGroup)
def main() -> None:
    """Instrument AMD GPU kernels, and verify the result on the simulator.

    The exit status is 0 if all is sound, 1 if a kernel faulted, diverged or has findings, and 2
    for bad input.
    """


main.add_command(
    campaign_command(RUNNER, "gcn-instrument campaign examples/campaign.toml -o results.jsonl")
)
main.add_command(benchmark_command(functools.partial(with_tool, default=None), instrument.apply))


@main.command(epilog=example("gcn-instrument tools"))
@json_option
def tools(as_json: bool) -> None:
    """List the built-in tools, and the defaults of their options."""
    options = {name: options_of(type(tool)) for name, tool in BUILT_IN.items()}
    if as_json:
        say_json({"tools": dict(instrument.TOOLS), "options": options})
    else:
        rows = []
        for name, purpose in instrument.TOOLS.items():
            rows.append((name, purpose))
            rows += [("", f"--set {option}={value!r}") for option, value in options[name].items()]
        say(tabulate(rows, tablefmt="plain"))


@main.command(epilog=example("gcn-instrument apply examples/divergent.s -o patched.hsaco"))
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The code object to write.")
@with_tool
@kernels_option
@with_loader
@json_option
def apply(
    file: Path, output: Path, tool: Tool, names: tuple[str, ...], loader: Loader, as_json: bool
) -> None:
    """Write an instrumented code object."""
    check_outputs(output)
    module = loader.load(file)
    chosen = [module[name] for name in names or module]
    if (count := len({kernel.code for kernel in chosen})) > 1:
        raise Error(f"the kernels are in {count} code objects; choose those of one with --kernel")
    patched = instrument.apply(module, tool, kernels=names or None)
    patched.save(output)
    footprints = {kernel.name: instrument.footprints(patched[kernel.name]) for kernel in chosen}
    if as_json:
        both = {
            k: {"before": asdict(old), "after": asdict(new)} for k, (old, new) in footprints.items()
        }
        say_json(
            {"tool": tool.name, "output": str(output), "kernels": [*footprints], "footprints": both}
        )
    else:
        say(f"wrote {output}, with {tool.name} in {counted(len(footprints), 'kernel')}")
        say(_described(footprints))


def _described(footprints: Mapping[str, tuple[Footprint, Footprint]]) -> str:
    """Tabulate the footprints, starting with the kernels that lose most occupancy."""
    losses = {name: old.occupancy - new.occupancy for name, (old, new) in footprints.items()}
    rows = [
        [*map(_change, *map(astuple, footprints[name])), short_name(name)]
        for name in sorted(footprints, key=lambda name: -losses[name])[:_MOST_ROWS]
    ]
    table = tabulate(
        rows,
        ["SGPRs", "VGPRs", "scratch", "waves a SIMD", "kernel"],
        "plain",
        disable_numparse=True,
    )
    if len(footprints) == len(rows):
        return table
    losers = sum(map(bool, losses.values()))
    return f"{table}\n{losers} of {len(losses)} lose occupancy; --json lists each"


def _change(before: int, after: int) -> str:
    return str(before) if before == after else f"{before} -> {after}"


@main.command(epilog=example("gcn-instrument verify examples/divergent.s -l examples/vadd.toml"))
@click.argument("file", type=FILE)
@click.argument("patched", type=FILE, required=False)
@with_tool
@with_launch
@with_loader
@json_option
def verify(
    file: Path,
    patched: Path | None,
    tool: Tool,
    request: LaunchRequest,
    loader: Loader,
    as_json: bool,
) -> None:
    """Run a kernel beside its instrumented version.

    Prints the verdict and the tool's report. Without PATCHED, FILE is instrumented first.
    """
    module = loader.load(file, is_original=bool(patched))
    original = one_kernel(module, request.kernel)
    chosen = [request.kernel or original.name]
    rewritten = loader.load(patched) if patched else instrument.apply(module, tool, kernels=chosen)
    kernel = rewritten[original.name]
    verdict = verdict_of(original, kernel, request, as_json)
    is_default = click.get_current_context().get_parameter_source("tool") is ParameterSource.DEFAULT
    own = None if patched and is_default else tool  # a saved object knows its last tool
    report = verdict.other and instrument.report(kernel, verdict.other, own)
    report_verdict(original.name, verdict, as_json, report=report)
