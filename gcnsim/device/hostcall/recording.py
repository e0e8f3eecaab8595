"""The user's hostcall services, made to run once however often a launch is repeated."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from gcnsim.device.hostcall.replies import Reply
from gcnsim.device.hostcall.services import Service

ServiceCall = tuple[int, ...]  # a service's number, and one lane's words


class Recording:
    """Remembers replies, so that each launch's nth call with some arguments gets the same."""

    def __init__(self, services: Mapping[int, Service]) -> None:
        self._services = services
        self._replies: dict[ServiceCall, list[Reply]] = {}

    def services(self, calls: Counter[ServiceCall]) -> dict[int, Service]:
        """Return the services for one launch, whose calls are counted in `calls`."""
        return {number: partial(self._answer, calls, number) for number in self._services}

    def _answer(self, calls: Counter[ServiceCall], *call: int) -> Reply:
        replies = self._replies.setdefault(call, [])
        if calls[call] == len(replies):
            replies.append(self._services[call[0]](*call[1:]))
        calls[call] += 1
        return replies[calls[call] - 1]
