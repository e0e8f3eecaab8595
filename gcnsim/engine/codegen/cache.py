"""Object files, kept in the user's cache folder.

Processes share it without a lock: a file appears whole, and two that build one build the same.
Other CPUs and other releases may share it too, so their code is deleted only after long disuse.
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
_LONGEST_DISUSE = 30 * 24 * 3600  # seconds


class Cache:
    def __init__(self, key: str) -> None:
        root = os.environ.get("GCNSIM_CACHE_DIR") or platformdirs.user_cache_dir("gcnsim")
        self.folder = Path(root, hashlib.sha256(key.encode()).hexdigest()[:16])

    def prune(self) -> None:
        """Mark this folder as used, and delete the folders that have long not been."""
        _mark_used(self.folder)
        for folder in list(self.folder.parent.glob(_KEY)):
            with contextlib.suppress(OSError):
                if folder == self.folder or not _is_disused(folder):
                    continue
                for file in [*folder.glob(f"*.{_KEY}.o"), *folder.glob(f".{_KEY}.partial")]:
                    file.unlink()
                folder.rmdir()  # which fails if it holds anything that is not ours

    def read(self, name: str) -> bytes | None:
        with contextlib.suppress(OSError):
            stored = (self.folder / name).read_bytes()
            digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == self._digest(name, code):
                _mark_used(self.folder / name)
                return code
        return None

    def write(self, name: str, code: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot make {self.folder}: {error.strerror}") from None
        write_atomically(self.folder / name, self._digest(name, code) + code)
        with contextlib.suppress(OSError):
            builds = self.folder.glob(f"{name.rsplit('.', 2)[0]}.{_KEY}.o")
            for outdated in filter(_is_disused, list(builds)):
                outdated.unlink()

    def _digest(self, name: str, code: bytes) -> bytes:
        """An object that is damaged, or under another's name, would crash the process."""
        return hashlib.sha256(f"{self.folder.name}/{name}".encode() + code).digest()


def _mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):  # the cache may be read-only
        os.utime(path)


def _is_disused(path: Path) -> bool:
    return not path.is_symlink() and time.time() - path.stat().st_mtime > _LONGEST_DISUSE
