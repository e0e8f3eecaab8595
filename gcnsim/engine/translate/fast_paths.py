"""Adds a fast path to each plain load and store, in runs that nothing observes."""

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import Ahead, MicroOp
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import Access

_KINDS = "global", "lds", "bounded_lds", "buffer"
_FAST_PATHS = {HANDLERS[f"address_{kind}"]: HANDLERS[f"fast_{kind}"] for kind in _KINDS}


def add_fast_paths(out: Emitter) -> None:
    """Put a micro-op before each access that, if all lanes are in bounds, jumps to its move."""
    for access in out.accesses:
        handler = _FAST_PATHS.get(access.address.handler)
        if not handler or access.kind is Access.ATOMIC or access.is_formatted:
            continue
        first = out.index_of(access.address)
        if out.micro_ops[first + 2] is access.move:  # or it would skip what prepares the data
            words = access.address.named_words | access.translation.named_words
            words["move"] = Ahead(3)
            fast_path = MicroOp(handler, tuple(words[name] for name in handler.word_names))
            out.micro_ops.insert(first, fast_path)
