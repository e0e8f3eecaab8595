"""What a service answers to a request: a reply, or an error that blames the kernel."""

from typing import NamedTuple

Reply = tuple[int, int]


class RequestOrigin(NamedTuple):
    """The packet and the lane that a request came in."""

    status: range  # the addresses in the packet's header that its sender polls
    lane: int


class BadRequest(Exception):
    """The kernel asked for something that cannot be done. The launch reports it as a trap."""

    origin: RequestOrigin | None = None
