"""Put a halted dispatch into words."""

from typing import Any

from gcnsim.codeobject.names import short_name
from gcnsim.device.memory.buffers import Memory
from gcnsim.device.reports.elements import element_at
from gcnsim.device.reports.jumps import JumpOrigin
from gcnsim.device.reports.loops import addresses_read, describe_loop
from gcnsim.device.reports.places import Places, labelled
from gcnsim.device.resources import MOST_SCRATCH
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.halts import Cause, Halt, HaltedWave
from gcnsim.engine.execute.stepper import Stepper
from gcnsim.engine.peers import ALONE
from gcnsim.errors import FaultKind, KernelFault, Unanswered
from gcnsim.isa import FLAT_SCRATCH, Flow
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.semantics.state import (
    LANES,
    POISON,
    PRIVATE_APERTURE,
    SHARED_APERTURE,
    Access,
    Polling,
    Status,
)

_VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "updates"}
_APERTURES = {SHARED_APERTURE >> 32: "shared", PRIVATE_APERTURE >> 32: "private"}
_NEAR = 1 << 30  # further than this from every buffer, an address is wild
_MOST_PLACES, _MOST_WAVES = 8, 3


def _crossing(base: int, address: int) -> str:
    if aperture := _APERTURES.get(address >> 32):
        where = f"in the {aperture} aperture, but its base {base:#x} is below that"
    else:
        where = f"past the {_APERTURES[base >> 32]} aperture, but its base {base:#x} is inside that"
    return f"{where}, and hardware chooses the aperture before it adds the offset"


def _polls(wave: HaltedWave) -> bool:
    return bool(wave.state["polling"] & Polling.READ)


class FaultReport:
    """Makes the `KernelFault` that explains why a dispatch halted."""

    def __init__(self, kernel: str, dispatch: Dispatch, places: Places, memory: Memory) -> None:
        self._symbol, self._dispatch, self._places, self._memory = kernel, dispatch, places, memory

    @property
    def _kernel(self) -> str:
        return short_name(self._symbol)

    def of(self, halt: Halt, stdout: str) -> KernelFault:
        waves = halt.waves
        if halt.cause is Cause.UNANSWERED:
            waves = sorted(waves, key=lambda wave: not _polls(wave))
        wave = waves[0]
        if halt.cause is Cause.FAULT:
            kind, cause = self._fault(wave)
            lane = int(wave.state["fault_lane"]) if self._has_lane(wave) else None
            lines = [cause, *self._location(wave, lane), *self._element(wave), *self._advice(wave)]
        else:
            kind, lines = "hang", [self._hang(halt.cause), *self._whereabouts(waves)]
            lines += describe_loop(self._stepper(wave), self._places, self._dispatch.entry)
            lines += (
                self._unanswered(waves) if halt.cause is Cause.UNANSWERED else self._awaited(wave)
            )
        if stdout:
            lines.append(labelled("printed", stdout.splitlines()[-1]))
        parts = kind, "\n".join(lines), self._places.relative(wave.pc), stdout
        if halt.cause is not Cause.UNANSWERED:
            return KernelFault(*parts)
        fault = Unanswered(*parts)
        fault.address = int(wave.state["pinned_address"])
        return fault

    def _stepper(self, wave: HaltedWave) -> Stepper:
        return Stepper(self._dispatch.program.config, self._dispatch.program.fetch, wave)

    def _unanswered(self, waves: list[HaltedWave]) -> list[str]:
        self._memory.map_deferred()
        addresses = dict.fromkeys(
            int(each.state["pinned_address"]) for each in filter(_polls, waves)
        )
        fix = "start the host's thread before the launch, or give it a longer host_timeout"
        return [*map(self._reads, [*addresses][:_MOST_WAVES]), labelled("fix", fix)]

    def _reads(self, address: int) -> str:
        return labelled("reads", element_at(address, self._memory, self._places.images))

    def _awaited(self, wave: HaltedWave) -> list[str]:
        """Name the user's memory that a hung wave's loop reads, and say who might change it."""
        self._memory.map_deferred()
        buffers = [*self._memory.user_buffers, *self._memory.pinned]
        buffers += [each for image in self._places.images.loaded for each in image.buffers]
        read = [
            address
            for address in addresses_read(self._stepper(wave))
            if any(each.address <= address < each.end for each in buffers)
        ]
        if not read:
            return []
        is_pinned = any(each.address <= read[0] < each.end for each in self._memory.pinned)
        if is_pinned or self._dispatch.peers is not ALONE:
            return [self._reads(read[0])]
        if any(each.address <= read[0] < each.end for each in self._memory.detached):
            fix = "that is pinned, but this run has a copy of it, which no host thread sees"
        else:
            fix = "if a host thread is to change that, it must be in an array given to gcnsim.pin"
        return [self._reads(read[0]), labelled("fix", fix)]

    def _element(self, wave: HaltedWave) -> list[str]:
        status, address = wave.state["status"], int(wave.state["fault_address"])
        if status == Status.OUTSIDE_LDS:
            return self._places.element(None, address - SHARED_APERTURE)
        is_global = status in (Status.OUT_OF_BOUNDS, Status.MISALIGNED_ATOMIC)
        is_freed = is_global and self._memory.explain(address)
        return self._places.element(address) if is_global and not is_freed else []

    def _advice(self, wave: HaltedWave) -> list[str]:
        if wave.state["status"] == Status.BAD_JUMP:
            if self._places.instruction(wave.pc).flow in (Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL):
                return JumpOrigin(self._places, self._dispatch.entry, wave.pc).as_wild_jump()
        elif self._flat_scratch_problem(wave):
            return [labelled("fix", self._flat_scratch_setup())]
        elif self._may_lack_stack(wave.state):
            return [labelled("fix", self._larger_stack())]
        return []

    def _flat_scratch_problem(self, wave: HaltedWave) -> str | None:
        """Say what is wrong with FLAT_SCRATCH, if an access left its frame through that."""
        if wave.state["status"] != Status.OUTSIDE_FRAME or not self._dispatch.resources.frame_size:
            return None
        if not self._places.instruction(wave.pc).reads.issuperset(FLAT_SCRATCH.dwords()):
            return None
        if (halves := self._stepper(wave).value(FLAT_SCRATCH)) is None:
            return None
        low, high = halves.tolist()
        value, right = high << 32 | low, int(wave.state["frame_address"])
        if self._flat_scratch is FlatScratch.OFFSET:
            value, low = self._dispatch.private_base + (high << 8), high
        if value == right:
            return None
        if POISON in (low, high):
            unset = "" if low == high else "'s low half" if low == POISON else "'s high half"
            return f"because FLAT_SCRATCH{unset} was never set up"
        if value == self._dispatch.scratch_address:
            return "because FLAT_SCRATCH was set up without the wave's offset: all share one frame"
        return None

    @property
    def _flat_scratch(self) -> FlatScratch:
        return self._dispatch.program.config.processor.family.flat_scratch

    def _flat_scratch_setup(self) -> str:
        if self._flat_scratch is FlatScratch.ARCHITECTED:
            return "let hardware set it: .amdhsa_enable_private_segment 1"
        offset = self._dispatch.system_sgprs.get("private_segment_wavefront_offset")
        where = "which the descriptor must enable" if offset is None else f"s{offset}"
        what = "it to"
        if self._flat_scratch is FlatScratch.OFFSET:
            what = "its high half, in units of 256 bytes, to the low half of"
        return f"on entry, set {what} flat_scratch_init plus the wave's offset, {where}"

    def _location(self, wave: HaltedWave, lane: int | None) -> list[str]:
        who = self._wave(wave) if lane is None else f"{self._wave(wave)} lane {lane}"
        return [self._places.line("at", wave.pc), labelled("in", f"{self._kernel}, {who}")]

    def _wave(self, wave: HaltedWave) -> str:
        return self._places.wave(int(wave.state["workgroup"]), int(wave.state["index"]))

    def _has_lane(self, wave: HaltedWave) -> bool:
        in_memory = Status.OUT_OF_BOUNDS <= wave.state["status"] <= Status.OUTSIDE_LDS
        return in_memory and self._places.has_lanes(wave.pc)

    def _may_lack_stack(self, state: Any) -> bool:
        """Say whether more stack may help. Compilers do not flag every recursive kernel."""
        offset = int(state["fault_address"]) - int(state["frame_address"])
        is_above = state["status"] == Status.OUTSIDE_FRAME and 0 <= offset < LANES * MOST_SCRATCH
        return is_above and (
            self._dispatch.resources.dynamic_stack or self._dispatch.program.makes_calls
        )

    def _larger_stack(self) -> str:
        resources = self._dispatch.resources
        advice = f"give it more than {resources.frame_size} bytes with stack= or --stack"
        if resources.dynamic_stack:
            return f"its stack is dynamic: {advice}, and on a GPU with hipLimitStackSize"
        return f"if its calls recurse, {advice}"

    def _fault(self, wave: HaltedWave) -> tuple[FaultKind, str]:
        state, mnemonic = wave.state, self._places.text(wave.pc).split()[0]
        status, address = Status(state["status"]), int(state["fault_address"]) % 2**64
        if status is Status.REFUSED:
            refusal = self._dispatch.program.refusal(address)
            return refusal.kind, f"{mnemonic}: {refusal}" if mnemonic != ".long" else str(refusal)
        if status is Status.BAD_JUMP:
            problem = "which is not code" if address % 4 == 0 else "which is misaligned"
            image = self._places.images.holding(address)
            where = f"pc {address - image.base:#x}" if image else f"{address:#x}"
            return "memory-fault", f"after {mnemonic} the wave goes on at {where}, {problem}"
        if status is Status.BAD_FORMAT:
            selectors = [address >> shift & 7 for shift in range(0, 12, 3)]
            return "illegal-instruction", (
                f"{mnemonic} is undefined for data format {address >> 15 & 15},"
                f" number format {address >> 12 & 7} and selectors {selectors}"
            )
        if status is Status.NEGATIVE_BASE:
            return "aperture-violation", (
                f"{mnemonic} has the negative base {state['fault_base']}, which hardware takes as"
                " unsigned: whatever its offset, it lands outside the wave's frame"
            )
        size = int(state["fault_size"])
        verb, unit = _VERBS[Access(state["fault_access"])], "bytes" if size > 1 else "byte"
        kind, problem = self._bad_access(state, address, size)
        problem = self._flat_scratch_problem(wave) or problem
        return kind, f"{mnemonic} {verb} {size} {unit} at {address:#x}, {problem}"

    def _bad_access(self, state: Any, address: int, size: int) -> tuple[FaultKind, str]:
        if state["status"] == Status.MISALIGNED_ATOMIC:
            return "memory-fault", "and an atomic must be aligned to its size"
        if state["status"] == Status.OUTSIDE_FRAME:
            problem = self._in_scratch(state, address)
        elif state["status"] == Status.CROSSES_APERTURE:
            problem = _crossing(int(state["fault_base"]), address)
        elif state["status"] == Status.OUTSIDE_LDS:
            lds = f"the workgroup's {self._dispatch.resources.lds_size} bytes of LDS"
            problem = f"offset {address - SHARED_APERTURE} of {lds}"
        elif aperture := _APERTURES.get(address >> 32):
            problem = f"in the {aperture} aperture, which only flat_* can reach"
        elif self._frame_at(address) is not None:
            problem = "in scratch, without scratch addressing"
        else:
            return "memory-fault", self._in_memory(address, size)
        return "aperture-violation", problem

    def _in_memory(self, address: int, size: int) -> str:
        if cause := self._memory.explain(address):
            return cause
        self._memory.map_deferred()
        buffer = self._memory.nearest(address)
        assert buffer is not None  # there are always kernel arguments
        offset, length = address - buffer.address, buffer.size
        if not -_NEAR < offset < length + _NEAR:
            return "through a null pointer" if address < _NEAR else self._wild(address)
        if offset < 0:
            return f"{-offset} bytes before the start of {buffer.name}"
        if offset + size <= length:
            return f"offset {offset} of {buffer.name}, which is read-only"
        return f"offset {offset} of {buffer.name}, which has {length} bytes"

    def _wild(self, address: int) -> str:
        for error in (1 << 32, -(1 << 32)):
            buffer = self._memory.nearest(address + error)
            if buffer and buffer.address <= address + error < buffer.end:
                return f"exactly 4 GiB from a byte of {buffer.name}: is a carry lost?"
        return "which is in no buffer"

    def _frame_at(self, address: int) -> int | None:
        resources, place = self._dispatch.resources, address - self._dispatch.scratch_address
        frame = place // max(resources.frame_stride * LANES, 1)
        return frame if 0 <= frame < resources.frames else None

    def _in_scratch(self, state: Any, address: int) -> str:
        size, place = self._dispatch.resources.frame_size, address - int(state["frame_address"])
        if not size:
            return "but the kernel's descriptor asks for no scratch"
        offset, frame = (place >> 8 << 2) + (place & 3), self._frame_at(address)
        own = f"the wave's own frame of {size} bytes a lane"
        if abs(place) >= 2**32:
            return (
                f"far from {own}, at {int(state['frame_address']):#x}: is the scratch base set up?"
            )
        landing = "outside all scratch" if frame is None else f"in the frame of wave slot {frame}"
        if frame == state["slot"]:
            landing = "across its end"
        return f"offset {offset} from {own} in slot {state['slot']}: it lands {landing}"

    def _hang(self, cause: Cause) -> str:
        dispatch = self._dispatch
        if cause is Cause.DEADLOCK:
            return (
                f"{self._kernel} is in a proven deadlock:"
                " every resident wave waits at a barrier, or repeats a loop that changes nothing"
            )
        if cause is Cause.UNANSWERED:
            return (
                f"{self._kernel} has waited on pinned memory for {dispatch.host_timeout:g} s,"
                " and the host has not answered"
            )
        if cause is Cause.ABANDONED:
            return (
                f"every resident wave of {self._kernel} has waited for {dispatch.host_timeout:g} s,"
                " and neither the host nor another stream has changed what they read"
            )
        if cause is Cause.LAUNCH_BUDGET:
            return (
                f"{self._kernel} used up its budget of {dispatch.max_instructions:,} instructions"
            )
        who = "a workgroup" if cause is Cause.GROUP_BUDGET else "the resident workgroups"
        return (
            f"{who} of {self._kernel} used up the default budget of"
            f" {dispatch.group_budget:,} instructions; max_instructions sets another"
        )

    def _whereabouts(self, waves: list[HaltedWave]) -> list[str]:
        by_pc: dict[int, list[HaltedWave]] = {}
        for wave in waves:
            by_pc.setdefault(wave.pc, []).append(wave)
        lines = []
        for pc, there in list(by_pc.items())[:_MOST_PLACES]:
            state = there[0].state
            waits = state["status"] == Status.AT_BARRIER
            label = "waiting" if waits else "looping" if state["spinning"] else "running"
            label = "polling" if _polls(there[0]) and not waits else label
            lines.append(self._places.line(label, pc))
            named = [
                f"{self._wave(wave)}, EXEC {int(wave.state['exec']):#018x}"
                for wave in there[:_MOST_WAVES]
            ]
            if len(there) > _MOST_WAVES:
                named.append(f"and {len(there) - _MOST_WAVES} more waves")
            lines += [f"            {line}" for line in named]
        if len(by_pc) > _MOST_PLACES:
            lines.append(f"  and waves at {len(by_pc) - _MOST_PLACES} more places")
        return lines
