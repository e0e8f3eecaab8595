"""Runs the toolchain's programs."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from gcnsim.errors import CodeObjectError


def run(
    command: Sequence[str], stdin: str = "", folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            input=stdin,
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, ValueError) as error:
        return subprocess.CompletedProcess(command, 1, "", f"cannot run {command[0]}: {error}")


def check(result: subprocess.CompletedProcess[str], source: Path) -> None:
    if result.returncode:
        report = result.stderr.rstrip() or f"{result.args[0]} ended with status {result.returncode}"
        raise CodeObjectError(f"{source} does not compile:\n{report}")


def as_argument(path: Path) -> str:
    """Spelled so that it cannot be taken for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)
