"""The results file: a line of JSON for each job, added as it ends."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from gcnsim.campaign.jobs import job_key
from gcnsim.errors import Error
from gcnsim.files import write_atomically

RESULTS_VERSION = 1
_OPENING = b'{"version": %d, "name": ' % RESULTS_VERSION
_KEYS = {"name", "job", "sweep", "status", "message", "report", "seconds", "inputs"}

Result = dict[str, Any]


class Journal:
    """An open results file, with the latest result of each job."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._results = list(_read(path)) if path.exists() else []
        self.latest = {job_key(result): result for result in self._results}
        # This drops a torn last line, which would spoil the next.
        write_atomically(path, _lines(self._results))

    def add(self, fields: Mapping[str, Any]) -> None:
        result = {"version": RESULTS_VERSION, **fields}
        _append(self._path, [result])
        self._results.append(result)
        self.latest[job_key(result)] = result

    def keep_only(self, results: list[Result]) -> None:
        """Keep only these results. Outdated passes and failures move to a `.old` file."""
        kept = set(map(id, results))
        if old := [each for each in self._results if id(each) not in kept and each["inputs"]]:
            _append(self._path.with_name(f"{self._path.name}.old"), old)
        write_atomically(self._path, _lines(results))


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    path = path.resolve()  # a link is followed, and not replaced
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise Error(f"cannot write results to {path}: it must be a file, in a folder that exists")
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        with _explained(path):
            lock.acquire()
            journal = Journal(path)
        yield journal
    finally:
        lock.release()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise Error(f"another campaign is writing {path}") from None
    except OSError as error:
        raise Error(f"cannot keep results in {path}: {error.strerror}") from None


def _lines(results: Iterable[Result]) -> bytes:
    return "".join(json.dumps(result) + "\n" for result in results).encode()


def _append(path: Path, results: Iterable[Result]) -> None:
    with _explained(path), path.open("ab") as file:
        file.write(_lines(results))


def _read(path: Path) -> Iterator[Result]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                result = json.loads(line)
            except (ValueError, RecursionError):
                if not line.strip() or _is_torn(line):
                    continue
                result = None
            version = result.get("version") if isinstance(result, dict) else None
            if version not in (None, RESULTS_VERSION):
                raise Error(f"{path} has version {version!r}; this release reads {RESULTS_VERSION}")
            if version is None or not result.keys() >= _KEYS:
                raise Error(f"line {number} of {path} is not a result, so the file is left alone")
            yield result


def _is_torn(line: bytes) -> bool:
    """Tell whether a line is a result that a kill cut short. A power cut may add zeros."""
    return not line.endswith(b"\n") and _OPENING.startswith(line.rstrip(b"\0")[: len(_OPENING)])
