"""Puts a shortcut past those steps of a load or store that are apart for the sake of observers."""

from gcnsim.engine.emitter import Ahead, MicroOp
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.memory import transfer

_SHORTCUTS = {
    (f"address_{space}", f"check_{space}"): HANDLERS[f"locate_{space}"]
    for space in ("global", "lds", "buffer")
}


def with_shortcuts(steps: list[MicroOp]) -> list[MicroOp]:
    longer: list[MicroOp] = []
    for step in steps:
        if step.handler.function.__module__ == transfer.__name__:
            longer[-2:-2] = _past(*longer[-2:])
        longer.append(step)
    return longer


def _past(first: MicroOp, second: MicroOp) -> list[MicroOp]:
    shortcut = _SHORTCUTS.get((first.handler.name, second.handler.name))
    if shortcut is None:
        return []
    words = first.named_words | second.named_words | {"located": Ahead(3)}
    return [MicroOp(shortcut, tuple(words[name] for name in shortcut.word_names))]
