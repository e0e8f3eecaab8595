"""The options that describe a launch."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gcnsim.campaign.sweeps import Sweep
from gcnsim.cli.paths import FILE, protect
from gcnsim.cli.results import ignore_option
from gcnsim.cli.sources import libraries_option
from gcnsim.formats.launches import (
    EXTENTS,
    GIVEN_KEYS,
    NUMBERS,
    Fill,
    LaunchRequest,
    launch_request,
)
from gcnsim.formats.saved_launches import is_saved_launch
from gcnsim.formats.values import FORMS
from gcnsim.timing.parameters import BUILT_IN


def _extent(text: str) -> str:
    numbers = text.replace("{n}", "1")
    if not re.fullmatch(r"(?!0x)\d+( *[,x] *\d+)*", numbers):  # 0x10 would be 0 by 10
        raise click.BadParameter(f"write it as 256 or 16,16, not {text}")
    return text


def _symbol(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise click.BadParameter(f"write it as NAME=VALUE, such as counts=int32:16, not {text}")
    return name, value


machine_option = click.option(
    "--machine",
    type=FILE,
    metavar="NAME|FILE",
    help=f"Count cycles on {', '.join(BUILT_IN)}, or the chip in a TOML file.",
)


def _sizes(extent: str) -> list[int | str]:
    return [part.strip() if "{n}" in part else int(part) for part in re.split("[,x]", extent)]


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
    def wrapped(**options: Any) -> None:
        request = _reader(options)(dict)
        command(request=request, symbols=request.symbols, **options)

    return _with_options(wrapped)


def with_sized_launch(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `sizes`, and `request_for`, which puts one of them in the place of {n}."""

    @click.option(
        "--sizes",
        type=_ascending,
        default="64,256,1024,4096",
        show_default=True,
        metavar="N,N...",
        help="The values of {n}.",
    )
    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        read = _reader(options)

        def request_for(n: int) -> LaunchRequest:
            return read(lambda settings: next(Sweep({"n": n}).fill(settings))[0])

        symbols = request_for(options["sizes"][0]).symbols
        command(request_for=request_for, symbols=symbols, **options)

    return _with_options(wrapped)


def _ascending(text: str) -> list[int]:
    if not re.fullmatch(r" *[1-9]\d{0,17}( *, *[1-9]\d{0,17})* *", text):  # 1,024 is not two sizes
        raise click.BadParameter(f"write them as 64,256,1024, not {text}")
    return sorted({*map(int, text.split(","))})


def _reader(options: dict[str, Any]) -> Callable[[Fill], LaunchRequest]:
    """Take a launch's options out of a command's, and return a function that reads the launch."""
    launch, machine, only = (options.pop(key) for key in ("launch", "machine", "only"))
    first = options.get("file") or options.get("original")
    if first and is_saved_launch(first):
        if launch:
            raise click.UsageError(f"{first} is a launch already, and takes no launch file")
        launch = first
    elif launch and is_saved_launch(launch):
        raise click.UsageError(f"{launch} has its own code, so give it in place of {first}")
    values = {key: options.pop(key) for key in GIVEN_KEYS if key in options}
    given = {key: value for key, value in values.items() if value not in (None, ())}
    if "symbols" in given:
        given["symbols"] = dict(given["symbols"])
    if only:
        if given.get("check") is False:
            raise click.UsageError("give --check-only or --no-check, not both")
        given["check"] = only
    extents = {name: given[name] for name in EXTENTS if name in given}
    given |= {name: _sizes(extent) for name, extent in extents.items()}

    def read(fill: Fill) -> LaunchRequest:
        request = launch_request(launch, machine, given, Path(), fill)
        for name, extent in extents.items():
            _refuse_thousands(name, extent, request.options.get("block"))
        protect(*request.inputs)
        return request

    return read


def _with_options(command: Callable[..., None]) -> Callable[..., None]:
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
        click.option("--timing", is_flag=True, default=None, help="Count cycles."),
        machine_option,
        click.option(
            "--sample", is_flag=True, default=None, help="Time only a sample of a long launch."
        ),
        click.option(
            "--host-timeout",
            type=float,
            metavar="SECONDS",
            help="For which waves may wait on pinned memory.",
        ),
        libraries_option,
        click.option(
            "--symbol",
            "symbols",
            type=_symbol,
            multiple=True,
            metavar="NAME=VALUE",
            help="An array, written as for --arg, for a variable that the code imports.",
        ),
    ]
    return functools.reduce(lambda done, option: option(done), reversed(options), command)
