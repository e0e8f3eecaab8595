"""Keep object files, and summaries of the sources, in the user's cache folder.

Processes share it without a lock: files are written atomically, and two writers of one name agree.
Other CPUs and other releases may share it too, so their files are deleted only after long disuse.
"""

import contextlib
import hashlib
import os
import time
from pathlib import Path

import platformdirs

from gcnsim.errors import Error
from gcnsim.files import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size
_KEY = "[0-9a-f]" * 16  # a pattern for a folder's name, and for the digest in a file's
_SUFFIXES = "o", "bc", "txt"
_LONGEST_DISUSE = 30 * 24 * 3600  # seconds


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Cache:
    """The subfolder that belongs to one key. Its files are named `<name>.<short hash>.<suffix>`."""

    def __init__(self, key: str) -> None:
        root = os.environ.get("GCNSIM_CACHE_DIR") or platformdirs.user_cache_dir("gcnsim")
        self.folder = Path(root, short_hash(key.encode()))
        self._is_swept = False
        _mark_used(self.folder)

    def prune(self) -> None:
        """Delete the folders of other keys that have long been unused."""
        for folder in list(self.folder.parent.glob(_KEY)):
            with contextlib.suppress(OSError):
                if folder == self.folder or not _is_disused(folder):
                    continue
                for pattern in (*(f"*.{_KEY}.{each}" for each in _SUFFIXES), f".{_KEY}.partial"):
                    for file in list(folder.glob(pattern)):
                        file.unlink()
                folder.rmdir()  # which fails if it holds anything that is not ours

    def read(self, name: str) -> bytes | None:
        with contextlib.suppress(OSError):
            stored = (path := self.folder / name).read_bytes()
            digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == self._digest(name, code):
                _mark_used(path)
                return code
        return None

    def write(self, name: str, code: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot make {self.folder}: {error.strerror}") from None
        write_atomically(self.folder / name, self._digest(name, code) + code)
        if not self._is_swept:
            self._is_swept = True
            self._sweep()

    def _sweep(self) -> None:
        """Delete the files that have long been unused: old builds, and other kernels' strips."""
        with contextlib.suppress(OSError):
            files = (file for each in _SUFFIXES for file in self.folder.glob(f"*.{_KEY}.{each}"))
            for outdated in filter(_is_disused, list(files)):
                outdated.unlink()

    def try_write(self, name: str, code: bytes) -> None:
        with contextlib.suppress(Error):  # without a cache, the next run is only slower
            self.write(name, code)

    def _digest(self, name: str, code: bytes) -> bytes:
        """Checksum a file with its name: damaged or misplaced code would crash the process."""
        return hashlib.sha256(f"{self.folder.name}/{name}".encode() + code).digest()


def _mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):  # the cache may be read-only
        os.utime(path)


def _is_disused(path: Path) -> bool:
    return not path.is_symlink() and time.time() - path.stat().st_mtime > _LONGEST_DISUSE
