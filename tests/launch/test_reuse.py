"""A launch that reuses what the last one set up behaves as a first one does."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcnsim
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.execute.execution import Execution
from gcnsim.garbage import without_collection
from gcnsim.timing import execution as timed
from tests.support.kernels import assembly, example

READS_SCRATCH_THEN_WRITES_IT = """
    s_add_u32 flat_scratch_lo, s2, s5
    s_addc_u32 flat_scratch_hi, s3, 0
    s_load_dwordx2 s[8:9], s[0:1], 0
    v_mov_b32 v1, 0
    v_mov_b32 v3, 7
    scratch_load_dword v2, v1, off
    s_waitcnt 0
    scratch_store_dword v1, v3, off
    global_store_dword v1, v2, s[8:9]
    s_endpgm
"""


def added(kernel, size, seed, **options):
    a, b, c = np.random.default_rng(seed).random((3, size), np.float32)
    run = kernel.launch(a, b, c, size, **{"grid": -(-size // 64), "block": 64} | options)
    np.testing.assert_array_equal(c, a + b)
    return run


@pytest.mark.parametrize("check", [False, True])
def test_each_launch_has_its_own_arguments_grid_and_count(check):
    kernel = example("vadd.cl")
    for seed, size in enumerate([64, 64, 50, 128, 128, 64]):
        first = added(example("vadd.cl"), size, seed)
        assert added(kernel, size, seed, check=check).instructions == first.instructions


def test_the_last_launch_s_arrays_are_neither_kept_nor_reachable():
    kernel, (a, b) = example("vadd.cl"), (np.ones(64, np.float32) for _ in range(2))
    kernel.launch(a, a, b, 64, grid=1, block=64)
    with pytest.raises(gcnsim.KernelFault, match="memory-fault"):
        kernel.launch(a, a, b[:32], 64, grid=1, block=64)
    kernel.launch(a, a, b, 64, grid=1, block=64)
    watched = weakref.ref(b)
    del b
    gc.collect()
    assert watched() is None


def test_a_budget_holds_for_its_own_launch_only():
    kernel = example("vadd.cl")
    needed = added(kernel, 64, 0).instructions
    with pytest.raises(gcnsim.KernelFault, match="hang"):
        added(kernel, 64, 0, max_instructions=needed - 1)
    for _ in range(2):
        added(kernel, 64, 0, max_instructions=needed)


def test_scratch_is_not_left_from_the_last_launch():
    kernel = assembly(
        READS_SCRATCH_THEN_WRITES_IT,
        private_segment_fixed_size=16,
        user_sgpr_flat_scratch_init=1,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    seen = np.ones((2, 1), np.uint32)
    for row in seen:
        kernel.launch(row, grid=1, block=64, check=False)
    assert seen[0] == seen[1] != 7


def test_launches_of_one_kernel_may_run_side_by_side():
    kernel = example("vadd.cl")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda seed: added(kernel, 64, seed), range(200)))
    assert len({run.instructions for run in runs}) == 1


def test_a_timed_launch_has_its_own_counters_though_another_starts_as_it_ends(monkeypatch):
    kernel, timing_of = example("vadd.cl"), timed.timing_of

    def after_another_launch(*arguments):
        monkeypatch.undo()
        added(kernel, 640, 0, timing=True)
        return timing_of(*arguments)

    monkeypatch.setattr(timed, "timing_of", after_another_launch)
    run = added(kernel, 64, 0, timing=True)
    assert run.timing.counters["SQ_INSTS"] == run.instructions


def test_the_last_launch_s_services_are_not_kept():
    kernel, services = example("vadd.cl"), {200: lambda *words: (0, 0)}
    added(kernel, 64, 0, services=services)
    watched = weakref.ref(services.pop(200))
    gc.collect()
    assert watched() is None


def test_an_execution_keeps_its_arrays_though_its_launch_is_gone():
    """A second Ctrl-C abandons a launch while its other threads still run waves."""
    a = np.ones(64, np.float32)
    watched, options = weakref.ref(a), {"grid": 1, "block": 64}
    kernel = example("vadd.cl")
    launch = kernel.describe((a, a, a, 64), options)
    execution = Execution(RunningDispatch(kernel.module.device, launch).dispatch)
    del a, launch
    gc.collect()
    assert watched() is not None
    execution.run()
    assert watched().tolist() == [2] * 64


@pytest.mark.parametrize(
    "options", [{}, {"grid": 500}, {"check": False}, {"timing": True}], ids=str
)
def test_arrays_are_freed_without_waiting_for_the_cycle_collector(options):
    kernel, a = example("vadd.cl"), np.ones(64, np.float32)
    with without_collection():
        kernel.launch(a, a, a, 64, **{"grid": 1, "block": 64} | options)
        watched = weakref.ref(a)
        del a
        assert watched() is None


def test_a_kernel_that_faulted_is_not_translated_again(monkeypatch):
    kernel = example("vadd.cl")
    added(kernel, 64, 0, check=False)
    with pytest.raises(gcnsim.KernelFault, match="hang"):
        added(kernel, 64, 0, max_instructions=20, check=False)
    monkeypatch.delattr("gcnsim.engine.translate.program.lower")
    added(kernel, 64, 1, check=False)
