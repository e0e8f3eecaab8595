"""Finds polls: loads that a loop repeats until another wave changes what they read."""

from collections.abc import Iterator
from typing import NamedTuple

from gcnsim.analysis.loops import nested_cycles
from gcnsim.check.log import Site
from gcnsim.check.races.dataflow import BasicBlock, Dataflow, Sources
from gcnsim.isa import EXEC, Instruction, Register, Trait, Unit


class Poll(NamedTuple):
    """The load in a waiting loop, and whether the loop invalidates the cache that serves it."""

    site: Site
    invalidates: bool


def polls_in(flow: Dataflow, sources: Sources) -> dict[int, Poll]:
    """Return the polls by pc. A first trip that lies before its loop maps to the loop's poll."""
    graph = {pc: block.successors for pc, block in flow.blocks.items()}
    polls: dict[int, Poll] = {}
    for cycle in nested_cycles(graph, flow.entry):
        blocks = [flow.blocks[pc] for pc in cycle.nodes]
        leaving = 0
        for block in blocks:
            if not cycle.nodes.issuperset(block.successors):
                leaving |= flow.branches.get(block.sites[-1].pc, 0)
        polls |= {poll.site.pc: poll for poll in _polls_of(blocks, leaving, sources)}
    for block in flow.blocks.values() if polls else ():
        for site in block.sites:
            if site.pc not in polls and sources.loads.get(site.pc, 0) & flow.steering:
                later = (polls[each] for each in flow.soon_after(site.pc) if each in polls)
                same = (poll for poll in later if _is_repeated(site.instruction, poll.site))
                if poll := next(same, None):
                    polls[site.pc] = poll
    return polls


def _polls_of(loop: list[BasicBlock], leaving: int, sources: Sources) -> Iterator[Poll]:
    """Yield the loads of one address whose value ends the loop.

    A compiler hoists any other such load, unless the loop has a barrier, or a store that may alias.
    """
    deciding = [
        (block, site)
        for block in loop
        for site in block.sites
        if sources.loads.get(site.pc, 0) & leaving
    ]
    body = [site.instruction for block in loop for site in block.sites] if deciding else []
    if any(each.semantic == "s_barrier" for each in body):
        return
    written = {register for each in body for register in each.writes}
    stored = {each.unit is Unit.LDS for each in body if each.access and each.access.kind == "store"}
    for block, site in deciding:
        unit = site.instruction.unit
        if (unit is Unit.LDS) not in stored and written.isdisjoint(_address_inputs(block, site)):
            cleaners = {each.unit for each in body if Trait.INVALIDATE in each.traits}
            yield Poll(site, (Unit.SMEM if unit is Unit.SMEM else Unit.VMEM) in cleaners)


def _address_inputs(block: BasicBlock, load: Site) -> set[Register]:
    """Return the registers from which a block forms a load's address."""
    needed = set(_address_of(load.instruction))
    for _, earlier in reversed(block.sites[: block.sites.index(load)]):
        if not needed.isdisjoint(earlier.writes):
            if earlier.access:
                break
            needed = needed - earlier.writes | earlier.reads - {*EXEC.dwords()}
    return needed


def _address_of(access: Instruction) -> Iterator[Register]:
    for role, operand in access.operands.items():
        if isinstance(operand, Register) and "data" not in role and role != "vdst":
            yield from operand.dwords()


def _is_repeated(load: Instruction, poll: Site) -> bool:
    def place(each: Instruction) -> object:
        return each.semantic, each.modifiers.get("offset"), [*_address_of(each)]

    return place(load) == place(poll.instruction)
