"""Read TOML files, and write output files atomically."""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from gcnsim.errors import Error, LaunchError

_LARGEST_SETTINGS = 1 << 20


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_SETTINGS + 1)
        if len(data) > _LARGEST_SETTINGS:
            raise ValueError(f"a {kind} has at most {_LARGEST_SETTINGS:,} bytes")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise LaunchError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise LaunchError(f"{path} is not UTF-8, as TOML must be") from None
    except (ValueError, RecursionError) as error:
        raise LaunchError(f"{path}: {error}") from None


def read_versioned_toml(path: Path, kind: str, supported: int) -> dict[str, Any]:
    """Read a file whose `version` key, which is removed, must be the supported one."""
    settings = read_toml(path, kind)
    if (version := settings.pop("version", 1)) != supported:
        raise LaunchError(f"{path} has version {version!r}, and this release reads {supported}")
    return settings


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing. However that ends, `path` holds its old or its whole new content."""
    real = Path(os.path.realpath(path))  # a link stays, and its target is replaced
    partial = real.parent / f".{os.urandom(8).hex()}.partial"
    try:
        if real.exists() and not real.is_file():
            raise Error(f"cannot write {path}: it is not a regular file")
        try:
            with partial.open("xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    partial.chmod(real.stat().st_mode & 0o777)
                yield file
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    with atomically(path) as file:
        file.write(data)
