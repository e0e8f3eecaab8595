"""What lockstep adds to the second kernel: places to park, and records of who wrote what."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from gcnsim.analysis.flow import FlowGraph
from gcnsim.compare.link import NOTES
from gcnsim.compare.maps.address_map import AddressMap
from gcnsim.compare.pair import Side
from gcnsim.compare.results.stores import StoreLog
from gcnsim.compare.results.writes import WriteMasks
from gcnsim.compare.signatures import Signatures
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MicroOp
from gcnsim.engine.observer import Block, Observer, stretches_in
from gcnsim.engine.raw_memory import struct_view
from gcnsim.isa import EXEC, Flow, Instruction, Trait, Unit
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import LANES, WAVE, offset_of

_POINTERS = np.dtype([("lanes", "i8", (LANES,))])
_MOST_ACCESSES = 16
_BRANCH = offset_of("branch", NOTES)
_HOST_BUFFERS = ("hidden_hostcall_buffer", "hidden_printf_buffer")
_IGNORES_EXEC = Trait.LANE_READ | Trait.LANE_SELECT | Trait.LANE_SWAP
_SEEN_BY_OTHERS = ("read_lds_direct", "interrupt")  # handlers, beside those of memory accesses


def is_ambient(instruction: Instruction) -> bool:
    """Say whether the instruction reads a clock, or where the hardware has put the wave."""
    is_hardware_id = Trait.GETREG in instruction.traits and not instruction.reads
    return is_hardware_id or Trait.CLOCK in instruction.traits


def runs_at_once(out: Emitter, instruction: Instruction) -> bool:
    """Say whether the candidate must run the instruction before another wave gets a turn."""
    is_seen = bool(out.accesses) or any(op.handler.name in _SEEN_BY_OTHERS for op in out.micro_ops)
    return is_seen or is_ambient(instruction)


def stretches_of(block: Block, may_pass: Callable[[int], bool]) -> Iterator[Block]:
    """Yield the stretches for which one meeting will do. `may_pass` is asked of each pc.

    Their rows are compared in the lanes of one EXEC, so none changes that, or reads other lanes.
    """

    def goes_on(out: Emitter, instruction: Instruction) -> bool:
        keeps_lanes = instruction.writes.isdisjoint(EXEC.dwords())
        return keeps_lanes and instruction.semantic != "s_getpc_b64" and may_pass(out.pc)

    for stretch in stretches_in(block, goes_on):
        if stretch[-1][1].unit is Unit.MATRIX or stretch[-1][1].traits & _IGNORES_EXEC:
            stretch.pop()
        if len(stretch) > 1:
            yield stretch


def _may_load_arguments(instruction: Instruction) -> bool:
    if not (access := instruction.access) or access.kind != "load":
        return False
    is_plain_scalar = access.space == "scalar" and access.addressing == "plain"
    return access.space in ("global", "flat") or is_plain_scalar


class Candidate(Observer):
    """The observer that parks the second kernel's waves, and notes who last wrote each register.

    Copies of original instructions leave no name. Given the same operands they give the same
    result, so none of them can be where a difference began.
    """

    def __init__(
        self, side: Side, address_map: AddressMap, graph: FlowGraph, link: np.ndarray
    ) -> None:
        self._map, self._graph, self._link = address_map, graph, link
        self._image, config, space = side.launch.kernel.image, side.launch.config, side.space
        self._notes = space.reserve(NOTES.itemsize)
        self.signatures = Signatures(config, space)
        link["notes"], link["notes_size"] = self._notes, self.signatures.end - self._notes
        self._pointers = space.reserve(_MOST_ACCESSES * _POINTERS.itemsize)
        self._access_counts: dict[int, int] = {}
        self._counts: dict[int, int] = {}  # of `_copies`
        self._passed: set[Emitter] = set()  # in the current block, those whose guard parks
        self.code_addresses: list[tuple[int, int]] = []
        self._host_slots: list[tuple[int, int, int]] = []
        self.stores, self.written = StoreLog(), WriteMasks(side.memory)

    def set_hosts_apart(self, running: RunningDispatch) -> None:
        """Give inserted code its own buffers behind the hidden arguments that lead to the host.

        In shared ones it would change what the kernel's own printf reads, harmlessly but visibly.
        """
        own, tool = running.host, running.host.for_a_tool()
        for argument in running.launch.kernel.info.arguments or ():
            if argument.kind in _HOST_BUFFERS and argument.size == 8:
                addresses = own.address_for(argument.kind), tool.address_for(argument.kind)
                self._host_slots.append(
                    (running.kernarg.extent.start + argument.offset, *addresses)
                )
        running.memory.add(*tool.buffers)

    def plan(self, block: Block) -> None:
        self._passed.clear()
        if block[0][0].failures_of(self):
            return
        for (first, instruction), *rest in stretches_of(block, lambda pc: self._copies(pc) > 1):
            first.guards.append(self._park(first.pc, instruction))
            first.guard(self, "guard_passes", self._notes, len(rest), rest[-1][0].pc)
            self._passed.update([first], (out for out, _ in rest))

    def _park(self, pc: int, instruction: Instruction) -> MicroOp:
        original = self._map.span_of(pc, instruction.size).old_address
        return MicroOp(HANDLERS["park"], (self._notes, original, pc, self._copies(pc)))

    def _copies(self, pc: int) -> int:
        """Count the meetings from `pc` on that have only copies of the original between them."""
        trail = []
        while pc not in self._counts and (following := self._after_copy(pc)):
            trail.append(pc)
            pc = following
        self._counts.update(zip(reversed(trail), count(self._counts.setdefault(pc, 1) + 1)))
        return self._counts[trail[0] if trail else pc]

    def _after_copy(self, pc: int) -> int | None:
        """Return the next pc, if a plain copy at `pc` leads straight to the next meeting."""
        instructions = self._graph.instructions
        copy = instructions.get(pc)
        if not copy or copy.flow is not Flow.NEXT or copy.semantic == "s_getpc_b64":
            return None
        after, span = instructions.get(pc + copy.size), self._map.span_of(pc, copy.size)
        if not after or not self._map.meeting_at(pc, copy.size) or self._calls_a_probe(pc - 4):
            return None
        is_next = self._map.meeting_at(pc + copy.size, after.size) == span.old_address + copy.size
        is_own = 0 <= pc - self._image.base < self._image.memory.size
        return pc + copy.size if is_own and is_next and self._map.is_copy(span, copy) else None

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        span = self._map.span_of(out.pc, instruction.size)
        has_moved = span.address != span.old_address
        is_call = instruction.flow in (Flow.CALL, Flow.INDIRECT_CALL)
        gives_pc = is_call or instruction.semantic == "s_getpc_b64"
        is_suspect = not self._map.is_copy(span, instruction) or (gives_pc and has_moved)
        is_suspect |= not 0 <= out.pc - self._image.base < self._image.memory.size  # probes call it
        is_met = span.old_size and self._map.is_met(span.old_address)
        is_last = out.pc + instruction.size == span.end
        if is_call and span.old_size and has_moved and is_last:
            self.pair_addresses(span.old_address + span.old_size, out.pc + instruction.size)
        if is_suspect:
            for observer in (self.stores, self.written, self.signatures):
                observer.observe(out, instruction)
        if not span.old_size and _may_load_arguments(instruction):
            self._show_tool_buffers(out)
        if is_met and span.is_one_for_one and runs_at_once(out, instruction):
            self._keep_pointers(out)
            out.emit("park", self._notes, 0, 0, 0)
        with out.inserting_at(0):
            if self._calls_a_probe(out.pc - 4):
                out.emit("replace_probe", self._notes, out.pc, 0)
            if is_met and out.pc == span.address and out not in self._passed:
                out.micro_ops.append(self._park(out.pc, instruction))
            if instruction.flow is not Flow.NEXT:
                out.emit("s_mov_b64", self._notes + _BRANCH, out.constant(out.pc))
            if self._calls_a_probe(out.pc):
                out.emit("replace_probe", self._notes, 0, out.pc + instruction.size)

    def pair_addresses(self, ours: int, theirs: int) -> None:
        """Let two addresses of code stand for each other. One of ours may have several copies."""
        self.code_addresses.append((ours, theirs))
        self._table = table = np.array(self.code_addresses, np.int64)
        self._link["returns"], self._link["return_count"] = table.ctypes.data, len(table)

    def last_meeting(self, candidate: int) -> int | None:
        """Return the pc at which the wave last met the original's."""
        return int(struct_view(candidate + self._notes, NOTES)["met"]) or None

    def last_branch(self, candidate: int) -> int | None:
        return int(struct_view(candidate + self._notes, NOTES)["branch"]) or None

    def source_of(self, candidate: int, pc: int, dword: int, dwords: int, lane: int) -> int | None:
        """Return the host address from which the load at `pc` has just taken one of its dwords."""
        if not (accesses := self._access_counts.get(pc)):
            return None
        number, within = divmod(dword, max(dwords // accesses, 1))
        place = self._pointers + number * _POINTERS.itemsize
        if number >= accesses - 1:
            place = offset_of("pointers", WAVE)
        return int(struct_view(candidate + place, _POINTERS)["lanes"][lane]) + 4 * within

    def _calls_a_probe(self, pc: int) -> bool:
        return pc in self._graph.callees and not self._map.span_of(pc, 4).old_size

    def _show_tool_buffers(self, out: Emitter) -> None:
        for slot, own, tool in self._host_slots:
            with out.inserting_at(0):
                out.emit("copy", slot, out.constant(tool), 8)
            out.emit("copy", slot, out.constant(own), 8)

    def _keep_pointers(self, out: Emitter) -> None:
        """Save the pointers of each access but the last, which the next would overwrite."""
        found = [access for access in out.accesses if not access.is_fused]
        self._access_counts[out.pc] = len(found)
        for number, access in enumerate(found[:-1]):
            with out.after(access.translation):
                place = self._pointers + number * _POINTERS.itemsize
                out.emit("copy", place, offset_of("pointers", WAVE), _POINTERS.itemsize)
