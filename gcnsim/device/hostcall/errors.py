"""How the services blame a kernel."""

from typing import NamedTuple


class Origin(NamedTuple):
    """The packet and the lane that a request came in."""

    status: range  # the addresses in the packet's header that its sender polls
    lane: int


class BadRequest(Exception):
    """The kernel asked for something that cannot be done. The launch reports it as a trap."""

    origin: Origin | None = None
