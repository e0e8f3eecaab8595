"""Runs the toolchain's programs."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gcnsim.errors import CodeObjectError

# clang's driver survives a crash of the compiler proper.
_CRASH = re.compile(r"^PLEASE submit a bug|failed (due to signal|with exit code)", re.MULTILINE)
_LAST_WORDS = re.compile(r"^(?:fatal error|LLVM ERROR): .*", re.MULTILINE)

Result = subprocess.CompletedProcess[bytes]


def run(command: Sequence[str], stdin: bytes = b"", folder: Path | None = None) -> Result:
    try:
        return subprocess.run(command, input=stdin, cwd=folder, capture_output=True)
    except (OSError, ValueError) as error:
        report = f"cannot run {command[0]}: {error}".encode(errors="replace")
        return subprocess.CompletedProcess(command, 1, b"", report)


def check(result: Result, source: Path, error: type[Exception] = CodeObjectError) -> bytes:
    """Return what the program printed, unless it failed."""
    if not result.returncode:
        return result.stdout
    program = result.args[0]
    errors = result.stderr.decode(errors="replace").replace("<stdin>", str(source))
    if result.returncode < 0 or _CRASH.search(errors):
        summary = f"{program} crashed on {source}: try other options, or another compiler"
        raise CodeObjectError("\n".join([summary, *_LAST_WORDS.findall(errors)]))
    report = errors.rstrip() or f"{program} ended with status {result.returncode}"
    raise error(f"{source} does not compile:\n{report}")


def as_argument(path: Path) -> str:
    """Spell a path so that it cannot be taken for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)
