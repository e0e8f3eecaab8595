"""Defines the errors that decoding and encoding raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from gcnsim.errors import Error


class DecodeError(Error):
    """The bytes are not an instruction of the target."""


class EncodeError(Error):
    """The instruction that was asked for cannot be expressed."""


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """Put the name of an instruction, operand or modifier before an EncodeError's message."""
    try:
        yield
    except EncodeError as error:
        raise EncodeError(f"{part}: {error}") from None
