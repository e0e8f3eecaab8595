"""Finds polls: loads that a loop repeats until another wave changes what they read."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gcnsim.analysis.constants import Known, address_in, known_after
from gcnsim.analysis.loops import nested_cycles
from gcnsim.check.races.static.dataflow import BasicBlock, Dataflow
from gcnsim.isa import EXEC, Instruction, Register, Unit
from gcnsim.rules.explanations import Site


class Poll(NamedTuple):
    """The load in a waiting loop, and whether the loop invalidates the cache that serves it."""

    site: Site
    invalidates: bool


def polls_in(flow: Dataflow) -> dict[int, Poll]:
    """Return the polls by pc. A first trip that lies before its loop maps to the loop's poll."""
    graph = {pc: block.successors for pc, block in flow.blocks.items()}
    loops = (cycle.nodes for cycle in nested_cycles(graph, flow.entry))
    polls = {poll.site.pc: poll for loop in loops for poll in _polls_of(flow, loop)}
    for pc in flow.accesses.keys() - polls.keys() if polls else ():
        if flow.sources.loads.get(pc, 0) & flow.steering:
            later = (polls[each] for each in flow.soon_after(pc) if each in polls)
            first = Site(pc, flow.instructions[pc])
            if poll := next((each for each in later if _repeats(flow, each.site, first)), None):
                polls[pc] = poll
    return polls


def _polls_of(flow: Dataflow, loop: set[int]) -> Iterator[Poll]:
    """Yield the loads of one address whose value ends the loop.

    A compiler hoists any other such load, unless the loop has a barrier, or a write that may alias.
    A write does not count if the load also decides a branch within the loop, which may guard it.
    """
    blocks, loads = [flow.blocks[pc] for pc in loop], flow.sources.loads
    leaving = within = 0
    for block in blocks:
        taint = flow.branches.get(block.sites[-1].pc, 0)
        if loop.issuperset(block.successors):
            within |= taint
        else:
            leaving |= taint
    deciding = [(b, site) for b in blocks for site in b.sites if loads.get(site.pc, 0) & leaving]
    body = [site.instruction for block in blocks for site in block.sites] if deciding else []
    if any(each.semantic == "s_barrier" for each in body):
        return
    written = {register for each in body for register in each.writes}
    stored = {each.unit is Unit.LDS for each in body if each.access and not each.destinations}
    cleaners = {each.unit for each in body if each.invalidates}
    for block, site in deciding:
        unit = site.instruction.unit
        only_waits = (unit is Unit.LDS) not in stored or loads[site.pc] & within
        if only_waits and written.isdisjoint(_address_inputs(block, site)):
            yield Poll(site, (Unit.SMEM if unit is Unit.SMEM else Unit.VMEM) in cleaners)


def _address_inputs(block: BasicBlock, load: Site) -> set[Register]:
    """Return the registers from which a block forms a load's address."""
    needed = set(_address_of(load.instruction))
    for _, earlier in reversed(block.sites[: block.sites.index(load)]):
        if not needed.isdisjoint(earlier.writes):
            if earlier.access and not _loads_a_constant(earlier):
                break
            needed = needed - earlier.writes | earlier.reads - {*EXEC.dwords()}
    return needed


def _loads_a_constant(access: Instruction) -> bool:
    """A compiler may load the address of an imported variable anew on each trip."""
    return (
        access.unit is Unit.SMEM and bool(access.destinations) and not access.modifiers.get("glc")
    )


def _address_of(access: Instruction) -> Iterator[Register]:
    for role, operand in access.operands.items():
        if isinstance(operand, Register) and "data" not in role and role != "vdst":
            yield from operand.dwords()


def _repeats(flow: Dataflow, poll: Site, load: Site) -> bool:
    """Say whether two loads have their address in the same registers, or from the same import."""

    def place(site: Site, imports: Mapping[Register, int]) -> object:
        each = site.instruction
        parts = [imports.get(register, register) for register in _address_of(each)]
        return each.semantic, each.modifiers.get("offset"), parts

    if place(load, {}) == place(poll, {}):
        return True
    return place(load, _imports_at(flow, load)) == place(poll, _imports_at(flow, poll))


def _imports_at(flow: Dataflow, site: Site) -> dict[Register, int]:
    """Return the registers that a site's block has loaded from near the code, and from where."""
    sites = next(block.sites for block in flow.blocks.values() if site in block.sites)
    known: Known = {}
    imports: dict[Register, int] = {}
    for pc, each in sites[: sites.index(site)]:
        imports = {register: at for register, at in imports.items() if register not in each.writes}
        is_pointer = each.semantic == "s_load_dwordx2" and "soffset" not in each.operands
        if is_pointer and (base := address_in(known, each.operands["sbase"])) is not None:
            start = base + each.modifiers["offset"]
            imports |= {register: start + 4 * n for n, register in enumerate(sorted(each.writes))}
        known = known_after(known, pc, each, {})
    return imports
