"""Lowers an instruction to micro-ops by way of its unit's module, or refuses it."""

from collections.abc import Callable
from functools import cache

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate import (
    buffer,
    conversions,
    lds,
    matrix,
    memory,
    packed,
    scalar,
    scalar_memory,
    vector,
)
from gcnsim.isa import FLAT_SCRATCH, Instruction, Trait, Unit
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import VOP3P
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.semantics.state import VSKIP

_REFUSED = {
    Trait.GRAPHICS: "it belongs to the graphics pipeline, which is not simulated",
    Trait.TRAP_HANDLER: "only a trap handler may run it, and trap handlers are not simulated",
    Trait.WAVE_SYNC: "global wave sync needs the global data share. Only a cooperative launch"
    " has that, and only its barrier is simulated",
}
_Lowering = Callable[[Emitter, Instruction], None]


def is_skipped(instruction: Instruction, mode: int) -> bool:
    return bool(mode & VSKIP) and instruction.unit not in Unit.SCALAR


def lower(out: Emitter, instruction: Instruction) -> None:
    """Emit the instruction's micro-ops, or raise `DeferredFault` if it cannot run."""
    if is_skipped(instruction, out.mode):
        out.emit("s_nop")
        return
    if instruction.semantic == "ds_gws_barrier" and out.config.is_cooperative:
        out.emit("ds_gws_barrier", out.rows(instruction.operands["addr"]))
        return
    reason, family = _plan(instruction.form)
    if reason := reason or instruction.violation:
        raise DeferredFault(reason)
    is_fixed = out.config.processor.family.flat_scratch is FlatScratch.ARCHITECTED
    if is_fixed and not instruction.writes.isdisjoint(FLAT_SCRATCH.dwords()):
        raise DeferredFault("on this processor only hardware can write FLAT_SCRATCH")
    family(out, instruction)


@cache
def _plan(form: Form) -> tuple[str | None, _Lowering]:
    """Return the reason why a form can never run, if there is one, and what lowers it."""
    reasons = [reason for trait, reason in _REFUSED.items() if trait in form.traits]
    if form.unit is Unit.IMAGE:
        reasons.append("images and samplers are not simulated")
    if form.semantic == "ds_ordered_count":
        reasons.append("it needs the global data share, and HSA gives a kernel none")
    if form.semantic == "v_mfma_ld_scale_b32":
        reasons.append("it must stand just before an MFMA of the type f8f6f4")
    return next(iter(reasons), None), _family(form)


def _family(form: Form) -> _Lowering:
    if form.unit is Unit.LDS:
        return lds.lower
    if form.access:
        by_space = {"scalar": scalar_memory.lower, "buffer": buffer.lower}
        return by_space.get(form.access.space, memory.lower_flat)
    if form.unit not in Unit.VECTOR:  # cache control, like the scalar opcodes, is just its handler
        return scalar.lower
    if form.matrix:
        return matrix.lower
    if form.conversion:
        return conversions.lower
    is_vop3p = form.layout is VOP3P and Trait.AGPR_MOVE not in form.traits
    return packed.lower if is_vop3p or Trait.PACKED in form.traits else vector.lower
