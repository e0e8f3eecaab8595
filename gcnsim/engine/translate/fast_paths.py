"""Adds a fast path to each access that has one."""

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import Ahead, MicroOp
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import Access

_KINDS = "global", "lds", "bounded_lds", "buffer", "scratch"
_FAST_PATHS = {HANDLERS[f"address_{kind}"]: HANDLERS[f"fast_{kind}"] for kind in _KINDS}


def add_fast_paths(out: Emitter, is_observed: bool) -> None:
    """Put a micro-op before each access that, if all lanes are in bounds, does its first two."""
    for access in out.accesses:
        handler = _FAST_PATHS.get(access.address.handler)
        if not handler or access.is_formatted:
            continue
        first = out.index_of(access.address)
        if out.micro_ops[first + 1] is access.translation:  # or it would skip an observer
            words = access.address.named_words | access.translation.named_words
            words |= {"lists": is_observed or access.kind is Access.ATOMIC, "onward": Ahead(3)}
            fast_path = MicroOp(handler, tuple(words[name] for name in handler.word_names))
            out.micro_ops.insert(first, fast_path)
