"""Which records go straight on to the next, and so spare a return to the scheduler's loop.

The loop must know where a wave stopped, and may only end a turn between instructions. So a chain
holds no record that can stop, and once it has finished an instruction it takes only whole ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gcnsim.semantics.handlers import Handler


class Link(NamedTuple):
    goes_on: bool
    retires: int  # instructions that finish from this record to the end of its chain


def _may_stop(handler: Handler) -> bool:
    is_direct_branch = "target" in handler.parameters and "wave" not in handler.parameters
    return handler.steers and not is_direct_branch


def links(handlers: Sequence[Handler], finishing: Sequence[bool]) -> list[Link]:
    """For consecutive records. `finishing` marks the last of each instruction."""
    found = [Link(False, finishing[-1])]
    for n in reversed(range(len(handlers) - 1)):
        later = found[-1].retires
        can_go_on = not handlers[n].steers and not _may_stop(handlers[n + 1])
        goes_on = can_go_on and (later > 0 or not finishing[n])
        found.append(Link(goes_on, finishing[n] + later * goes_on))
    return found[::-1]
