"""The `gcn-instrument` command."""

from pathlib import Path

import click

import instrument
from gcnsim.cli.launches import LaunchRequest, with_launch
from gcnsim.cli.output import Commands, json_option, refuse_to_replace, say, say_json
from gcnsim.cli.results import conclude
from gcnsim.cli.run import check_option, verdict_of
from gcnsim.cli.sources import FILE, Loader, one_kernel, with_loader

_tool_option = click.option(
    "-t", "--tool", default="block-count", show_default=True, help="What to add."
)


@click.group("gcn-instrument", cls=Commands)
@click.version_option(package_name="gcnsim")
def main() -> None:
    """Instrument AMD gfx908 kernels, and verify the result on the simulator.

    The exit status is 0 if all is sound, 1 if a kernel faulted or diverged, and 2 for bad input.
    """


@main.command()
@json_option
def tools(as_json: bool) -> None:
    """List the built-in tools."""
    if as_json:
        say_json({"tools": dict(instrument.TOOLS)})
    else:
        say("\n".join(f"{name}  {summary}" for name, summary in instrument.TOOLS.items()))


@main.command(epilog="Example: gcn-instrument apply examples/divergent.s -o patched.hsaco")
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The code object to write.")
@_tool_option
@click.option("-k", "--kernel", "names", multiple=True, metavar="NAME", help="Only this kernel.")
@with_loader
@json_option
def apply(
    file: Path, output: Path, tool: str, names: tuple[str, ...], loader: Loader, as_json: bool
) -> None:
    """Write an instrumented code object."""
    refuse_to_replace(output, [file])
    module = loader.load(file)
    patched = instrument.apply(module, tool, kernels=names or None)
    patched.save(output)
    kernels = list(dict.fromkeys(module[name].name for name in names or module.kernels))
    if as_json:
        say_json({"tool": tool, "output": str(output), "kernels": kernels})
    else:
        patched_kernels = kernels[0] if len(kernels) == 1 else f"{len(kernels)} kernels"
        say(f"wrote {output}, with {tool} in {patched_kernels}")


@main.command(epilog="Example: gcn-instrument verify examples/divergent.s -l examples/vadd.toml")
@click.argument("file", type=FILE)
@click.argument("patched", type=FILE, required=False)
@_tool_option
@with_launch
@check_option
@with_loader
@json_option
def verify(
    file: Path,
    patched: Path | None,
    tool: str,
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
    report = verdict.other and instrument.report(kernel, verdict.other)
    conclude(original.name, verdict, as_json, report=report)
