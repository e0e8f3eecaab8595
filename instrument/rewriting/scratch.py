"""Chooses how inserted code reaches scratch in a given kernel."""

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import RegisterSet, effects, extent, sgpr
from gcnsim.codeobject import Descriptor
from gcnsim.codeobject.region import align_up
from gcnsim.isa import Constant, Operand, Register
from gcnsim.isa.registers import NUMBERED_SGPRS
from instrument.assembler import has_op
from instrument.rewriting.frame import has_fixed_base
from instrument.rewriting.trampolines import MOST_PAIRS

_MOST_INITIAL_SGPRS = 21


def is_steady(descriptor: Descriptor, graph: CallGraph) -> bool:
    """Tell whether FLAT_SCRATCH only ever holds the base of the wave's scratch."""
    is_written = graph.effects.writes & registers.FLAT_SCRATCH
    return not is_written or _sets_flat_scratch_as_compilers_do(descriptor, graph)


def own_buffer(
    descriptor: Descriptor, graph: CallGraph, used: RegisterSet, is_usable: bool
) -> Register | None:
    """Choose four SGPRs above `used` for a MUBUF descriptor, or None to use `scratch_*`.

    MUBUF suits a kernel that uses it for its own frame, or whose FLAT_SCRATCH is not usable. With
    a dynamic stack it saves moving FLAT_SCRATCH at every site.
    """
    sets_flat_scratch = graph.effects.writes & registers.FLAT_SCRATCH
    prefers_mubuf = descriptor.dynamic_stack or (descriptor.scratch_size and not sets_flat_scratch)
    if has_room_for_a_buffer(used) and (prefers_mubuf or not is_usable or needs_a_buffer()):
        return sgpr(_start_above(used), 4)
    if not is_usable:
        raise Refusal(
            "inserted code needs scratch, but FLAT_SCRATCH holds something of the kernel's own,"
            " and there are no SGPRs left for a buffer descriptor"
        )
    return None


def needs_a_buffer() -> bool:
    return not has_op("scratch_load_dword")


def has_room_for_a_buffer(used: RegisterSet) -> bool:
    fits = _start_above(used) + 4 + 2 * MOST_PAIRS <= NUMBERED_SGPRS
    return fits and not has_fixed_base()  # which has no descriptor to give


def _start_above(used: RegisterSet) -> int:
    return align_up(max(extent(used, "s"), _MOST_INITIAL_SGPRS), 4)


def _sets_flat_scratch_as_compilers_do(descriptor: Descriptor, graph: CallGraph) -> bool:
    """Tell whether each write stores what the prologue does: the base plus the wave's offset."""
    base = descriptor.user_sgprs.get("flat_scratch_init")
    offset = descriptor.system_sgprs.get("private_segment_wavefront_offset")
    first, root = graph.root.blocks[0], graph.root
    if base is None or offset is None or any(root.pc in each.successors for each in root.blocks):
        return False
    low, high = isa.FLAT_SCRATCH.dwords()
    # For each register that still holds an initial value, the register in which that arrived.
    origins: dict[Operand, Operand] = {each: each for each in map(sgpr, (base, base + 1, offset))}
    origins[Constant(0)] = Constant(0)
    proper, has_carry = set(), False
    for pc, instruction, _ in first.steps:
        sources = {origins.get(source) for source in instruction.sources}
        sum_ = instruction.semantic, instruction.destinations, sources
        is_low = sum_ == ("s_add_u32", (low,), {sgpr(base), sgpr(offset)})
        if is_low or (has_carry and sum_ == ("s_addc_u32", (high,), {sgpr(base + 1), Constant(0)})):
            proper.add(pc)
        has_carry = is_low or (has_carry and not effects(instruction).writes & registers.SCC)
        origins = {key: value for key, value in origins.items() if key not in instruction.writes}
        if instruction.semantic == "s_mov_b32" and (origin := sources.pop()):
            origins[instruction.destinations[0]] = origin
        if instruction.indexed or pc in root.callees:
            break
    return all(
        (function is root and step.pc in proper)
        or not effects(step.instruction).writes & registers.FLAT_SCRATCH
        for function in graph.functions.values()
        for step in function.steps
    )
