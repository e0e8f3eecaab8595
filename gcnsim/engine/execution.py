"""Run one dispatch: give each worker its memory, and drive the workers slice by slice."""

import contextlib
import ctypes
import functools
import itertools
import math
import mmap
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from gcnsim.engine import native, scheduler
from gcnsim.engine.program import Program
from gcnsim.engine.regions import Regions
from gcnsim.engine.scheduler import Outcome
from gcnsim.engine.workers import GROUP, LAUNCH, UNUSED, WORKER
from gcnsim.semantics.state import (
    CONTEXT,
    JUMP,
    JUMP_CACHE_ENTRIES,
    LANES,
    NEXT,
    POISON,
    REGISTERS,
    ROW_BYTES,
    SGPRS,
    VGPRS,
    WAVE,
    Request,
    Status,
    offset_of,
)

GROUP_BUDGET = 1 << 30  # instructions that one workgroup may run, unless the launch has a budget
UNLIMITED = 1 << 62
_CACHE_LINE = 64
_MODE, _SCC, _TRAP_STATUS = (offset_of(name) // 4 for name in ("mode", "scc", "trap_status"))
_SMALL = 1 << 18  # bytes that are quicker to clear than to map
_QUIET_SECONDS = 2  # before a run shows its progress
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True)
class Schedule:
    """The order in which a worker runs waves. Times are in instructions."""

    turn: int = 1 << 11
    patience: int = 1 << 21  # without a finished workgroup, before it suspects a wait
    window: int = 1  # workgroups that it starts with
    backwards: bool = False  # not for observers, which expect wave 0 to start first


# Switches waves so rarely that adding instructions to a kernel does not reorder its atomics.
STEADY = Schedule(turn=1 << 20, patience=scheduler.LONGEST_PATIENCE)


@dataclass
class Dispatch:
    program: Program
    entry: int
    mode: int
    user_sgprs: Mapping[int, int]  # value by register
    system_sgprs: Mapping[str, int]  # register by name
    id_dimensions: int
    size: tuple[int, ...]  # work-items in x, y and z
    block: tuple[int, ...]
    groups: tuple[int, ...]
    waves_per_group: int
    lds_size: int
    frame_size: int  # scratch bytes a lane
    frame_stride: int  # the device addresses that those take up
    scratch_address: int
    resident_groups: int  # as many as the device holds at once
    regions: Regions = field(compare=False)
    # Answers waiting hostcalls, and says if there were any.
    serve_host: Callable[[], bool] = field(compare=False)
    threads: int
    max_instructions: int
    group_budget: int
    schedule: Schedule


class Cause(Enum):
    FAULT = auto()
    DEADLOCK = auto()
    LAUNCH_BUDGET = auto()
    GROUP_BUDGET = auto()
    CHIP_BUDGET = auto()  # the same, in a timed run, where resident workgroups share it


@dataclass(frozen=True)
class HaltedWave:
    pc: int  # of the instruction that faulted or waits; otherwise of the next one
    state: Any  # a copy of its WAVE
    address: int  # of the whole wave, for as long as the execution lives


class Halt(Exception):
    """The dispatch cannot finish. The first of `waves` is the one most to blame."""

    def __init__(self, cause: Cause, waves: list[HaltedWave]) -> None:
        self.cause, self.waves = cause, waves


def untouched_memory(size: int) -> np.ndarray:
    """Zeroed bytes that cost nothing until they are used, and then only a small page each."""
    return np.frombuffer(mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY), np.uint8)


@functools.cache
def callable_for(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return C_FUNCTION(native.function_address(function))


def frame_pitch(frame_size: int) -> int:
    """An odd number of cache lines, or the lanes' copies of a variable would share a cache set."""
    return (frame_size // _CACHE_LINE + 1 | 1) * _CACHE_LINE


def struct_view(address: int, struct: np.dtype[Any]) -> Any:
    return np.frombuffer(
        memoryview((ctypes.c_char * struct.itemsize).from_address(address)), struct
    )[0]


class _Requests:
    """Serves waves, on their workers' threads. No exception may unwind into compiled code."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._program, self.serve_host = dispatch.program, dispatch.serve_host
        self.error: BaseException | None = None

    def serve(self, address: int, request: int) -> int:
        try:
            wave = struct_view(address, WAVE)
            pc = int(wave["request_pc"])
            if request == Request.INTERRUPT:
                self.serve_host()
                wave["reply"] = NEXT
            elif self._program.is_code(pc):
                wave["reply"] = self._program.record_at(pc, int(wave["mode"]))
            else:
                wave["status"], wave["fault_address"] = Status.BAD_JUMP, pc
        except BaseException as error:
            self.error = error
        return 0


class Execution:
    def __init__(self, dispatch: Dispatch) -> None:
        self.dispatch, self._program = dispatch, dispatch.program
        self._requests = _Requests(dispatch)
        self._host = C_FUNCTION(self._requests.serve)
        self._wave_bytes = dispatch.program.space.size
        self._pitch = frame_pitch(dispatch.frame_size)
        self._memory: list[np.ndarray] = []
        resident = dispatch.resident_groups
        threads = min(dispatch.threads, resident)
        shares = [resident * n // threads for n in range(threads + 1)]
        self._launch = self._new_launch(resident)
        self._workers = [self._new_worker(range(*share)) for share in itertools.pairwise(shares)]
        self._at_the_start = {s.ctypes.data: s.tobytes() for s in (self._launch, *self._workers)}
        self._launch_address, *self._worker_addresses = self._at_the_start
        self.is_small = all(block.size < _SMALL for block in self._memory)

    def restart(self, dispatch: Dispatch) -> bool:
        """Become as new, for a dispatch that differs at most in its memory and its host."""
        if dispatch != self.dispatch:
            return False
        self.dispatch, self._requests.serve_host = dispatch, dispatch.serve_host
        for block in self._memory:
            block.fill(0)
        for address, original in self._at_the_start.items():
            ctypes.memmove(address, original, len(original))
        for worker in self._workers:
            worker["context"]["regions"] = dispatch.regions.address
        return True

    def run(self) -> int:
        """Gives the number of instructions run, or raises `Halt`."""
        helpers = len(self._workers) - 1
        with ThreadPoolExecutor(helpers) if helpers else contextlib.nullcontext() as pool:
            if not self._slice(pool):
                self._run_long(pool)
        return self._instructions

    def _run_long(self, pool: ThreadPoolExecutor | None) -> None:
        from gcnsim.progress import progress_bar  # which a short run need not import

        groups = int(self._launch["group_count"])
        with progress_bar(
            total=groups, unit=" workgroups", delay=_QUIET_SECONDS, miniters=0
        ) as bar:
            while not self._slice(pool):
                bar.set_postfix_str(f"{self._instructions:,} instructions", refresh=False)
                bar.update(min(int(self._launch["next_group"]), groups) - self._resident - bar.n)

    @property
    def _resident(self) -> int:
        return sum(int(worker["resident"]) for worker in self._workers)

    @property
    def _instructions(self) -> int:
        return sum(int(worker["instructions"]) for worker in self._workers)

    @property
    def _register_bytes(self) -> int:
        rows = self._program.chip.vgpr_count * (2 if self._program.uses_agprs else 1)
        return VGPRS - REGISTERS + rows * ROW_BYTES

    def _slice(self, pool: ThreadPoolExecutor | None) -> bool:
        """Says whether the dispatch has finished."""
        budget = self.dispatch.max_instructions
        launch, workers = self._launch, self._workers
        launch["pause"], launch["register_bytes"] = False, self._register_bytes
        left = budget - self._instructions
        for worker in workers:
            worker["limit"] = int(worker["instructions"]) + left

        others = pool.map(self._work, self._worker_addresses[1:]) if pool else ()
        outcomes = [self._work(self._worker_addresses[0]), *others]
        if Outcome.FAULTED in outcomes:
            raise self._fault()
        served = self.dispatch.serve_host()
        finished = set(outcomes) == {Outcome.FINISHED}
        if self._instructions + (not finished) > budget:
            raise Halt(Cause.LAUNCH_BUDGET, self._live_waves() or self._last_wave())
        if Outcome.OVER_BUDGET in outcomes:
            raise self._over_budget(workers[outcomes.index(Outcome.OVER_BUDGET)])
        progressed = served or any(worker["progressed"] for worker in workers)
        if not finished and not progressed and Outcome.PAUSED not in outcomes:
            raise Halt(Cause.DEADLOCK, self._live_waves())
        return finished

    def _work(self, worker: int) -> Outcome:
        """One worker's share of a slice."""
        return Outcome(callable_for(scheduler.work)(worker, self._launch_address))

    def _over_budget(self, worker: np.ndarray) -> Halt:
        return Halt(Cause.GROUP_BUDGET, self._live_waves([int(worker["culprit"])]))

    def _fault(self) -> BaseException:
        culprits = [int(worker["culprit"]) for worker in self._workers if worker["culprit"]]
        waves = [self._halted(address) for address in culprits if address not in self._groups()]
        if any(wave.state["status"] == Status.HOST_FAILED for wave in waves):
            return self._requests.error or KeyboardInterrupt()  # one that came before the `try`
        return Halt(Cause.FAULT, sorted(waves, key=lambda wave: int(wave.state["workgroup"])))

    def _halted(self, address: int) -> HaltedWave:
        state = struct_view(address, WAVE).copy()
        record = state["record" if state["status"] == Status.RUNNING else "stopped_at"]
        return HaltedWave(self._program.pc_of(int(record)), state, address)

    def _groups(self) -> Iterator[int]:
        for worker in self._workers:
            places = np.dtype([("groups", "i8", (int(worker["capacity"]),))])
            yield from struct_view(int(worker["places"]), places)["groups"][
                : worker["resident"]
            ].tolist()

    def _live_waves(self, groups: list[int] | None = None) -> list[HaltedWave]:
        """Those that run on come before those that only wait."""
        waves = [
            self._halted(int(group["waves"]) + index * self._wave_bytes)
            for group in (struct_view(address, GROUP) for address in groups or self._groups())
            for index in range(group["wave_count"])
        ]
        live = [wave for wave in waves if wave.state["status"] != Status.ENDED]
        order = ("status", "spinning", "workgroup", "index")
        return sorted(live, key=lambda wave: [int(wave.state[name]) for name in order])

    def _last_wave(self) -> list[HaltedWave]:
        """Several workers can overrun the budget together, and finish as they do."""
        worker = next(worker for worker in self._workers if worker["instructions"])
        group = ctypes.c_int64.from_address(int(worker["places"])).value
        return [self._halted(int(struct_view(group, GROUP)["waves"]))]

    def _allocate(self, size: int) -> int:
        block = np.zeros(size + _CACHE_LINE, np.uint8) if size < _SMALL else untouched_memory(size)
        self._memory.append(block)
        address = block.ctypes.data
        return address + -address % _CACHE_LINE

    def _allocate_arena(self, size: int) -> int:
        """For resident workgroups, of which a worker normally has only one."""
        return self._allocate(size)

    def _initial_registers(self) -> int:
        dispatch = self.dispatch
        self._initial = block = np.full(self._program.space.own_size // 4, POISON, np.uint32)
        block[_MODE], block[_SCC], block[_TRAP_STATUS] = dispatch.mode, 0, 0
        block[SGPRS // 4 :].put([*dispatch.user_sgprs], [*dispatch.user_sgprs.values()])
        block[VGPRS // 4 :][: dispatch.id_dimensions * LANES] = 0
        return int(block.ctypes.data) + REGISTERS

    def _new_launch(self, resident: int) -> np.ndarray:
        dispatch, system = self.dispatch, self.dispatch.system_sgprs
        frames = resident * dispatch.waves_per_group if dispatch.frame_size else 0
        return new_struct(
            LAUNCH,
            group_count=math.prod(dispatch.groups),
            groups=dispatch.groups,
            block=dispatch.block,
            size=dispatch.size,
            entry=self._program.entry(dispatch.entry, dispatch.mode),
            initial=self._initial_registers(),
            wave_bytes=self._wave_bytes,
            waves_per_group=dispatch.waves_per_group,
            id_dimensions=dispatch.id_dimensions,
            group_id_sgprs=[system.get(f"workgroup_id_{axis}", UNUSED) for axis in "xyz"],
            group_info_sgpr=system.get("workgroup_info", UNUSED),
            frame_offset_sgpr=system.get("private_segment_wavefront_offset", UNUSED),
            scratch=self._allocate(frames * LANES * self._pitch),
            scratch_address=dispatch.scratch_address,
            frame_stride=dispatch.frame_stride,
            turn=dispatch.schedule.turn,
            backwards=dispatch.schedule.backwards,
            group_budget=dispatch.group_budget,
        )

    def _new_worker(self, places: range) -> np.ndarray:
        dispatch, chip = self.dispatch, self._program.chip
        group_bytes = (
            GROUP.itemsize + dispatch.lds_size + dispatch.waves_per_group * self._wave_bytes
        )
        context = new_struct(
            CONTEXT,
            regions=dispatch.regions.address,
            host=ctypes.cast(self._host, ctypes.c_void_p).value,
            jumps=self._allocate(JUMP_CACHE_ENTRIES * JUMP.itemsize),
            lds_size=dispatch.lds_size,
            frame_size=dispatch.frame_size,
            frame_pitch=self._pitch,
            sgpr_count=chip.sgpr_count,
            vgpr_count=chip.vgpr_count,
        )
        return new_struct(
            WORKER,
            context=context,
            places=self._allocate(8 * len(places)),
            first_place=places.start,
            arena=self._allocate_arena(len(places) * group_bytes),
            group_bytes=group_bytes,
            snapshot=self._allocate(self._wave_bytes),
            capacity=len(places),
            window=min(dispatch.schedule.window, len(places)),
            patience=dispatch.schedule.patience,
        )


def new_struct(struct: np.dtype[Any], **fields: Any) -> np.ndarray:
    """Alone on its cache lines, because one thread writes it often while others read theirs."""
    padded = np.zeros(struct.itemsize + 4 * _CACHE_LINE, np.uint8)
    value: np.ndarray = np.ndarray((), struct, padded, 2 * _CACHE_LINE)
    for name, content in fields.items():
        value[name] = content
    return value
