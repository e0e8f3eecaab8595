"""A value is converted to its parameter's type or refused. The right values are NumPy's casts."""

import array
import functools
import math
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gcnsim
import instrument
from gcnsim.api.scalars import scalar_bytes
from gcnsim.codeobject import Argument
from gcnsim.codeobject.parameters.signature_section import SECTION
from tests.support import oracles
from tests.support.kernels import assembly, built, hip, opencl

ONE = {"grid": 1, "block": 1, "check": False}
DECLARATIONS = """
typedef float real;
typedef int count;
typedef enum { first, second } choice;
typedef struct { float x, y; } point;
"""
PARAMETERS = (
    "real a, count b, unsigned c, choice d, point e, {0} real *f, {0} point *g, {0} float4 *h"
)
BODY = "{ f[0] = a; f[1] = b; f[2] = c; f[3] = d; f[4] = e.y; }"
SOURCES = {
    ".cl": f"{DECLARATIONS} kernel void k({PARAMETERS.format('global')}) {BODY}",
    ".hip": f'{DECLARATIONS} extern "C" __global__ void k({PARAMETERS.format("")}) {BODY}',
}
POINT = struct.pack("<2f", 0, 7)
HIP_TYPES = """
#include <hip/hip_fp16.h>
enum class Small : unsigned char {};
struct Pair { float x; int y; };
template <class T> struct Traits { using type = T; };
"""
IR = """
define amdgpu_kernel void @k(ptr addrspace(1) %out, float %a, i32 %b, i1 %c, { i16, i16 } %d) {
  %number = sitofp i32 %b to float
  %sum = fadd float %a, %number
  store float %sum, ptr addrspace(1) %out
  ret void
}"""
OLD_METADATA = """
s_load_dwordx4 s[4:7], s[0:1], 0
s_waitcnt 0
s_store_dwordx2 s[6:7], s[4:5], 0
s_dcache_wb
s_endpgm
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 8, .vgpr_count: 4, .max_flat_workgroup_size: 64,
     .args: [{.offset: 0, .size: 8, .value_kind: global_buffer, .value_type: f32},
             {.offset: 8, .size: 4, .value_kind: by_value, .value_type: f32},
             {.offset: 12, .size: 4, .value_kind: by_value, .value_type: i32}]}
...
.end_amdgpu_metadata"""


def assert_knows_its_types(kernel):
    out = np.zeros(5, np.float32)
    sound = [2, 4.0, 3_000_000_000, np.int64(1), POINT, out, np.zeros(1), np.zeros(4, np.float32)]
    kernel.launch(*sound, **ONE)
    assert out.tolist() == [2, 4, 3e9, 1, 7]
    for position, value, message in [
        (1, 3_000_000_000, "has the type int, which cannot hold 3000000000"),
        (2, -1, r"has the type u\w* ?int, which cannot hold -1"),
        (3, 0.5, "cannot hold 0.5"),
        (4, 2, "has the type struct .*: give a structured scalar or bytes, not 2"),
        (5, np.zeros(5), r"has the type float\*: give an array of float32, not float64"),
        (7, np.zeros(4, np.int32), "give an array of float32, not int32"),
    ]:
        with pytest.raises(gcnsim.LaunchError, match=f"argument {position} .*{message}"):
            kernel.launch(*sound[:position], value, *sound[position + 1 :], **ONE)


def without_signatures(tmp_path, code):
    """As another compiler's driver would have left it."""
    (path := tmp_path / "foreign.hsaco").write_bytes(code)
    subprocess.run([oracles.program("llvm-objcopy-19"), "-R", SECTION, path], check=True)
    return path


@pytest.mark.parametrize("compiler", ["ziglang", "clang-19"])
@pytest.mark.parametrize("suffix", SOURCES)
def test_the_compiler_gives_the_types(tmp_path, suffix, compiler):
    (path := tmp_path / f"k{suffix}").write_text(SOURCES[suffix])
    compiler = compiler if compiler == "ziglang" else oracles.program(compiler)
    assert_knows_its_types(gcnsim.load(path, compiler=compiler)["k"])


@pytest.mark.parametrize("flags", ["-g", "-O0 -gdwarf-4"])
@pytest.mark.parametrize("suffix", SOURCES)
def test_dwarf_gives_the_types(tmp_path, suffix, flags):
    module = gcnsim.load(
        without_signatures(tmp_path, built(SOURCES[suffix], suffix, *flags.split()))
    )
    assert not module.objects[0].signatures
    assert_knows_its_types(module["k"])


def test_types_outlast_instrumenting_saving_and_comparing(tmp_path):
    original = hip(SOURCES[".hip"])
    instrument.apply(original, "block-count").save(tmp_path / "k.hsaco")
    patched = gcnsim.load(tmp_path / "k.hsaco")["k"]
    assert_knows_its_types(patched)
    with pytest.raises(gcnsim.LaunchError, match="not float64"):
        gcnsim.compare(original["k"], patched, 0, 0, 0, 0, POINT, np.zeros(5), None, None, **ONE)


def test_recording_the_types_changes_nothing_that_is_loaded(tmp_path):
    (path := tmp_path / "k.cl").write_text(
        "typedef float real; constant real t[] = {1, 2, 3};"
        "kernel void k(global real *x, int n) { *x = t[n]; }"
    )
    clang = oracles.program("clang-19")
    ours = gcnsim.load(path, compiler=clang).objects[0]
    flags = (
        "--target=amdgcn-amd-amdhsa -mcpu=gfx908 -O2 -cl-std=CL2.0 -cl-kernel-arg-info -nogpulib"
    )
    subprocess.run([clang, *flags.split(), path, "-o", tmp_path / "k.co"], check=True)
    theirs = gcnsim.load(tmp_path / "k.co").objects[0]

    def code_of(code):
        return [(each.size, bytes(each.data)) for each in code.segments if each.executable]

    assert ours.signatures == {"k": ["float*", "int"]}
    assert code_of(ours) == code_of(theirs)


def test_a_mangled_name_gives_the_types():
    text = """__global__ void k(float a, unsigned b, const double *__restrict__ c, float2 *d) {
        d->x = a; }"""
    kernel = hip(text)["k"]
    assert not kernel.code.signatures
    out = np.zeros(2, np.float32)
    kernel.launch(2, 0, None, out, **ONE)
    assert out[0] == 2
    for wrong in [(2, -1, None, out), (2, 0, out, out), (2, 0, None, np.zeros(2))]:
        with pytest.raises(gcnsim.LaunchError, match="has the type"):
            kernel.launch(*wrong, **ONE)


def test_llvm_ir_gives_the_types_of_numbers():
    kernel, out = gcnsim.load(built(IR, ".ll"))["k"], np.zeros(1, np.float32)
    kernel.launch(out, 2, -5.0, True, bytes(4), **ONE)
    assert out[0] == -3
    for wrong in [(2, 2**32, 1, bytes(4)), (2, 0, 2, bytes(4)), (2, 0, 1, 5)]:
        with pytest.raises(gcnsim.LaunchError, match="has the type"):
            kernel.launch(out, *wrong, **ONE)


def test_old_metadata_gives_the_types_of_numbers_but_no_sign():
    out = np.zeros(2, np.uint32)
    assembly(OLD_METADATA).launch(out, 2, 3e9, **ONE)
    assert out.tolist() == [np.float32(2).view(np.uint32), 3_000_000_000]


def test_with_no_type_a_number_keeps_its_own(tmp_path):
    kernel = gcnsim.load(without_signatures(tmp_path, built(SOURCES[".hip"], ".hip")))["k"]
    out = np.zeros(5, np.float32)
    kernel.launch(2.0, -4, 3_000_000_000, np.int32(1), POINT, out, None, None, **ONE)
    assert out.tolist() == [2, -4, 3e9, 1, 7]


SCALARS = [
    ("Traits<float>::type", 2, np.float32(2)),
    ("float", np.int8(-128), np.float32(-128)),
    ("float", np.float64(0.1), np.float32(0.1)),
    ("float", -math.inf, np.float32("-inf")),
    ("float", 2**60 + 2**36 + 1, np.float32(2**60 + 2**37)),  # as a double it would be a tie
    ("float", 1e39, None),
    ("float", 1j, None),
    ("double", np.float32(0.5), np.float64(0.5)),
    ("double", 10**400, None),
    ("__half", 3, np.float16(3)),
    ("__half", np.uint16(0x3C00), np.float16(1)),
    ("__half", 65520, None),
    ("__bf16", 1.5, np.uint16(0x3FC0)),
    ("int", np.float32(4), np.int32(4)),
    ("int", np.array(-7), np.int32(-7)),
    ("int", np.uint32(2**31), None),
    ("int", math.nan, None),
    ("int", math.inf, None),
    ("int", b"\xff" * 4, np.int32(-1)),
    ("size_t", 2**64 - 1, np.uint64(2**64 - 1)),
    ("size_t", np.int64(-1), None),
    ("bool", np.True_, np.uint8(1)),
    ("bool", 2, None),
    ("Small", 255, np.uint8(255)),
    ("Small", 256, None),
    ("__int128", -2, np.array([-2, -1])),
    ("float2", np.complex64(1 + 2j), np.float32([1, 2])),
    ("float2", np.float64(1), None),
    ("Pair", np.array((1, 2), "f4,i4")[()], np.array((1, 2), "f4,i4")),
]
POINTERS = [
    ("float *", "f4 c8 u1 f4,f4", "f8 f2 i4 u4 i1 ? c16"),
    ("const double *", "f8 c16 u1", "f4 i8"),
    ("int *", "i4 u4 u1", "i8 i2 f4 ?"),
    ("size_t *", "i8 u8", "u4 f8"),
    ("bool *", "? i1 u1", "i4"),
    ("int8_t *", "i1 u1", "i8"),
    ("__half *", "f2 u2", "f4 i4"),
    ("__bf16 *", "u2", "f2 f4"),
    ("unsigned short *", "u2 i2 f2", "i4"),
    ("float4 *", "f4 c8", "f8 i4"),
    ("half2 *", "f2 u2", "f4"),
    ("float (*)[4]", "f4", "f8"),
    ("float **", "u8 i8", "f4"),
    *((name, "f4 f8 i8 ?", "") for name in ("void *", "char *", "uchar4 *", "Pair *")),
]
TYPES = list(dict.fromkeys(row[0] for row in SCALARS + POINTERS))


@functools.cache
def echoing(name):
    """A kernel that copies out the bytes of its argument."""
    kernels = (
        f'using T{n} = {each}; extern "C" __global__ void k{n}(T{n} x, char *out)'
        "{ __builtin_memcpy(out, &x, sizeof x); }"
        for n, each in enumerate(TYPES)
    )
    return hip(HIP_TYPES + "\n".join(kernels))[f"k{TYPES.index(name)}"]


@pytest.mark.parametrize(("name", "value", "expected"), SCALARS, ids=range(len(SCALARS)))
def test_a_number_is_converted_or_refused(name, value, expected):
    out = bytearray(16)
    if expected is None:
        with pytest.raises(gcnsim.LaunchError, match="argument 0"):
            echoing(name).launch(value, out, **ONE)
    else:
        echoing(name).launch(value, out, **ONE)
        assert out == expected.tobytes().ljust(16, b"\0")


@pytest.mark.parametrize(("name", "taken", "refused"), POINTERS)
def test_an_array_of_another_type_is_refused(name, taken, refused):
    out = np.zeros(1, np.uint64)
    for each in (*(np.zeros(4, dtype) for dtype in taken.split()), bytearray(4)):
        echoing(name).launch(each, out, **ONE)
        assert out[0] == gcnsim.address_of(each)
    for dtype in refused.split():
        with pytest.raises(gcnsim.LaunchError, match=f"not {np.dtype(dtype)}$"):
            echoing(name).launch(np.zeros(4, dtype), out, **ONE)


def test_another_librarys_bfloat16_is_no_half():
    class Tensor(array.array):
        dtype = "torch.bfloat16"

    echoing("__bf16 *").launch(Tensor("H", [0]), bytearray(8), **ONE)
    with pytest.raises(gcnsim.LaunchError, match="give an array of float16, not bfloat16"):
        echoing("__half *").launch(Tensor("H", [0]), bytearray(8), **ONE)


def test_other_libraries_arrays_have_types_too():
    with pytest.raises(gcnsim.LaunchError, match="not float64"):
        opencl("kernel void k(global float *x) {}")["k"].launch(array.array("d", [0]), **ONE)


@given(st.floats() | st.floats(width=32) | st.floats(-7e4, 7e4) | st.floats(-1e-4, 1e-4))
def test_floats_round_as_numpys_do(number):
    for name, dtype in (("half", np.float16), ("float", np.float32), ("double", np.float64)):
        argument = Argument(None, name, 0, dtype().nbytes, "by_value", None, None)
        with np.errstate(over="ignore"):
            expected = dtype(number)
        if np.isinf(expected) and math.isfinite(number):
            with pytest.raises(ValueError, match="cannot hold"):
                scalar_bytes(argument, number)
        else:
            (found,) = np.frombuffer(scalar_bytes(argument, number), dtype)
            assert np.isnan(found) if math.isnan(number) else found.tobytes() == expected.tobytes()
