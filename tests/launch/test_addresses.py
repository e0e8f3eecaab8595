"""Where arrays lie on the device: an overrun or a lost carry faults, however they were made."""

import numpy as np
import pytest

import gcnsim
from gcnsim.device.memory import zones
from gcnsim.engine.raw_memory import untouched_memory
from tests.support.kernels import assembly, example, opencl

ONE = {"grid": 1, "block": 1}
GIB, TIB = 1 << 30, 1 << 40
GATHER = """
kernel void k(global const float *a, long down, long across, global float *out) {
    size_t row = get_group_id(0), column = get_local_id(0);
    out[row * get_local_size(0) + column] = a[row * down + column * across];
}
kernel void put(global float *a, long at) { a[at] = -1; }
kernel void put_none(global float *a, long at) {}
kernel void distance(global float *a, global float *b, global long *out) { *out = b - a; }
"""
VIEWS = {
    "transposed": lambda a: a.T,
    "sliced": lambda a: a[2:, 1:6],
    "stepped": lambda a: a[::2, ::3],
    "reversed": lambda a: a[::-1, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[3], (4, 8)),
}


def matrix():
    return np.arange(64, dtype=np.float32).reshape(8, 8)


@pytest.fixture
def loses_a_carry():
    """Says whether a kernel faults that adds 16 bytes a lane to only the low half of an address."""
    kernel = assembly("""
        s_load_dwordx2 s[0:1], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        v_lshl_add_u32 v2, v0, 4, s0
        v_mov_b32 v3, s1
        global_store_dword v[2:3], v0, off
        s_endpgm""")

    def faults(pointer):
        try:
            kernel.launch(
                np.uint64(pointer) if isinstance(pointer, int) else pointer, grid=1, block=64
            )
        except gcnsim.KernelFault as fault:
            return "is a carry lost?" in str(fault)
        return False

    return faults


@pytest.fixture
def eight_slots(monkeypatch):
    """Makes the address space for arrays so small that a test can fill it."""
    monkeypatch.setattr(zones, "_ARRAYS", zones.Zone("arrays", 128 * TIB, 128 * TIB + 64 * GIB))


def distance(a, b):
    opencl(GATHER)["distance"].launch(a, b, out := np.zeros(1, np.int64), **ONE)
    return int(out[0])


@pytest.mark.parametrize("pointer", [np.asarray, gcnsim.address_of])
def test_rows_of_one_array_are_guarded_like_separate_arrays(loses_a_carry, pointer):
    whole = np.zeros((3, 256), np.float32)
    assert all(loses_a_carry(pointer(row)) for row in whole)
    a, b, c = map(pointer, whole)
    with pytest.raises(gcnsim.KernelFault, match=r"offset 1024 of .* which has 1024 bytes"):
        example("vadd.cl").launch(a, b, a, 257, grid=2, block=256)
    assert abs(distance(b, c)) > GIB


def test_rows_are_guarded_after_the_whole_was_passed_but_not_once_its_address_is_taken():
    whole = np.zeros((2, 256), np.float32)
    assert distance(whole, whole[1]) == 256
    assert abs(distance(*whole)) > GIB
    gcnsim.address_of(whole)
    assert distance(*whole) == 256


def test_views_that_overlap_keep_their_distance_and_each_its_alignment():
    data = np.zeros(1000, np.float32)
    assert distance(data[500:], data[3:501]) == -497
    assert distance(data, memoryview(data)[1000:]) == 1000
    assert [gcnsim.address_of(data[n : n + 2]) % 256 for n in (3, 70)] == [12, 24]


def test_an_address_is_the_one_that_kernels_have_seen_and_never_changes():
    data, out = np.zeros(1000, np.float32), np.zeros(1, np.int64)
    opencl(GATHER)["distance"].launch(None, data, out, **ONE)
    assert gcnsim.address_of(data[10:]) == 4 * out[0] + 40 == gcnsim.address_of(data) + 40

    whole = np.zeros((3, 64), np.float32)
    rows = [gcnsim.address_of(row) for row in whole]
    for n, address in enumerate([*rows, gcnsim.address_of(whole) + 512]):
        opencl(GATHER)["put"].launch(address, n, **ONE)
    assert [gcnsim.address_of(row) for row in whole] == rows
    assert np.argwhere(whole).tolist() == [[0, 0], [1, 1], [2, 2], [2, 3]]


@pytest.mark.usefixtures("eight_slots")
def test_more_arrays_than_slots_are_all_guarded_and_never_confused(loses_a_carry):
    arrays = [np.full(256, n, np.float32) for n in range(24)]
    kernel = example("vadd.cl")
    for _ in range(2):
        for n, (a, b) in enumerate(zip(arrays[:12], arrays[4:], strict=False)):
            kernel.launch(a, arrays[n + 8], c := np.zeros(256, np.float32), 256, grid=1, block=256)
            assert (c == 2 * n + 8).all()
            assert abs(distance(a, b)) > GIB
    assert all(map(loses_a_carry, arrays))


@pytest.mark.usefixtures("eight_slots")
def test_too_many_fixed_addresses_are_warned_of_and_arguments_stay_guarded(loses_a_carry):
    arrays = [np.zeros(256, np.float32) for _ in range(12)]
    assert all(map(loses_a_carry, arrays))
    with pytest.warns(UserWarning, match="7 arrays have fixed device addresses"):
        addresses = [gcnsim.address_of(array) for array in arrays]
    assert all(map(loses_a_carry, [*addresses[:7], np.zeros(256, np.float32)]))
    for n, address in enumerate(addresses):
        opencl(GATHER)["put"].launch(address, n + 1, **ONE)
    assert [np.flatnonzero(array == -1).tolist() for array in arrays] == [[n] for n in range(1, 13)]


def test_kernels_use_up_none_of_the_slots_for_arrays(loses_a_carry, monkeypatch):
    monkeypatch.setattr(
        "gcnsim.device.memory.buffers.RUNTIME", zones.Zone("", 80 * TIB, 80 * TIB + 48 * GIB)
    )
    kernels = [example("vadd.cl") for _ in range(4)]
    for kernel in kernels * 2:
        kernel.launch(a := np.ones(64, np.float32), a, a, 64, grid=1, block=64)
        assert (a == 2).all()
    assert loses_a_carry(np.zeros(256, np.int32))


@pytest.mark.parametrize("size", [260, 3 * GIB, 5 * GIB])
def test_an_array_of_any_size_lies_across_a_multiple_of_4_gib(size):
    address = gcnsim.address_of(_kept := untouched_memory(size))
    assert address >> 32 < address + size - 1 >> 32


@pytest.mark.parametrize("pointer", [np.asarray, memoryview, gcnsim.address_of])
@pytest.mark.parametrize("make", VIEWS.values(), ids=VIEWS)
def test_a_strided_view_is_passed_by_its_first_element(make, pointer):
    view = make(matrix())
    out, steps = np.zeros(view.shape, np.float32), (stride // 4 for stride in view.strides)
    opencl(GATHER)["k"].launch(pointer(view), *steps, out, grid=len(view), block=view.shape[1])
    np.testing.assert_array_equal(out, view)


@pytest.mark.parametrize(("name", "lowest", "highest"), [("sliced", 0, 44), ("reversed", -62, 0)])
def test_a_strided_view_is_bounded_by_its_extent(name, lowest, highest):
    view, put = VIEWS[name](matrix()), opencl(GATHER)["put"]
    for inside, outside in (lowest, lowest - 1), (highest, highest + 1):
        put.launch(view, inside, **ONE)
        with pytest.raises(gcnsim.KernelFault, match="memory-fault"):
            put.launch(view, outside, **ONE)
    assert view[0, 0] == view[-1, -1] == -1


@pytest.mark.parametrize(
    ("name", "at", "index", "old"),
    [("transposed", 11, (3, 1), 11), ("reversed", -10, (1, 1), 53), ("stepped", 1, (7,), 0x3F)],
)
def test_a_comparison_names_the_element_of_a_strided_view(name, at, index, old):
    module, view = opencl(GATHER), VIEWS[name](matrix())
    found = gcnsim.compare(module["put_none"], module["put"], view, at, **ONE).divergence
    assert (found.index, found.pc is None) == (index, False)
    assert ("between the elements" in found.message) == (name == "stepped")
    assert found.values[0] == old
    np.testing.assert_array_equal(view, VIEWS[name](matrix()))


def test_the_debugger_indexes_a_strided_view_as_the_kernel_does():
    with gcnsim.debug(opencl(GATHER)["put"], VIEWS["sliced"](matrix()), 0, **ONE) as debugger:
        assert debugger.evaluate("a[8]") == 25
