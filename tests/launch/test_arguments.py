import gc

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, example, hip, opencl

ONE = {"grid": 1, "block": 1}
SCALARS = """
struct pair { char tag; double value; };
__global__ void scalars(double *out, signed char a, unsigned short b, int c, long d, float e,
                        double f, bool g, pair h) {
    double all[] = {(double)a, (double)b, (double)c, (double)d, e, f,
                    (double)g, (double)h.tag, h.value};
    for (double each : all) *out++ = each;
}"""
PAIR = np.dtype([("tag", "i1"), ("value", "f8")], align=True)
FOLLOW = """
kernel void follow(global ulong *pointers, global int *out) {
    int i = get_global_id(0);
    out[i] = *(global int *)pointers[i];
}"""


@pytest.mark.parametrize(
    "by_value",
    [np.array((7, 0.25), PAIR)[()], np.array((7, 0.25), PAIR).tobytes()],
    ids=["record", "bytes"],  # the bytes hold uninitialised padding, which would differ by worker
)
def test_values_take_the_type_of_their_parameter(by_value):
    out = np.zeros(9)
    hip(SCALARS)["scalars"].launch(
        out, -3, 65535, np.int32(-9), 2**40, 2, 0.1, True, by_value, **ONE
    )
    assert out.tolist() == [-3, 65535, -9, 2**40, 2, 0.1, 1, 7, 0.25]


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (3, bytes(8), r"argument 3 \(n\) of vadd has 4 bytes, and the given bytes has 8"),
        (3, 2**32, "cannot hold 4294967296"),
        (3, 64.5, "has the type int, which cannot hold 64.5"),
        (3, "64", "not the given str"),
        (3, np.zeros(4), "passed by value"),
        (0, 64, r"argument 0 \(a\) of vadd is a pointer"),
        (0, [1.0, 2.0], "not the given list"),
        (1, np.zeros(64, ">f4"), "big-endian"),
        (2, np.zeros(64, object), "Python objects"),
    ],
)
def test_refused_arguments(position, value, message):
    arguments = [*np.zeros((3, 64), np.float32), 64]
    arguments[position] = value
    with pytest.raises(gcnsim.LaunchError, match=message):
        example("vadd.cl").launch(*arguments, grid=1, block=64)


def test_the_wrong_count_lists_the_parameters():
    with pytest.raises(gcnsim.LaunchError, match=r"takes 4 arguments \(a, b, c, n\), not 1"):
        example("vadd.cl").launch(64, grid=1, block=64)


def test_without_metadata_arguments_are_laid_out_as_a_struct():
    kernel = assembly(
        """
        s_load_dwordx8 s[8:15], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        s_store_dwordx4 s[12:15], s[10:11], 0
        s_dcache_wb
        s_endpgm""",
        kernarg_size=32,
    )
    out = np.zeros(4, np.uint32)
    kernel.launch(5, out, np.uint8(1), 1.0, np.int64(-2), **ONE)
    assert out.tolist() == [1, 0x3F80_0000, 0xFFFF_FFFE, 0xFFFF_FFFF]
    with pytest.raises(gcnsim.LaunchError, match="takes 32 bytes of arguments, not 16"):
        kernel.launch(5, out, **ONE)


def test_views_of_one_array_alias_and_keep_their_distance():
    data = np.arange(200, dtype=np.float32)
    assert gcnsim.address_of(data[10:]) - gcnsim.address_of(data) == 40
    example("vadd.cl").launch(data[:64], data[64:128], data[:64], 64, grid=1, block=64)
    assert np.array_equal(data[:64], 2 * np.arange(64) + 64)


def test_structures_may_point_at_thousands_of_arrays_that_are_not_arguments():
    arrays = [np.array([n], np.int32) for n in range(20_000)]
    pointers = np.array([gcnsim.address_of(array) for array in arrays], np.uint64)
    out = np.zeros(len(arrays), np.int32)
    opencl(FOLLOW)["follow"].launch(pointers, out, grid=100, block=200)
    assert np.array_equal(out, np.arange(20_000))
    assert pointers.tolist() == [gcnsim.address_of(array) for array in arrays]


def test_a_pointer_to_an_array_that_has_died_faults():
    pointers = np.array([gcnsim.address_of(np.ones(1, np.int32))], np.uint64)
    gc.collect()
    with pytest.raises(gcnsim.KernelFault, match="in no buffer"):
        opencl(FOLLOW)["follow"].launch(pointers, np.zeros(1, np.int32), **ONE)


def test_an_address_or_none_may_stand_for_a_buffer():
    a = np.ones(64, np.float32)
    example("vadd.cl").launch(a, a, gcnsim.address_of(a), 64, grid=1, block=64)
    example("vadd.cl").launch(None, None, None, 0, grid=1, block=64)
    assert (a == 2).all()
