"""Run one dispatch: give each worker its memory, and drive the workers slice by slice."""

import contextlib
import ctypes
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gcnsim.engine.codegen.native import C_FUNCTION, callable_for, callback_address, expect
from gcnsim.engine.execute import scheduler
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.halts import Cause, Halt, HaltedWave
from gcnsim.engine.execute.scheduler import Outcome
from gcnsim.engine.execute.workers import GROUP, JUST_POLLED, LAUNCH, UNUSED, WORKER
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.peers import ALONE, Outlook
from gcnsim.engine.pinned.waiting import HostWait, nap_since
from gcnsim.engine.raw_memory import SMALL, first_line, new_struct, struct_view, zeroed_memory
from gcnsim.engine.regions import Regions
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

_MODE, _SCC, _TRAP_STATUS = (offset_of(name) // 4 for name in ("mode", "scc", "trap_status"))
_NO_REGIONS = Regions()
_ZEROS = memoryview(bytes(SMALL))
_QUIET_SECONDS = 2  # before a run shows its progress


class _Requests:
    """A server of waves' requests, on their threads. It lets no exception into compiled code."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._program, self.dispatch = dispatch.program, dispatch
        self.error: BaseException | None = None

    def serve(self, address: int, request: int) -> int:
        try:
            wave = struct_view(address, WAVE)
            pc = int(wave["request_pc"])
            if request == Request.NAP:
                wave["reply"] = nap_since(pc)
            elif request == Request.LINK:
                wave["reply"] = self._program.record_behind(pc)
            elif request == Request.MAP_MEMORY:
                self.dispatch.map_memory(pc)
                wave["reply"] = NEXT
            elif request == Request.INTERRUPT:
                self.dispatch.serve_host()
                wave["reply"] = NEXT
            elif self._program.is_code(pc):
                wave["reply"] = self._program.record_at(pc, int(wave["mode"]))
            else:
                wave["status"], wave["fault_address"] = Status.BAD_JUMP, pc
        except BaseException as error:
            self.error = error
        return 0


class Execution:
    """A running dispatch: its workers, and the memory of their waves."""

    _loop: Callable[[int, int], int] = staticmethod(scheduler.work)  # which runs a slice

    def __init__(self, dispatch: Dispatch) -> None:
        expect(self._loop)
        self.dispatch, self._program = dispatch, dispatch.program
        self._requests = _Requests(dispatch)
        self._host = C_FUNCTION(self._requests.serve)
        self._wave_bytes = dispatch.program.space.size
        self._memory: list[np.ndarray] = []
        self._wait = HostWait(dispatch.host_timeout)
        resident = dispatch.resources.resident_groups
        threads = min(dispatch.threads, resident)
        shares = [resident * n // threads for n in range(threads + 1)]
        self._launch = self._new_launch()
        self._workers = [self._new_worker(range(*share)) for share in itertools.pairwise(shares)]
        structs = self._launch, *self._workers
        self._at_the_start = [(each[np.newaxis].view(np.uint8), each.tobytes()) for each in structs]
        self._launch_address, *self._worker_addresses = (each.ctypes.data for each in structs)
        self.is_small = all(block.size < SMALL for block in self._memory)

    def release(self) -> None:
        """Drop the finished dispatch's memory and host, and keep the rest for a `restart`."""
        self.dispatch.regions, self.dispatch.serve_host = _NO_REGIONS, lambda: False
        self.dispatch.map_memory, self.dispatch.peers = lambda _: None, ALONE

    def restart(self, dispatch: Dispatch) -> bool:
        """Reset for a dispatch that differs at most in its memory and host, or return False."""
        if dispatch != self.dispatch:
            return False
        self.dispatch = self._requests.dispatch = dispatch
        self._wait.restart()
        # NumPy would give up the GIL for each copy, which costs more if another thread wants it.
        for block in self._memory:
            block.data[:] = _ZEROS[: block.size]
        for block, original in self._at_the_start:
            block.data[:] = original
        for worker in self._workers:
            worker["context"]["regions"] = dispatch.regions.address
        return True

    def run(self) -> int:
        """Run to the end and return the number of instructions run, or raise `Halt`."""
        helpers = len(self._workers) - 1
        with ThreadPoolExecutor(helpers) if helpers else contextlib.nullcontext() as pool:
            if not self.run_slice(pool):
                self._run_long(pool)
        return self.instructions

    def _run_long(self, pool: ThreadPoolExecutor | None) -> None:
        from gcnsim.progress import progress_bar  # which a short run need not import

        groups = math.prod(self.dispatch.groups)
        with progress_bar(
            total=groups, unit=" workgroups", delay=_QUIET_SECONDS, miniters=0
        ) as bar:
            while not self.run_slice(pool):
                bar.set_postfix_str(f"{self.instructions:,} instructions", refresh=False)
                bar.update(min(int(self._launch["next_group"]), groups) - self._resident - bar.n)

    @property
    def _resident(self) -> int:
        return sum(int(worker["resident"]) for worker in self._workers)

    @property
    def instructions(self) -> int:
        """How many have run, apart from those that only waited for the host."""
        return sum(int(worker["instructions"]) - int(worker["waited"]) for worker in self._workers)

    @property
    def _register_bytes(self) -> int:
        config = self._program.config
        rows = config.vgpr_count + config.agpr_count * self._program.uses_agprs
        return VGPRS - REGISTERS + rows * ROW_BYTES

    def run_slice(self, pool: ThreadPoolExecutor | None = None) -> bool:
        """Run one slice, and return whether that was the last. `pool` runs the other workers."""
        self._program.hot_code.promote()
        budget = self.dispatch.max_instructions
        launch, workers = self._launch, self._workers
        launch["pause"], launch["register_bytes"] = False, self._register_bytes
        launch["polled"], launch["is_impatient"] = int(launch["polled"]) // 2, self._wait.is_long
        left = budget - self.instructions
        for worker in workers:
            worker["earlier_cycles"] = self.dispatch.peers.earlier_cycles
            worker["limit"] = int(worker["instructions"]) + left

        others = (
            pool.map(float_environment()(self._work), self._worker_addresses[1:]) if pool else ()
        )
        outcomes = [self._work(self._worker_addresses[0]), *others]
        if Outcome.FAULTED in outcomes:
            raise self._fault()
        served = self.dispatch.serve_host()
        finished = set(outcomes) == {Outcome.FINISHED}
        if self.instructions + (not finished) > budget:
            raise Halt(Cause.LAUNCH_BUDGET, self.live_waves() or self._last_wave())
        if Outcome.OVER_BUDGET in outcomes:
            raise self._over_budget(workers[outcomes.index(Outcome.OVER_BUDGET)])
        if not finished:
            self._require_progress(outcomes, served)
        return finished

    def _require_progress(self, outcomes: list[Outcome], served: bool) -> None:
        """Halt if the last slice shows that no wave can go on. Sleep if the host may yet help."""
        workers, waits = self._workers, int(self._launch["polled"]) == JUST_POLLED
        progressed = served or any(worker["progressed"] for worker in workers)
        worked, peers = served or any(worker["worked"] for worker in workers), self.dispatch.peers
        is_stuck = not (waits or progressed) and {*outcomes} <= {Outcome.FINISHED, Outcome.STUCK}
        peers.after_slice(worked)
        if worked:
            self._wait.restart()
        if not is_stuck and (worked or not waits):
            return
        if (outlook := peers.outlook()) is Outlook.LIKELY:
            self._wait.extend()
        if waits:
            if not self._await_host(is_proven=Outcome.STUCK in outcomes):
                raise Halt(Cause.UNANSWERED, self.live_waves())
        elif outlook is Outlook.HOPELESS:
            raise Halt(Cause.DEADLOCK, self.live_waves())
        elif not self._wait.nap() and outlook is Outlook.POSSIBLE:
            raise Halt(Cause.ABANDONED, self.live_waves())

    def _await_host(self, is_proven: bool) -> bool:
        """Give the host some time, or return False if it has had all of it."""
        return self._wait.nap()

    def _work(self, worker: int) -> Outcome:
        """Run one worker's share of a slice."""
        return Outcome(callable_for(self._loop)(worker, self._launch_address))

    def _over_budget(self, worker: np.ndarray) -> Halt:
        return Halt(Cause.GROUP_BUDGET, self.live_waves([int(worker["culprit"])]))

    def _fault(self) -> BaseException:
        culprits = [int(worker["culprit"]) for worker in self._workers if worker["culprit"]]
        waves = [self._halted(address) for address in culprits if address not in self.groups()]
        if any(wave.state["status"] == Status.HOST_FAILED for wave in waves):
            return self._requests.error or KeyboardInterrupt()  # one that came before the `try`
        return Halt(Cause.FAULT, sorted(waves, key=lambda wave: int(wave.state["workgroup"])))

    def _halted(self, address: int) -> HaltedWave:
        state = struct_view(address, WAVE).copy()
        record = state["record" if state["status"] == Status.RUNNING else "last_record"]
        return HaltedWave(self._program.pc_of(int(record)), state, address)

    def groups(self) -> Iterator[int]:
        """Yield the address of each resident GROUP."""
        for worker in self._workers:
            places = ctypes.c_int64 * int(worker["resident"])
            yield from list(places.from_address(int(worker["places"])))

    def live_waves(self, groups: list[int] | None = None) -> list[HaltedWave]:
        """List the waves that have not ended, with those that can run before those that wait."""
        waves = [
            self._halted(int(group["waves"]) + index * self._wave_bytes)
            for group in (struct_view(address, GROUP) for address in groups or self.groups())
            for index in range(group["wave_count"])
        ]
        live = [wave for wave in waves if wave.state["status"] != Status.ENDED]
        order = ("status", "spinning", "workgroup", "index")
        return sorted(live, key=lambda wave: [int(wave.state[name]) for name in order])

    def _last_wave(self) -> list[HaltedWave]:
        """Pick a wave to blame when several workers overran the budget as they finished."""
        worker = next(worker for worker in self._workers if worker["instructions"])
        group = ctypes.c_int64.from_address(int(worker["places"])).value
        return [self._halted(int(struct_view(group, GROUP)["waves"]))]

    def _allocate(self, size: int) -> int:
        self._memory.append(block := zeroed_memory(size))
        return first_line(block)

    def _allocate_arena(self, size: int) -> int:
        """Allocate room for resident workgroups, of which a worker normally uses only one."""
        return self._allocate(size)

    def _initial_registers(self) -> int:
        dispatch = self.dispatch
        self._initial = block = np.full(self._program.space.own_size // 4, POISON, np.uint32)
        block[_MODE], block[_SCC], block[_TRAP_STATUS] = dispatch.mode, 0, 0
        block[SGPRS // 4 :].put([*dispatch.user_sgprs], [*dispatch.user_sgprs.values()])
        ids = self._program.config.processor.id_registers(dispatch.id_dimensions)
        block[VGPRS // 4 :][: ids * LANES] = 0
        return int(block.ctypes.data) + REGISTERS

    def _new_launch(self) -> np.ndarray:
        dispatch, system = self.dispatch, self.dispatch.system_sgprs
        resources, only = dispatch.resources, dispatch.only_group
        return new_struct(
            LAUNCH,
            next_group=only or 0,
            group_count=math.prod(dispatch.groups) if only is None else only + 1,
            groups=dispatch.groups,
            block=dispatch.block,
            size=dispatch.size,
            entry=self._program.entry(dispatch.entry, dispatch.mode),
            initial=self._initial_registers(),
            wave_bytes=self._wave_bytes,
            waves_per_group=resources.waves_per_group,
            id_dimensions=dispatch.id_dimensions,
            packs_ids=self._program.config.processor.packs_workitem_ids,
            frame_address_sgpr=dispatch.flat_scratch_sgpr or UNUSED,
            group_id_sgprs=[system.get(f"workgroup_id_{axis}", UNUSED) for axis in "xyz"],
            group_info_sgpr=system.get("workgroup_info", UNUSED),
            frame_offset_sgpr=system.get("private_segment_wavefront_offset", UNUSED),
            scratch=self._allocate(resources.frames * LANES * resources.frame_pitch),
            scratch_address=dispatch.scratch_address,
            frame_stride=resources.frame_stride,
            turn=dispatch.schedule.turn,
            backwards=dispatch.schedule.backwards,
            group_budget=dispatch.group_budget,
        )

    def _new_worker(self, places: range) -> np.ndarray:
        dispatch, resources, config = self.dispatch, self.dispatch.resources, self._program.config
        group_bytes = (
            GROUP.itemsize + resources.lds_size + resources.waves_per_group * self._wave_bytes
        )
        context = new_struct(
            CONTEXT,
            regions=dispatch.regions.address,
            host=callback_address(self._host),
            jumps=self._allocate(JUMP_CACHE_ENTRIES * JUMP.itemsize),
            lds_size=resources.lds_size,
            frame_size=resources.frame_size,
            frame_pitch=resources.frame_pitch,
            waves_per_group=resources.waves_per_group,
            sgpr_count=config.sgpr_count,
            vgpr_count=config.vgpr_count,
            gpr_alloc=config.gpr_alloc,
            wave_slots=config.processor.compute_unit.wave_slots,
            dies=config.processor.dies,
            counts_heat=places.start == 0,
            private_base=dispatch.private_base,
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
            stall_timeout=dispatch.schedule.stall_timeout,
        )
