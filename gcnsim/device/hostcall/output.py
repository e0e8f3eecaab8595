"""What a kernel has printed, on either stream."""

from gcnsim.device.hostcall.formats import PrintfArguments, render
from gcnsim.device.hostcall.replies import BadRequest

MOST_OUTPUT = 32 << 20  # bytes


class Output:
    """The text that a launch has printed so far."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def printf(self, template: bytes, arguments: PrintfArguments) -> int:
        """Print all of the text or none, and return the number of bytes."""
        line = bytearray()
        for piece in render(template, arguments):
            line += piece
            if len(self._bytes) + len(line) > MOST_OUTPUT:
                raise BadRequest(f"the kernel prints more than {MOST_OUTPUT >> 20} MiB")
        self._bytes += line
        return len(line)

    @property
    def text(self) -> str:
        return self._bytes.decode(errors="backslashreplace")
