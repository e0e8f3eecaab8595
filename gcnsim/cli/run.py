"""The `gcnsim run` command, which launches a kernel and shows the buffers that changed."""

import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np

from gcnsim.api.arguments import Packed, explicit_arguments
from gcnsim.api.module import Kernel
from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import GOOD, example, json_option, say, say_json, say_output
from gcnsim.cli.paths import FILE, check_outputs
from gcnsim.cli.results import launch_or_report_fault, say_findings
from gcnsim.cli.sources import Loader, one_kernel, with_loader
from gcnsim.codeobject.names import short_name
from gcnsim.errors import KernelFault, LaunchError
from gcnsim.files import atomically
from gcnsim.formats.launches import LaunchRequest
from gcnsim.formats.reports import run_json
from gcnsim.formats.values import array_digest
from gcnsim.profile.figures import sampling


@click.command(
    epilog=example(
        "gcnsim run examples/vadd.cl --grid 2 --block 256 --save c=c.npy",
        "-a float32:512=range -a float32:512=1 -a float32:512 -a 512",
    )
)
@click.argument("file", type=FILE)
@with_launch
@click.option(
    "--save",
    multiple=True,
    metavar="ARG=FILE",
    help="Write a buffer, by position or name, as .npy.",
)
@with_loader
@json_option
def run(
    file: Path, request: LaunchRequest, save: tuple[str, ...], loader: Loader, as_json: bool
) -> None:
    """Run a kernel, and show the buffers that it changed."""
    kernel = one_kernel(loader.load(file), request.kernel)
    names = dict(enumerate(argument.name for argument in explicit_arguments(kernel.info)))
    buffers = {
        n: value for n, value in enumerate(request.arguments) if isinstance(value, np.ndarray)
    }
    allocations = kernel.module.device.allocations  # which only a saved launch has
    for n, value in enumerate(request.arguments):
        address = int.from_bytes(value.data, "little") if isinstance(value, Packed) else 0
        if found := allocations.holding(address):
            buffers[n] = found.array[address - found.address :]
    outputs = [_output(each, kernel, {n: names.get(n) for n in buffers}) for each in save]
    check_outputs(*(path for _, path in outputs))
    labels = {n: f"argument {n}" + (f" ({names[n]})" if names.get(n) else "") for n in buffers}
    arrays = {labels[n]: array for n, array in buffers.items()}
    arrays |= {f"the variable {name}": array for name, array in request.symbols.items()}
    before = {label: array_digest(array) for label, array in arrays.items()}

    try:
        result = launch_or_report_fault(
            kernel.name,
            as_json,
            lambda: kernel.launch_and_unload(request.arguments, request.options),
        )
    except KernelFault:
        _point_at_debugger()
        raise

    for position, path in outputs:
        with atomically(path) as stream:
            # Given a real file, NumPy writes through C, and misses an error in the last block.
            np.save(SimpleNamespace(write=stream.write), buffers[position])
    changed = [label for label, array in arrays.items() if array_digest(array) != before[label]]
    if as_json:
        changes = {
            "changed": [n for n in buffers if labels[n] in changed],
            "changed_symbols": [n for n in request.symbols if f"the variable {n}" in changed],
        }
        say_json({"kernel": kernel.name, "fault": None, **run_json(result), **changes})
    else:
        say_output(result.stdout)
        say(f"{short_name(kernel.name)}: {result.instructions:,} wave-instructions")
        if timing := result.timing:
            microseconds = f"{timing.seconds * 1e6:,.2f} microseconds"
            where = timing.machine.name + sampling(timing)
            say(f"{result.cycles:,} cycles, {microseconds} on {where}")
        if arrays and not changed:
            say("no buffer changed")
        for label in changed:
            start, array = f"{label} = ", arrays[label]
            say(start + np.array2string(array, threshold=16, prefix=start, max_line_width=100))
        say_findings(result)
        if result.checked and not result.findings:
            none = "no other findings" if result.ignored else "no findings"
            say(f"{none}; checked {', '.join(result.checked)}", colour=GOOD)
    if result.findings:
        if not as_json:
            _point_at_debugger()
        exit_with(UNSOUND)


def _point_at_debugger() -> None:
    """Suggest `gcnsim debug` after all other output, if a person is reading it."""
    if sys.stderr.isatty():
        hint = "to stop there, give the same launch to gcnsim debug"
        click.get_current_context().find_root().call_on_close(lambda: say(hint, err=True))


def _output(written: str, kernel: Kernel, names: dict[int, str | None]) -> tuple[int, Path]:
    argument, _, path = written.partition("=")
    for position, name in names.items():
        if path and argument in (str(position), name):
            return position, Path(path)
    buffers = ", ".join(f"{n} ({name})" if name else str(n) for n, name in names.items()) or "none"
    raise LaunchError(
        f"--save {written}: write ARG=FILE; the buffers of {short_name(kernel.name)} are {buffers}"
    )
