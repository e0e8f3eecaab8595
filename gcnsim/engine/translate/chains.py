"""Chains records: one handler jumps straight to the next, without a return to `record_loop`.

The loop must know where a wave stopped, so a chain holds no record that can stop one. It lets a
chain run only if all of it fits in the wave's turn, so chains change nothing but speed.
"""

import functools
from collections.abc import Sequence

from gcnsim.engine.codegen.native import handler_address
from gcnsim.engine.records import UNCHAINED, Chain, record_size
from gcnsim.semantics.handlers import Handler

_LONGEST = 2048  # bytes; a longer one would too often not fit


@functools.cache
def _may_stop(handler: Handler) -> bool:
    is_direct_branch = "target" in handler.parameters and "wave" not in handler.parameters
    return handler.is_terminator and not is_direct_branch


def chains(handlers: Sequence[Handler], retiring: Sequence[bool]) -> list[Chain]:
    """Return the `Chain` after each record. `retiring` marks the last of each instruction."""
    found = [UNCHAINED]
    for n in reversed(range(1, len(handlers))):
        size, retires = record_size(handlers[n]) + found[-1].size, retiring[n] + found[-1].retires
        ends = handlers[n - 1].is_terminator or _may_stop(handlers[n]) or size > _LONGEST
        found.append(UNCHAINED if ends else Chain(handler_address(handlers[n]), size, retires))
    return found[::-1]
