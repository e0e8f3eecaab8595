"""The `gcnsim lint` command, which checks a file's code without a launch."""

from pathlib import Path

import click

from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.output import DOUBTFUL, GOOD, example, json_option, say, say_json
from gcnsim.cli.paths import FILE
from gcnsim.cli.results import ignore_option
from gcnsim.cli.sources import Loader, kernels_option, libraries_option, with_loader
from gcnsim.formats.reports import lint_json
from gcnsim.lint import lint as lint_code


@click.command(epilog=example("gcnsim lint examples/vadd.cl"))
@click.argument("file", type=FILE)
@kernels_option
@ignore_option
@click.option("-j", "--workers", type=int, metavar="N", help="Processes for a large library.")
@libraries_option
@with_loader
@json_option
def lint(
    file: Path,
    names: tuple[str, ...],
    ignore: tuple[str, ...],
    workers: int | None,
    loader: Loader,
    as_json: bool,
) -> None:
    """Check every path of every kernel, without a launch."""
    module = loader.load(file)
    subject = [module[name] for name in names] or module
    report = lint_code(subject, ignore=ignore, workers=workers, progress=True)
    if as_json:
        say_json(lint_json(report))
    else:
        for finding in report:
            say(finding, colour=DOUBTFUL)
        say("\n".join(report.summary()), colour="" if report else GOOD)
    if report:
        exit_with(UNSOUND)
