"""The prologue, which asks hardware for what inserted code needs and hides that from the kernel.

Each user SGPR that is enabled shifts the later ones, so they are moved back to where they were.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

from gcnsim import isa
from gcnsim.analysis.registers import SCC, first, sgpr, vgpr
from gcnsim.codeobject import Descriptor
from gcnsim.codeobject.descriptor import USER_SGPRS
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES
from gcnsim.isa.processors.description import FlatScratch
from instrument.assembler import current_processor, op
from instrument.assembly import Item, Listing, add_to
from instrument.rewriting import frame
from instrument.rewriting.frame import ScratchFrame
from instrument.rewriting.sites import KernelSetting, PatchSite
from instrument.rewriting.trampolines import Insertion, Trampoline, in_trampolines
from instrument.snippets import context

_WAVE_OFFSET = "private_segment_wavefront_offset"
_SCRATCH_BASES = ("private_segment_buffer", "flat_scratch_init")


class Prologue(Insertion):
    """The code that sets up the frame, and stores the `captured` keys of `context` in it.

    `hidden_offset` is where the hidden arguments begin in the kernarg segment.
    """

    def __init__(self, own: ScratchFrame, captured: Collection[str], hidden_offset: int) -> None:
        self._old, self._frame, self._hidden_offset = own.descriptor, own, hidden_offset
        self._processor = current_processor()
        self._captured = {*captured} - (set() if own.buffer else {"flat_scratch_init"})

    @cached_property
    def descriptor(self) -> Descriptor:
        """The descriptor with the needed registers enabled, but with its old grants and sizes."""
        names = {_source_of(name) for name in self._captured - {*context.WORKITEM_IDS}}
        if not frame.has_fixed_base():
            names.add("private_segment_buffer" if self._frame.buffer else "flat_scratch_init")
        elif self._frame.bases:
            names.add("private_segment_size")
        axes = [n for n, name in enumerate(context.WORKITEM_IDS) if name in self._captured]
        new = self._old.replace(
            enable_private_segment=1,
            enable_vgpr_workitem_id=max([self._old.workitem_id_dimensions - 1, *axes]),
            **{f"enable_sgpr_{name}": 1 for name in names},
        )
        count = sum(USER_SGPRS[name] for name in new.user_sgprs)
        return new.replace(user_sgpr_count=max(count, self._old.user_sgpr_count))

    def listing(self, setting: KernelSetting) -> Listing:
        new = self.descriptor
        self.read = first(new.user_sgpr_count + len(new.system_sgprs), "s")
        self.read |= first(self._processor.id_registers(new.workitem_id_dimensions), "v")
        setting.grant.claim(self.read)
        entry = setting.graph.root.pc
        # SCC has no value yet, even if liveness says that it may be read.
        site = PatchSite(entry, (setting.liveness.before(entry, entry) | self.read) & ~SCC, setting)
        return [*self._reach_scratch(), *in_trampolines(site, [self]), *self._move_back()]

    def _reach_scratch(self) -> Listing:
        if frame.has_fixed_base():
            return []
        if buffer := self._frame.buffer:
            return self._for_this_wave(buffer, "private_segment_buffer")
        base = self._for_this_wave(isa.FLAT_SCRATCH, "flat_scratch_init")
        return [*base, *add_to(isa.FLAT_SCRATCH, self._frame.displacement)]

    def _for_this_wave(self, result: Register, name: str) -> Listing:
        """Add the wave's offset to a scratch base, which hardware gives to all waves alike."""
        base = _place(self.descriptor, name)
        low, high, *rest = zip(result.dwords(), base.dwords(), strict=False)
        wave_offset = _place(self.descriptor, _WAVE_OFFSET)
        if (
            name == "flat_scratch_init"
            and self._processor.family.flat_scratch is FlatScratch.OFFSET
        ):
            (size, units), (offset, lane_size) = result.dwords(), base.dwords()
            return [
                op("s_add_u32", units, offset, wave_offset),
                op("s_lshr_b32", units, units, 8),
                op("s_mov_b32", size, lane_size),
            ]
        return [
            op("s_add_u32", *low, wave_offset),
            op("s_addc_u32", *high, 0),
            *(op("s_mov_b32", *each) for each in rest),
        ]

    def emit(self, trampoline: Trampoline) -> None:
        if self._frame.bases:
            size = _place(self.descriptor, "private_segment_size")
            trampoline.run(self._frame.find_bases(size, trampoline.lend("s")), "all")
        if not self._captured and not self._frame.variables:
            return
        row, body = trampoline.lend("v"), Listing()
        if scalars := sorted(self._captured & context.LANES_OF.keys()):
            pair = trampoline.lend("s", 2)
            body += [part for name in scalars for part in self._into_lanes(name, row, pair)]
            body += trampoline.store([(row, frame.CONTEXT)])
        if self._captured.intersection(context.WORKITEM_IDS):
            body += [*self._packed_ids(row), *trampoline.store([(row, frame.WORKITEM_IDS)])]
        if zeros := range(self._frame.variable(0), self._frame.variable(self._frame.variables), 4):
            body += [op("v_mov_b32", row, 0), *trampoline.store([(row, each) for each in zeros])]
        trampoline.run(body, "all")

    def _packed_ids(self, row: Register) -> Iterator[bytes]:
        count = self._processor.id_registers(self.descriptor.workitem_id_dimensions)
        last, *others = map(vgpr, reversed(range(count)))
        yield op("v_mov_b32", row, last)
        for ids in others:
            yield op("v_lshlrev_b32", row, context.WORKITEM_ID_BITS, row)
            yield op("v_or_b32", row, ids, row)

    def _into_lanes(self, name: str, row: Register, pair: Register) -> Iterator[Item]:
        dwords = [*_place(self.descriptor, _source_of(name)).dwords()]
        if name in _SCRATCH_BASES:
            yield from self._for_this_wave(pair, name)
            dwords[:2] = pair.dwords()
        elif name == "hidden_arguments":
            yield op("s_mov_b64", pair, sgpr(dwords[0].index, 2))
            yield from add_to(pair, self._hidden_offset)
            dwords[:2] = pair.dwords()
        for dword, lane in zip(dwords, context.LANES_OF[name], strict=True):
            yield op("v_writelane_b32", row, dword, lane)

    def _move_back(self) -> Listing:
        old, listing = self._old, Listing()
        for name in (*old.user_sgprs, *old.system_sgprs):
            was, now = _place(old, name), _place(self.descriptor, name)
            if was != now:
                moves = zip(was.dwords(), now.dwords(), strict=True)
                listing += [op("s_mov_b32", *move) for move in moves]
            if name in _SCRATCH_BASES:
                listing += add_to(sgpr(was.index, 2), LANES * self._frame.shift)
            elif name == "private_segment_size":
                listing.append(op("s_sub_u32", was, was, self._frame.size))
        axes = old.workitem_id_dimensions
        if self._processor.packs_workitem_ids and axes < self.descriptor.workitem_id_dimensions:
            mask = (1 << axes * context.WORKITEM_ID_BITS) - 1
            listing.append(op("v_and_b32", vgpr(0), mask, vgpr(0)))
        return listing


def _source_of(name: str) -> str:
    return "kernarg_segment_ptr" if name == "hidden_arguments" else name


def _place(descriptor: Descriptor, name: str) -> Register:
    return sgpr((descriptor.user_sgprs | descriptor.system_sgprs)[name], USER_SGPRS.get(name, 1))
