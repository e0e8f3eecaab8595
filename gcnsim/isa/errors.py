"""What decoding and encoding raise."""

from gcnsim.errors import Error


class DecodeError(Error):
    """The bytes are not an instruction of the target."""


class EncodeError(Error):
    """The instruction that was asked for cannot be expressed."""
