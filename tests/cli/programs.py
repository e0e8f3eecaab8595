"""The two commands, and ways to run them that click's runner does not have."""

import os
import pty
import re
import shlex
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout, suppress

import pytest

import gcnsim.cli
import instrument.cli
from tests.support.kernels import EXAMPLES, built

PROGRAMS = {program.name: program for program in (gcnsim.cli.main, instrument.cli.main)}


def on_a_terminal(line, status=0, encoding="utf-8", bars=False):
    """What the command sends to a real one. Bars that it wipes again depend on what is cached."""
    name, *arguments = shlex.split(line)
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 100))
    with ThreadPoolExecutor() as pool:
        shown = pool.submit(_read_until_closed, screen)
        with (
            os.fdopen(device, "w", encoding=encoding) as terminal,
            redirect_stdout(terminal),
            redirect_stderr(terminal),
            pytest.raises(SystemExit) as ended,
        ):
            PROGRAMS[name](arguments)
    text = shown.result().decode(encoding).replace("\r\n", "\n")
    assert ended.value.code == status, text
    return text if bars else re.sub("\r.*\r", "", text)


def _read_until_closed(screen):
    data = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):
        while chunk := file.read(1 << 16):
            data += chunk
    return data


def hasty():
    """divergent.s without its wait for memory."""
    return built((EXAMPLES / "divergent.s").read_text().replace("s_waitcnt vmcnt(0)", ""), ".s")
