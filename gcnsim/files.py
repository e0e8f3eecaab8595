"""Writing output files."""

import os
from pathlib import Path

from gcnsim.errors import Error


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    """Whatever happens, `path` holds either what it held or all of `data`."""
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error
