"""Takes what a `Call` or a `Code` returns to a wave variable, or to a register of the kernel."""

from gcnsim import isa
from gcnsim.analysis.registers import RegisterSet, set_of, vgpr
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Register
from instrument.assembler import op
from instrument.assembly import Listing, restore_scc, scalar_move
from instrument.rewriting import wave_variables
from instrument.rewriting.trampolines import Trampoline
from instrument.snippets.bodies import Body
from instrument.snippets.values import WaveVariable


def returned_by(body: Body, result: WaveVariable | Register) -> Register:
    """Return the VGPRs in which a body leaves its result."""
    room = result.count if isinstance(result, Register) else 2
    if not body.signature:
        return vgpr(0, room)
    if not (kind := body.signature.result):
        raise CodeObjectError(f"{body.name} returns nothing, so it has no result")
    if kind.dwords > room:
        raise CodeObjectError(f"{body.name} returns {kind.size} bytes, too many for {result}")
    return vgpr(0, kind.dwords)


class Delivery:
    """Moves a result from the VGPRs `returned`. Make it before the arguments are loaded.

    A register keeps its value in the lanes that do not run. So if it is among the `clobbered`, or
    the vector ALU cannot write it, a stand-in holds it meanwhile.
    """

    def __init__(
        self,
        trampoline: Trampoline,
        returned: Register,
        result: WaveVariable | Register,
        clobbered: RegisterSet,
    ) -> None:
        self._trampoline, self._returned, self._result = trampoline, returned, result
        self._stand_in = None
        if isinstance(result, Register) and (
            result.file not in ("s", "v", "a") or set_of(result) & clobbered
        ):
            is_vector = result.file in ("v", "a")
            self._stand_in = trampoline.lend("v" if is_vector else "s", result.count, lasting=True)
            trampoline.run(_copy(self._stand_in, result), "all" if is_vector else "active")

    def after_the_body(self) -> Listing:
        if isinstance(self._result, WaveVariable):
            pair, keep = wave_variables.pair_for(self._trampoline, self._result.number)
            return _copy(pair, self._returned) + keep
        return _copy(self._stand_in or self._result, self._returned)

    def finish(self) -> None:
        if self._stand_in and isinstance(self._result, Register):
            is_vector = self._stand_in.file == "v"
            self._trampoline.run(_copy(self._result, self._stand_in), "all" if is_vector else None)


def _copy(to: Register, source: Register) -> Listing:
    """Copy between any two files. A narrower value is extended with zeros."""
    if to == isa.SCC:
        return [restore_scc(source)]
    if to.file not in ("v", "a") and source.file not in ("v", "a") and _are_aligned(to, source):
        return [scalar_move(to, source)]
    sources: list[Register | int] = [*source.dwords(), 0]
    return [_move(*each) for each in zip(to.dwords(), sources, strict=False)]


def _are_aligned(*pairs: Register) -> bool:
    return all(each.index % each.count == 0 for each in pairs)


def _move(to: Register, source: Register | int) -> bytes:
    origin = source.file if isinstance(source, Register) else None
    if to.file == "a":
        return op("v_accvgpr_write_b32", to, source)
    if to.file == "v":
        return op("v_accvgpr_read_b32" if origin == "a" else "v_mov_b32", to, source)
    return op("v_readfirstlane_b32" if origin == "v" else "s_mov_b32", to, source)
