"""The options that describe a launch."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from gcnsim.cli.paths import FILE, protect
from gcnsim.cli.results import ignore_option
from gcnsim.cli.sources import libraries_option
from gcnsim.formats.launches import EXTENTS, KEYS, NUMBERS, launch_request
from gcnsim.formats.values import FORMS


def _extent(text: str) -> str:
    if not re.fullmatch(r"(?!0x)\d+( *[,x] *\d+)*", text):  # 0x10 would be 0 by 10
        raise click.BadParameter(f"write it as 256 or 16,16, not {text}")
    return text


def _sizes(extent: str) -> list[int]:
    return [int(part) for part in re.split("[,x]", extent)]


def _refuse_thousands(name: str, extent: str, block: object) -> None:
    """Refuse a size like 65,536, which could be one number, unless the block has several too."""
    has_several = isinstance(block, list) and len(block) > 1 and ",0" not in extent
    if re.fullmatch(r"\d{1,3}(,\d{3})+", extent) and not has_several:
        number, sizes = extent.replace(",", ""), "x".join(map(str, _sizes(extent)))
        raise click.UsageError(
            f"{_flag(name)} {extent} could be one size or several: write {number} or {sizes}"
        )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_launch(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapped(
        launch: Path | None, machine: Path | None, only: Sequence[str], **rest: Any
    ) -> None:
        values = {key: rest.pop(key) for key in (*KEYS, "timing") if key in rest}
        given = {key: value for key, value in values.items() if value not in (None, ())}
        if only:
            if given.get("check") is False:
                raise click.UsageError("give --check-only or --no-check, not both")
            given["check"] = only
        extents = {name: given[name] for name in EXTENTS if name in given}
        given |= {name: _sizes(extent) for name, extent in extents.items()}
        request = launch_request(launch, machine, given, Path())
        for name, extent in extents.items():
            _refuse_thousands(name, extent, request.options.get("block"))
        protect(*request.inputs)
        command(request=request, **rest)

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
            click.option(_flag(n), type=_extent, metavar="X[,Y[,Z]]", help=h)
            for n, h in EXTENTS.items()
        ),
        *(click.option(_flag(n), type=int, metavar="N", help=h) for n, h in NUMBERS.items()),
        click.option(
            "--check/--no-check",
            default=None,
            help="Look for missing waits, races and the like; the default.",
        ),
        click.option(
            "--check-only",
            "only",
            multiple=True,
            metavar="KIND",
            help='Look for this kind alone. "all" is every kind, with leaks.',
        ),
        ignore_option,
        click.option("--timing", is_flag=True, default=None, help="Count cycles, on an MI100."),
        click.option("--machine", type=FILE, help="Count cycles, on the chip in this TOML file."),
        libraries_option,
    ]
    return functools.reduce(lambda done, option: option(done), reversed(options), wrapped)
