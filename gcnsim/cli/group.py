"""The start-up, error handling and exit status of `gcnsim` and `gcn-instrument`."""

import atexit
import gc
import io
import sys
import traceback
import warnings
from contextlib import suppress
from typing import Any, NoReturn

import click

from gcnsim.cli.output import BAD, DOUBTFUL, say, visible
from gcnsim.errors import Error, KernelFault, out_of_memory

UNSOUND, BAD_INPUT = 1, 2
_CRASHED = 70  # EX_SOFTWARE. Python's own 1 would blame the kernel.
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def exit_with(status: int) -> NoReturn:
    click.get_current_context().exit(status)


class CommandGroup(click.Group):
    """A click group that turns exceptions into messages and exit statuses."""

    def __init__(self, name: str, **options: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(name, context_settings=settings, **options)
        click.version_option(package_name="gcnsim", prog_name=name)(self)

    def invoke(self, context: click.Context) -> None:
        atexit.register(gc.freeze)  # or a tenth of a short run goes on collecting numba's modules
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may not be UTF-8
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                super().invoke(context)
        except (click.exceptions.Exit, click.Abort):
            raise
        except click.ClickException as error:
            error.message = visible(error.message)  # type: ignore[misc]
            raise
        except (Exception, KeyboardInterrupt) as error:
            exit_with(_explain(error))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}", colour=DOUBTFUL, err=True)


def _explain(error: BaseException) -> int:
    """Print an error, and return the exit status for it."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again at exit, and complain
    match error:
        case KernelFault():
            say(error, colour=BAD, err=True)
            return UNSOUND
        case BrokenPipeError():
            return _PIPE_CLOSED
        case Error() | OSError():
            say(f"error: {error}", colour=BAD, err=True)
            return BAD_INPUT
        case MemoryError():
            say(f"error: {out_of_memory(error)}", colour=BAD, err=True)
            return BAD_INPUT
        case KeyboardInterrupt():
            say("\ninterrupted", err=True)
            return _INTERRUPTED
    say(f"{traceback.format_exc()}This is a bug in gcnsim.", err=True)
    return _CRASHED
