"""Names and reads the source files of a line table."""

from contextlib import suppress
from pathlib import Path

# A code object may name any path, and only source belongs in a report.
_SUFFIXES = {
    *(".s", ".asm", ".ll", ".cl", ".hip", ".cu", ".c", ".cc", ".cpp", ".cxx", ".py"),
    *(".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl"),
}
_LARGEST = 16 << 20  # bytes


def place_of(path: str, number: int) -> str:
    """Name a line, as "vadd.cl:14"."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return f"{name}:{number}"


def source_text(path: str) -> list[str]:
    """Return a file's present lines, or none if it is not source that can be read here."""
    file = Path(path)
    with suppress(OSError):
        if file.suffix.lower() in _SUFFIXES and file.is_file() and file.stat().st_size <= _LARGEST:
            return [line.decode("utf-8-sig", "replace") for line in file.read_bytes().splitlines()]
    return []
