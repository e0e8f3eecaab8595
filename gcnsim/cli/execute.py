"""The `gcnsim exec` command, which runs a whole HIP program or Triton script."""

import json
import re
import shutil
import signal
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

import click

from gcnsim.cli.group import BAD_INPUT, UNSOUND, exit_with
from gcnsim.cli.launches import machine_option
from gcnsim.cli.output import BAD, DOUBTFUL, GOOD, JSON_VERSION, example, say
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs, protect
from gcnsim.cli.results import ignore_option
from gcnsim.cli.sources import Loader, with_loader
from gcnsim.codeobject import Target
from gcnsim.device.options import LaunchOptions, host_timeout_of, optional_number, validate
from gcnsim.errors import Error
from gcnsim.files import write_atomically
from gcnsim.formats.saved_launches import SUFFIX, is_saved_launch
from gcnsim.programs.settings import ProgramSettings
from gcnsim.timing import Machine
from gcnsim.toolchain.programs import PROGRAM_SUFFIXES, build_program

if TYPE_CHECKING:
    from gcnsim.programs.session import Session

_NUMBER = r"0*[1-9]\d{0,17}"


def _launches(text: str) -> range:
    match = re.fullmatch(rf" *({_NUMBER}) *(\.\. *({_NUMBER})?)? *", text)
    last = match and (match[3] or (10**18 if match[2] else match[1]))
    if not match or not (chosen := range(int(match[1]), int(last or 0) + 1)):
        raise click.BadParameter(f"launches count from 1: write 5, 4..7 or 100.., not {text}")
    return chosen


def _save(text: str) -> tuple[int, Path]:
    number, _, name = text.partition("=")
    if not re.fullmatch(_NUMBER, number.strip()) or not is_saved_launch(Path(name)):
        raise click.BadParameter(f"write it as 5=bug{SUFFIX}, not {text}")
    return int(number), Path(name)


@click.command(
    "exec",
    context_settings={"allow_interspersed_args": False},
    epilog=example("gcnsim exec --cflags=-DFIXED examples/programs/histogram.hip"),
)
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.option("--check/--no-check", default=True, help="Check kernels and HIP calls; the default.")
@click.option("--check-only", "only", multiple=True, metavar="KIND", help="Look for this alone.")
@ignore_option
@click.option("--leaks", is_flag=True, help="List what is never freed.")
@click.option(
    "-k",
    "--kernel",
    "kernels",
    multiple=True,
    metavar="NAME",
    help="Check, instrument and time only this kernel. Others just run.",
)
@click.option(
    "--launch",
    "launches",
    type=_launches,
    multiple=True,
    metavar="N[..M]",
    help="Likewise, only these launches.",
)
@click.option("-t", "--tool", metavar="TOOL", help="Instrument kernels, and report at the end.")
@click.option("--set", "options", multiple=True, metavar="NAME=VALUE", help="The tool's option.")
@click.option("--verify", is_flag=True, help="Hold each instrumented launch in lockstep.")
@click.option("--timing", is_flag=True, help="Count cycles, also for events.")
@machine_option
@click.option(
    "--save",
    "saves",
    type=_save,
    multiple=True,
    metavar=f"N=FILE{SUFFIX}",
    help="Keep launch N with its memory, for run, debug, profile and compare.",
)
@click.option("--json", "json_file", type=OUTPUT, help="Write the whole report to this file.")
@click.option("--with", "sources", type=FILE, multiple=True, help="Build this source file too.")
@click.option("--threads", type=int, metavar="N", help="Host threads for a launch.")
@click.option("--max-instructions", type=int, metavar="N", help="Report a hang after this many.")
@click.option("--host-timeout", type=float, metavar="SECONDS", help="For which waves may wait.")
@with_loader
def execute(
    program: str,
    arguments: tuple[str, ...],
    loader: Loader,
    json_file: Path | None,
    sources: tuple[Path, ...],
    **chosen: Any,
) -> None:
    """Run a whole HIP program or Triton script on the simulator.

    PROGRAM is a binary, a HIP source file or a Python script.
    Findings go to standard error. The exit status is the program's own, or 1 if that is 0 and
    there were findings. Options come before PROGRAM.
    """
    from gcnsim.programs.session import Session  # this imports numba

    protect(path := _find(program))
    settings = _settings(loader, json_file is not None, **chosen)
    check_outputs(json_file, *settings.saves.values())
    json_file = json_file and json_file.absolute()  # a script may change the folder
    session = Session(settings, lambda text: say(text, colour=DOUBTFUL, err=True))
    status = _run(session, path, [program, *arguments], loader, sources)
    session.finish()
    _say_report(session, status)
    report = session.report
    if json_file:
        facts = {"program": [program, *arguments], "status": status}
        facts |= {"target": session.target and str(session.target), **report.to_json()}
        text = json.dumps({"version": JSON_VERSION, "command": "exec", **facts}, indent=2)
        write_atomically(json_file, f"{text}\n".encode())
    if report.errors:
        exit_with(BAD_INPUT)
    exit_with(128 - status if status < 0 else status or UNSOUND * bool(report.findings))


def _find(program: str) -> Path:
    """Find a file, or else a command."""
    path = Path(program)
    if not path.exists() and not (found := shutil.which(program)):
        raise Error(f"{program}: there is no such file, nor such a command")
    return path if path.exists() else Path(cast(str, found))


def _settings(loader: Loader, keeps_launches: bool, **given: Any) -> ProgramSettings:
    if given["only"] and not given["check"]:
        raise click.UsageError("give --check-only or --no-check, not both")
    if (given["options"] or given["verify"]) and not given["tool"]:
        raise click.UsageError("--set and --verify need --tool")
    tool = None
    if given["tool"]:
        protect(Path(given["tool"]))
        (entry,) = entry_points(group="gcnsim.exec", name="tool")
        tool = entry.load()(given["tool"], given["options"])
    names = "threads", "max_instructions", "host_timeout"
    options = cast(LaunchOptions, {name: given[name] for name in names if given[name] is not None})
    validate(options)
    host_timeout_of(options)
    optional_number(options, "max_instructions", 1)
    if len(saves := {n: path.absolute() for n, path in given["saves"]}) < len(given["saves"]):
        raise click.UsageError("--save names one launch twice")
    return ProgramSettings(
        target=None if loader.target is None else Target.requested(loader.target),
        compiler=loader.compiler,
        checks=given["only"] or given["check"],
        ignore=given["ignore"],
        lists_leaks=given["leaks"],
        kernels=given["kernels"],
        launches=given["launches"],
        tool=tool,
        verifies=given["verify"],
        timing=Machine(given["machine"]) if given["machine"] else given["timing"],
        saves=saves,
        options=options,
        keeps_launches=keeps_launches,
    )


def _run(
    session: "Session", path: Path, arguments: list[str], loader: Loader, more: tuple[Path, ...]
) -> int:
    is_source = path.suffix.lower() in PROGRAM_SUFFIXES
    if (more or loader.options) and not is_source:
        raise Error(f"--with and --cflags are for HIP source, which {path} is not")
    if path.suffix.lower() == ".py":
        from gcnsim.programs.triton.script import run_script

        return run_script(session, path, arguments)
    from gcnsim.programs.server import hip_library, run_program

    if not is_source:
        return run_program(session, path, arguments)
    with TemporaryDirectory(prefix="gcnsim-") as folder:
        how = loader.options, loader.compiler, str(session.target) if session.target else None
        built = build_program([path, *more], Path(folder), hip_library, *how)
        return run_program(session, built, arguments)


def _say_report(session: "Session", status: int) -> None:
    report = session.report
    for each in report.tools:
        say(each, err=True)
    if session.settings.timing:
        say(report.timing_table(), err=True)
    for line in report.repeats():
        say(line, err=True)
    if status < 0:
        cause = f"{signal.strsignal(-status)} (signal {-status})"
        hint = "; did it use device memory on the host?" * (-status == signal.SIGSEGV)
        say(f"the program was ended: {cause}{hint}", colour=BAD, err=True)
    colour = DOUBTFUL if report.findings or report.errors else GOOD
    say(report.summary(session.target), colour=colour, subject="gcnsim", err=True)
