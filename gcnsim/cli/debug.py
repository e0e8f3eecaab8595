"""The `gcnsim debug` command, which steps through a kernel at a prompt."""

from dataclasses import replace
from pathlib import Path
from typing import TextIO

import click

from gcnsim.api.module import Kernel
from gcnsim.cli.group import BAD_INPUT, UNSOUND, exit_with
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import example
from gcnsim.cli.paths import FILE
from gcnsim.cli.sources import Loader, one_kernel, with_loader
from gcnsim.debug import debug as debug_kernel
from gcnsim.formats.launches import LaunchRequest


@click.command(
    epilog=example(
        "gcnsim debug examples/vadd.cl -l examples/vadd.toml",
        "-ex 'break 5 wave 3' -ex continue -ex 'print $v0'",
    )
)
@click.argument("file", type=FILE)
@with_launch
@click.option(
    "-x",
    "script",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="Run the commands in a file first.",
)
@click.option("-ex", "commands", multiple=True, metavar="COMMAND", help="Then run this command.")
@click.option("--batch", "-batch", is_flag=True, help="Then quit, and show no prompt.")
@with_loader
def debug(
    file: Path,
    request: LaunchRequest,
    script: TextIO | None,
    commands: tuple[str, ...],
    batch: bool,
    loader: Loader,
) -> None:
    """Step through a kernel, forwards and backwards, as in gdb.

    At the prompt, `help` lists the commands.
    """
    from gcnsim.cli.shell.commands import Shell  # this imports numba

    kernel = kernel_with_lines(loader, file, request)
    with debug_kernel(kernel, *request.arguments, **request.options) as debugger:
        shell = Shell(debugger)
        shell.run([*(script or ()), *commands], then_prompt=not batch)
    exit_with(
        BAD_INPUT if shell.script_failed else UNSOUND if shell.reports.saw_fault_or_finding else 0
    )


def kernel_with_lines(loader: Loader, file: Path, request: LaunchRequest) -> Kernel:
    """Load a kernel, building source with -g unless the user's flags override that."""
    return one_kernel(replace(loader, options=["-g", *loader.options]).load(file), request.kernel)
