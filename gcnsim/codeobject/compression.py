"""Decompresses streams, without ever producing much more than they declare."""

import zlib

import zstandard

from gcnsim.codeobject.region import FileRegion

MAX_INFLATED_SIZE = 1 << 31
_MOST_EXPANSION, _FREE_EXPANSION = 1000, 64 << 20  # a factor, and bytes on top of it

# zstd can expand its input 32,768 times, so this bounds how far a lying size can be overrun.
_CHUNK_SIZE = 1024


class Allowance:
    """The number of bytes that one file may still decompress to. It stops a compression bomb."""

    def __init__(self, file: FileRegion) -> None:
        self._file = file
        self._left = self._limit = _MOST_EXPANSION * len(file) + _FREE_EXPANSION

    def spend(self, size: int) -> None:
        if size > MAX_INFLATED_SIZE:
            raise self._file.error(
                f"it decompresses to {size:,} bytes, and the limit is {MAX_INFLATED_SIZE:,}"
            )
        self._left -= size
        if self._left < 0:
            raise self._file.error(
                f"it decompresses to more than {self._limit:,} bytes, the limit for a file of"
                f" {len(self._file):,}: build it without compression"
            )


def inflate(
    packed: FileRegion, method: str, size: int, enough: int | None = None
) -> tuple[bytearray, int]:
    """Return the `size` bytes that a stream holds, and the stream's own length.

    With `enough`, it stops as soon as it has that many bytes.
    """
    if method not in ("zlib", "zstd"):
        raise packed.error(f"compression method {method} is not supported")
    stream = (zlib if method == "zlib" else zstandard.ZstdDecompressor()).decompressobj()
    data = bytearray()
    position = 0
    while not stream.eof and len(data) <= size:
        if enough is not None and len(data) >= enough:
            return data, position
        chunk = packed.view[position : position + _CHUNK_SIZE]
        if not chunk:
            raise packed.error(f"truncated: the {method} stream ends early")
        try:
            data += stream.decompress(chunk)
        except (zlib.error, zstandard.ZstdError) as error:
            raise packed.error(f"corrupt {method} stream: {error}") from None
        position += len(chunk)
    if len(data) != size:
        raise packed.error(
            f"corrupt: the {method} stream does not hold the declared {size:,} bytes"
        )
    return data, position - len(stream.unused_data)
