"""The `gcn-instrument` command."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from tabulate import tabulate

import instrument
from gcnsim.cli.campaign import campaign_command
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import example, json_option, say, say_json
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs, protect
from gcnsim.cli.program import Program
from gcnsim.cli.results import conclude
from gcnsim.cli.run import check_option, verdict_of
from gcnsim.cli.sources import Loader, one_kernel, with_loader
from gcnsim.formats.launches import LaunchRequest
from gcnsim.runtime.names import short_name
from instrument import Tool
from instrument.campaign import RUNNER
from instrument.choice import choose_tool
from instrument.footprint import Footprint

_MOST_ROWS = 20


def with_tool(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "-t",
        "--tool",
        default="block-count",
        show_default=True,
        help="A built-in tool, or a Python file that defines one.",
    )
    @click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="An option of the tool."
    )
    @functools.wraps(command)
    def wrapped(tool: str, settings: tuple[str, ...], **rest: Any) -> None:
        if tool.endswith(".py"):
            protect(Path(tool))
        command(tool=choose_tool(tool, settings), **rest)

    return wrapped


@click.group("gcn-instrument", cls=Program, commands=[campaign_command(RUNNER)])
def main() -> None:
    """Instrument AMD gfx908 kernels, and verify the result on the simulator.

    The exit status is 0 if all is sound, 1 if a kernel faulted or diverged, and 2 for bad input.
    """


@main.command(epilog=example("gcn-instrument tools"))
@json_option
def tools(as_json: bool) -> None:
    """List the built-in tools."""
    if as_json:
        say_json({"tools": dict(instrument.TOOLS)})
    else:
        say(tabulate(instrument.TOOLS.items(), tablefmt="plain"))


@main.command(epilog=example("gcn-instrument apply examples/divergent.s -o patched.hsaco"))
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The code object to write.")
@with_tool
@click.option("-k", "--kernel", "names", multiple=True, metavar="NAME", help="Only this kernel.")
@with_loader
@json_option
def apply(
    file: Path, output: Path, tool: Tool, names: tuple[str, ...], loader: Loader, as_json: bool
) -> None:
    """Write an instrumented code object."""
    check_outputs(output)
    module = loader.load(file)
    patched = instrument.apply(module, tool, kernels=names or None)
    patched.save(output)
    chosen = {module[name].name for name in names}
    kernels = {key: k for key, k in patched.kernels.items() if not names or k.name in chosen}
    footprints = {key: instrument.footprints(kernel) for key, kernel in kernels.items()}
    if as_json:
        both = {
            k: {"before": asdict(old), "after": asdict(new)} for k, (old, new) in footprints.items()
        }
        say_json(
            {"tool": tool.name, "output": str(output), "kernels": [*kernels], "footprints": both}
        )
    else:
        patched_kernels = next(iter(kernels)) if len(kernels) == 1 else f"{len(kernels)} kernels"
        say(f"wrote {output}, with {tool.name} in {patched_kernels}")
        say(_described(footprints))


def _described(footprints: Mapping[str, tuple[Footprint, Footprint]]) -> str:
    """Those that lose most occupancy come first."""
    losses = {name: old.occupancy - new.occupancy for name, (old, new) in footprints.items()}
    rows = [
        [short_name(name), *map(_change, *(vars(each).values() for each in footprints[name]))]
        for name in sorted(footprints, key=lambda name: -losses[name])[:_MOST_ROWS]
    ]
    table = tabulate(
        rows,
        ["kernel", "SGPRs", "VGPRs", "scratch", "waves a SIMD"],
        "plain",
        disable_numparse=True,
    )
    if len(footprints) == len(rows):
        return table
    return f"{table}\n{sum(map(bool, losses.values()))} of all lose occupancy; --json lists each"


def _change(before: int, after: int) -> str:
    return str(before) if before == after else f"{before} -> {after}"


@main.command(epilog=example("gcn-instrument verify examples/divergent.s -l examples/vadd.toml"))
@click.argument("file", type=FILE)
@click.argument("patched", type=FILE, required=False)
@with_tool
@with_launch
@check_option
@with_loader
@json_option
def verify(
    file: Path,
    patched: Path | None,
    tool: Tool,
    request: LaunchRequest,
    check: bool,
    loader: Loader,
    as_json: bool,
) -> None:
    """Run a kernel beside its instrumented version, and print the verdict and the tool's report.

    Without PATCHED, FILE is instrumented first.
    """
    module = loader.load(file)
    original = one_kernel(module, request.kernel)
    chosen = [request.kernel or original.name]
    rewritten = loader.load(patched) if patched else instrument.apply(module, tool, kernels=chosen)
    kernel = rewritten[original.name]
    verdict = verdict_of(original, kernel, request, check, as_json)
    is_chosen = (
        click.get_current_context().get_parameter_source("tool") is not ParameterSource.DEFAULT
    )
    own = tool if is_chosen or not patched else None  # a saved object knows its last tool
    report = verdict.other and instrument.report(kernel, verdict.other, own)
    conclude(original.name, verdict, as_json, report=report)
