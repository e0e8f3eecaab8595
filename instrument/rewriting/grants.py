"""Lends registers to inserted code, and raises the kernel's grants as far as that needs.

The special registers are the top six of the SGPR grant: from the top down VCC, XNACK_MASK and
FLAT_SCRATCH. They move up when the grant grows, so a numbered register never overlaps one. So do
the AGPRs, where they follow the VGPRs in one file.
"""

import math
from itertools import islice

from gcnsim.analysis import registers
from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.liveness import may_index_vgprs
from gcnsim.analysis.registers import NUMBERED, RegisterSet, extent, first, pairs_in, set_of
from gcnsim.codeobject import Descriptor, KernelInfo, occupancy
from gcnsim.codeobject.descriptor import ACCUM_UNIT, SGPR_UNIT
from gcnsim.codeobject.region import align_up
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES, Processor, processor_named
from gcnsim.isa.processors.description import Agprs, FlatScratch
from gcnsim.rules.registers import counts_in


class Grant:
    """A kernel's register grant. `compiled` is its descriptor from before any instrumentation."""

    def __init__(self, descriptor: Descriptor, compiled: Descriptor, graph: CallGraph) -> None:
        self._sgpr_grant, self._vgpr_grant = descriptor.sgpr_grant, descriptor.vgpr_grant
        effects = graph.effects
        if cause := grant_violation(descriptor, effects):
            raise Refusal(cause)
        self._processor = processor_named(descriptor.target.processor)
        self._accum_offset = descriptor.accum_offset
        self._needed = self.pinned = 0

        self.indexable = self._granted_by(descriptor, effects.writes)  # what M0 may select
        self.foreign = (  # what an unknown callee may use
            self._granted_by(compiled, effects.writes) | registers.SCALAR_DATA & ~NUMBERED
        )
        self.held = effects.named  # all that the kernel may use
        if graph.calls_through_pointers:
            self.held |= self.foreign
        if any(each.indexed for each in graph.instructions):
            self.held |= self.indexable
        elif may_index_vgprs(graph):
            self.held |= self.indexable & registers.VECTORS

        specials = effects.named
        is_architected = self._processor.family.flat_scratch is FlatScratch.ARCHITECTED
        if graph.calls_through_pointers or is_architected:
            specials |= registers.FLAT_SCRATCH
        if descriptor.target.xnack is not False:
            specials |= registers.XNACK_MASK  # hardware writes it when it replays an access
        self._reserved = self._depth(specials)
        # A kernel that never writes VCC may be using those two registers by their numbers.
        self._vcc = registers.VCC if effects.writes & registers.VCC else 0

    def _granted_by(self, descriptor: Descriptor, written: RegisterSet) -> RegisterSet:
        sgprs, vgprs, agprs = counts_in(descriptor)
        top = min(sgprs, self._processor.registers.highest_sgpr_top)
        return first(top - self._depth(written), "s") | first(vgprs, "v") | first(agprs, "a")

    def _depth(self, used: RegisterSet) -> int:
        return max((depth for each, depth in _depths(self._processor) if used & each), default=0)

    def _vectors_up_to(self, count: int) -> RegisterSet:
        """Return the VGPRs and AGPRs that a grant of this size can have."""
        match self._processor.registers.agprs:
            case Agprs.AFTER_VGPRS:
                vgprs = max(count - self.agpr_count, 0)
                return first(vgprs - vgprs % ACCUM_UNIT, "v") | first(self.agpr_count, "a")
            case Agprs.OWN_FILE:
                return first(count, "v") | first(count, "a")
        return first(count, "v")

    def reserve_specials(self, used: RegisterSet) -> None:
        """Make room for the special registers among those that inserted code uses."""
        if depth := self._depth(used):
            self._reserved, self._vcc = max(self._reserved, depth), registers.VCC
            self.claim(self.held & NUMBERED)

    def claim(self, needed: RegisterSet) -> None:
        self._needed |= needed

    def pin(self, pinned: RegisterSet) -> None:
        """Claim registers for the wave's whole life."""
        self.claim(pinned)
        self.pinned |= pinned

    @property
    def scalars(self) -> RegisterSet:
        """The scalar registers that can be lent without raising the grant any further."""
        needed = align_up(self.sgpr_count, self._processor.family.sgpr_granule)
        top = min(max(self._sgpr_grant, needed), self._processor.registers.highest_sgpr_top)
        return (first(top - self._reserved, "s") | self._vcc) & ~self.pinned

    @property
    def vectors(self) -> RegisterSet:
        needed = align_up(self.vgpr_count, self._processor.family.vgpr_granule)
        return self._vectors_up_to(max(self._vgpr_grant, needed)) & ~self.pinned

    def affordable(self, waves: int) -> RegisterSet:
        """Return the SGPRs and VGPRs that a grant can have, if so many waves share a SIMD."""
        unit, family = self._processor.compute_unit, self._processor.family
        sgprs, vgprs = unit.sgprs // waves, unit.vgprs // waves
        top = min(sgprs - sgprs % family.sgpr_granule, self._processor.registers.highest_sgpr_top)
        vectors = self._vectors_up_to(vgprs - vgprs % family.vgpr_granule)
        return first(top - self._reserved, "s") | vectors & registers.VGPRS

    def lend_pairs(self, count: int, *preferences: RegisterSet) -> list[Register]:
        """Lend up to `count` aligned pairs, from each of the sets in turn."""
        pairs: list[Register] = []
        for available in preferences:
            available &= (NUMBERED | self._vcc) & ~self.pinned & ~set_of(*pairs)
            pairs += islice(pairs_in(available), count - len(pairs))
        self.claim(set_of(*pairs))
        return pairs

    @property
    def sgpr_count(self) -> int:
        """The SGPRs that inserted code needs. As in metadata, the special registers count."""
        return extent(self._needed, "s") + self._reserved

    @property
    def agpr_count(self) -> int:
        return extent(self._needed | self.held, "a")

    @property
    def vgpr_count(self) -> int:
        """The figure that grants the VGPRs and AGPRs in use, whether they share a file or not."""
        if self._accum_offset and self.agpr_count:
            return self._first_agpr + self.agpr_count
        return max(extent(self._needed, "v"), self.agpr_count)

    @property
    def _first_agpr(self) -> int:
        return max(
            align_up(extent(self._needed | self.held, "v"), ACCUM_UNIT), self._accum_offset or 0
        )

    def applied_to(self, descriptor: Descriptor) -> Descriptor:
        vgpr_unit = self._processor.family.vgpr_granule
        needed = {
            "granulated_wavefront_sgpr_count": (self.sgpr_count - 1) // SGPR_UNIT,
            "granulated_workitem_vgpr_count": (self.vgpr_count - 1) // vgpr_unit,
        }
        if self._accum_offset:
            needed["accum_offset"] = self._first_agpr // ACCUM_UNIT - 1
        return descriptor.replace(**{k: max(descriptor.fields[k], v) for k, v in needed.items()})


def waves_that_fit(kernel: KernelInfo, descriptor: Descriptor) -> int:
    """Return the most waves that share a SIMD, in any launch of the kernel."""
    if kernel.required_workgroup_size:
        fit = occupancy(descriptor, kernel.usual_workgroup_size)
    else:
        fit = occupancy(descriptor.replace(group_segment_fixed_size=0), LANES)
    assert fit is not None
    return max(fit.waves_per_simd, 1)


def largest_workgroup(kernel: KernelInfo, descriptor: Descriptor) -> int:
    """Return the most work-items whose registers fit one compute unit."""
    waves = occupancy(descriptor.replace(group_segment_fixed_size=0), LANES)
    assert waves is not None
    most = LANES * waves.workgroups_per_cu
    required = math.prod(kernel.required_workgroup_size or ())
    if required > most:
        raise Refusal(
            f"it requires workgroups of {required}, and with {descriptor.vgpr_grant} VGPRs"
            f" only {most} work-items fit"
        )
    return most


def _depths(processor: Processor) -> list[tuple[RegisterSet, int]]:
    """List each special register, with how far below the top of the SGPR grant it begins."""
    return [(first(2, name), depth) for name, depth in processor.registers.below_top.items()]


def grant_violation(descriptor: Descriptor, effects: registers.RegisterEffects) -> str | None:
    """Describe any register number whose meaning would change if the grant grew."""
    processor = processor_named(descriptor.target.processor)
    sgprs, vgprs, agprs = counts_in(descriptor)
    top = min(sgprs, processor.registers.highest_sgpr_top)
    if descriptor.accum_offset and not effects.named & registers.AGPRS:
        vgprs += agprs  # since VGPR numbers go on into them
    for file, granted in (("s", top), ("v", vgprs), ("a", agprs)):
        if (end := extent(effects.named, file)) > granted:
            return f"it uses {file}{end - 1}, and its grant has only {granted} {file.upper()}GPRs"
    for special, depth in _depths(processor):
        alias = effects.named & NUMBERED & 0b11 << top - depth
        if alias and effects.writes & special:
            return (
                f"it uses s{alias.bit_length() - 1}, which in its grant of {top} SGPRs is also"
                " a special register that it writes"
            )
    return None
