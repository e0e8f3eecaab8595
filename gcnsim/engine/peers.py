"""What a launch is told of the other streams and host threads that may write to its memory."""

from enum import Enum, auto


class Outlook(Enum):
    """Whether anything may yet change the memory on which all of a launch's waves wait."""

    HOPELESS = auto()
    POSSIBLE = auto()  # a host thread is running, so the launch waits for up to its `host_timeout`
    LIKELY = auto()  # other work is making progress, so it waits for as long as that takes


class Peers:
    """The company that a launch has. By default it has none."""

    earlier_cycles = 0  # by which the device's clock has advanced in earlier launches

    def after_slice(self, has_worked: bool) -> None:
        """Hear whether any wave did more than wait. Raising an exception ends the launch."""

    def outlook(self) -> Outlook:
        return Outlook.HOPELESS


ALONE = Peers()
