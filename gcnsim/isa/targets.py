"""The processors, each as the set of forms that it has."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gcnsim.errors import CodeObjectError
from gcnsim.isa.form import Form
from gcnsim.isa.tables import graphics, memory, packed, scalar, vector

_GFX906 = {"fma_mix", "dot", "fmac", "xnor"}
_FEATURES = {
    "gfx900": {"mad_mix"},
    "gfx906": _GFX906,
    "gfx908": _GFX906 | {"dot_accumulate", "pk_fmac", "mfma", "atomic_float_add"},
}
TARGETS = tuple(_FEATURES)


class FormName(NamedTuple):
    encoding: str
    opcode: int
    mnemonic: str


@cache
def table(target: str) -> dict[tuple[str, int], Form]:
    """A target's forms by encoding and opcode."""
    if target not in _FEATURES:
        raise CodeObjectError(f"no opcode table for {target}; there are {', '.join(TARGETS)}")
    features = _FEATURES[target]
    by_opcode: dict[tuple[str, int], Form] = {}
    for form in (
        *scalar.forms(),
        *vector.forms(features),
        *packed.forms(features),
        *memory.forms(features),
        *graphics.forms(),
    ):
        other = by_opcode.setdefault((form.layout.name, form.opcode), form)
        assert other is form, f"{form.mnemonic} and {other.mnemonic} share an opcode"
    return by_opcode


def forms(target: str = "gfx908") -> Iterator[FormName]:
    for (encoding, opcode), form in sorted(table(target).items()):
        yield FormName(encoding, opcode, form.mnemonic)
