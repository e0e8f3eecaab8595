"""The `gcnsim` command."""

import click

from gcnsim.campaign import RUNNER
from gcnsim.cli.campaign import campaign_command
from gcnsim.cli.compare import compare
from gcnsim.cli.debug import debug
from gcnsim.cli.disasm import disasm
from gcnsim.cli.execute import execute
from gcnsim.cli.group import CommandGroup
from gcnsim.cli.info import info
from gcnsim.cli.lint import lint
from gcnsim.cli.profile import profile
from gcnsim.cli.run import run
from gcnsim.cli.trace import trace
from gcnsim.cli.warm import warm


@click.group("gcnsim", cls=CommandGroup)
def main() -> None:
    """Inspect, run, compare and profile AMD GCN and CDNA kernels without a GPU.

    FILE is a code object, a container of them, or .cl, .hip or .s source. The exit status is 0 if
    all is sound, 1 if a kernel faulted, diverged or has findings, and 2 for bad input.
    """


_campaign = campaign_command(RUNNER, "gcnsim campaign examples/sweep.toml -o results.jsonl")
for command in (info, disasm, lint, run, execute, compare, profile, debug, trace, _campaign, warm):
    main.add_command(command)
