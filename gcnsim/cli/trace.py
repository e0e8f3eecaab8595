"""The `gcnsim trace` command, which prints each instruction that runs."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from gcnsim.cli.debug import kernel_with_lines
from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import example, say, visible
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs
from gcnsim.cli.results import say_findings
from gcnsim.cli.sources import Loader, with_loader
from gcnsim.debug import trace as trace_kernel
from gcnsim.errors import KernelFault
from gcnsim.files import atomically
from gcnsim.formats.launches import LaunchRequest

_COMPACT = json.JSONEncoder(separators=(",", ":"))


@click.command(
    epilog=example("gcnsim trace examples/vadd.cl -l examples/vadd.toml --wave 3 --pc vadd.cl:5")
)
@click.argument("file", type=FILE)
@with_launch
@click.option(
    "--wave", "waves", multiple=True, metavar="WAVES", help="Only these: 5, 4..7 or (3,0,0)/1."
)
@click.option(
    "--pc",
    "pcs",
    multiple=True,
    metavar="WHERE",
    help="Only a pc, a function, a file:line, or FROM..TO.",
)
@click.option("-o", "--output", type=OUTPUT, help="Write the trace to this file.")
@with_loader
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def trace(
    file: Path,
    request: LaunchRequest,
    waves: tuple[str, ...],
    pcs: tuple[str, ...],
    output: Path | None,
    loader: Loader,
    as_json: bool,
) -> None:
    """Print each instruction that runs, and what it writes.

    What the kernel prints, and any findings or fault, go to standard error.
    """
    check_outputs(output)
    kernel = kernel_with_lines(loader, file, request)
    entries = trace_kernel(
        kernel, *request.arguments, waves=waves or None, pcs=pcs or None, **request.options
    )
    fault = None
    with atomically(output) if output else nullcontext(sys.stdout.buffer) as stream:
        try:
            for entry in entries:
                line = _COMPACT.encode(entry.to_json()) if as_json else visible(entry)
                stream.write(f"{line}\n".encode())
                if not output:
                    stream.flush()
        except KernelFault as raised:  # the trace up to it is kept
            fault = raised
    outcome = fault or entries.run
    assert outcome is not None
    if outcome.stdout:
        say(outcome.stdout.removesuffix("\n"), err=True)
    say_findings(outcome, err=True)
    if fault:
        raise fault
    if outcome.findings:
        exit_with(UNSOUND)
