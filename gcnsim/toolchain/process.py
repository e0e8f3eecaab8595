"""Runs the toolchain's programs."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gcnsim.errors import CodeObjectError

# clang's driver survives a crash of the compiler proper.
_CRASH = re.compile(r"^PLEASE submit a bug|failed (due to signal|with exit code)", re.MULTILINE)
_LAST_WORDS = re.compile(r"^(?:fatal error|LLVM ERROR): .*", re.MULTILINE)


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
    if not result.returncode:
        return
    program = result.args[0]
    if result.returncode < 0 or _CRASH.search(result.stderr):
        summary = f"{program} crashed on {source}: try other options, or another compiler"
        raise CodeObjectError("\n".join([summary, *_LAST_WORDS.findall(result.stderr)]))
    report = result.stderr.rstrip() or f"{program} ended with status {result.returncode}"
    raise CodeObjectError(f"{source} does not compile:\n{report}")


def as_argument(path: Path) -> str:
    """Spelled so that it cannot be taken for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)
