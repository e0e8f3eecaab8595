"""The options that describe a launch."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gcnsim.cli.paths import FILE, protect
from gcnsim.formats.launches import EXTENTS, KEYS, NUMBERS, launch_request
from gcnsim.formats.values import FORMS

_SIZES = {"grid": None, "global_size": None}  # either overrides a launch file's other one


def _extent(text: str) -> list[int]:
    if not re.fullmatch(r"(?!0x)\d+( *[,x] *\d+)*", text):  # 0x10 would be 0 by 10
        raise click.BadParameter(f"write it as 256 or 16,16, not {text}")
    return [int(part) for part in re.split("[,x]", text)]


def with_launch(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapped(launch: Path | None, machine: Path | None, **rest: Any) -> None:
        values = {key: rest.pop(key) for key in (*KEYS, "timing") if key in rest}
        given = {key: value for key, value in values.items() if value not in (None, ())}
        if given.keys() & _SIZES.keys():
            given = _SIZES | given
        request = launch_request(launch, machine, given, Path())
        protect(*request.inputs)
        command(request=request, **rest)

    def flag(name: str) -> str:
        return "--" + name.replace("_", "-")

    options = [
        click.option("-l", "--launch", type=FILE, help="A TOML launch file. Options override it."),
        click.option("-k", "--kernel", metavar="NAME", help="Needed if there are several."),
        click.option(
            "-a",
            "--arg",
            "args",
            multiple=True,
            metavar="VALUE",
            help=f"The next argument: {FORMS}.",
        ),
        *(
            click.option(flag(n), type=_extent, metavar="X[,Y[,Z]]", help=h)
            for n, h in EXTENTS.items()
        ),
        *(click.option(flag(n), type=int, metavar="N", help=h) for n, h in NUMBERS.items()),
        click.option("--timing", is_flag=True, default=None, help="Count cycles, on an MI100."),
        click.option("--machine", type=FILE, help="Count cycles, on the chip in this TOML file."),
        click.option("--with", "libraries", type=FILE, multiple=True, help="Load this file too."),
    ]
    return functools.reduce(lambda done, option: option(done), reversed(options), wrapped)
