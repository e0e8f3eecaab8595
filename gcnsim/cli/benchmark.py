"""The `benchmark` command, to which `gcn-instrument` gives its tools."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gcnsim.api.module import Kernel, Module
from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.launches import with_sized_launch
from gcnsim.cli.output import example, json_option, say, say_json
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs
from gcnsim.cli.results import launch_or_report_fault, say_findings
from gcnsim.cli.sources import Loader, counterpart, one_kernel, with_loader
from gcnsim.codeobject.names import short_name
from gcnsim.files import write_atomically
from gcnsim.formats.launches import LaunchRequest
from gcnsim.profile.scaling import reports
from gcnsim.profile.scaling.growth import Scaling
from gcnsim.profile.scaling.measuring import Bench
from gcnsim.profile.scaling.protocols import HostProtocol

_Command = Callable[..., None]
# This instruments a module with a tool, for a list of kernels.
ApplyTool = Callable[[Module, Any, list[str]], Module]


def benchmark_command(with_tool: Callable[[_Command], _Command], apply: ApplyTool) -> click.Command:
    """Make the command. `with_tool` adds the options that choose a `tool`, which may be None."""

    @click.command(
        epilog=example(
            "gcn-instrument benchmark examples/divergent.s --tool hostcall-trace",
            "-l examples/sized.toml --sizes 64,1024,4096 --plot scaling.svg",
        )
    )
    @click.argument("file", type=FILE)
    @click.argument("patched", type=FILE, required=False)
    @with_tool
    @click.option("--protocol", type=FILE, help="A Python file with the host's side of the calls.")
    @click.option(
        "--runs", type=click.IntRange(1), default=5, show_default=True, help="At each size."
    )
    @click.option("--plot", type=OUTPUT, help="Write an SVG of calls and cycles against N.")
    @with_sized_launch
    @with_loader
    @json_option
    def benchmark(
        file: Path,
        patched: Path | None,
        tool: Any,
        protocol: Path | None,
        runs: int,
        plot: Path | None,
        sizes: list[int],
        request_for: Callable[[int], LaunchRequest],
        loader: Loader,
        as_json: bool,
    ) -> None:
        """Measure how hostcalls and cycles grow with N.

        It measures PATCHED, or FILE with --tool, beside FILE itself; or else FILE alone. Write {n}
        wherever the launch depends on N. It fails if the cost does not scale, or runs differ.
        """
        if patched and tool:
            raise click.UsageError("give PATCHED or --tool, not both")
        if plot and plot.suffix.lower() != ".svg":
            raise click.UsageError(f"--plot writes SVG, so its file must end in .svg, not {plot}")
        check_outputs(plot)
        host, name = HostProtocol(protocol), request_for(sizes[0]).kernel
        loader = replace(loader, symbols={**loader.symbols, **host.symbols})
        first = one_kernel(loader.load(file, is_original=bool(patched or tool)), name)
        second: Kernel | None = None
        if patched:
            second = counterpart(loader.load(patched), None, first)
        elif tool:
            module = apply(first.module, tool, [name or first.name])
            second = module.with_symbols(loader.symbols)[first.name]
        bench = Bench(second or first, second and first, host)

        def measure() -> Scaling:
            from gcnsim.progress import progress_bar  # which is slow to import

            steps: Iterable[int] = progress_bar(iterable=sizes, unit="size", delay=1)
            return Scaling(first.name, [bench.measure(n, request_for(n), runs) for n in steps])

        _report(launch_or_report_fault(first.name, as_json, measure), plot, as_json)

    return benchmark


def _report(scaling: Scaling, plot: Path | None, as_json: bool) -> None:
    if plot:
        write_atomically(plot, reports.scaling_plot(scaling).encode())
    runs = [row.first for row in scaling.rows]
    worst = max(runs, key=lambda run: (len(run.findings), len(run.ignored)))
    if as_json:
        say_json(reports.scaling_json(scaling))
    else:
        say(f"{short_name(scaling.kernel)}:\n{reports.scaling_table(scaling)}")
        say("\n".join(reports.conclusions(scaling)))
        say_findings(worst)
    if worst.findings or not scaling.scales or not scaling.runs_agree:
        exit_with(UNSOUND)
