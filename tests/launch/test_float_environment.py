"""Results follow the wave's MODE, whatever state the caller is in. The values are IEEE 754's."""

import contextlib
import ctypes
import os
import platform
import struct
import subprocess
import sys

import numpy as np
import pytest

import gcnsim
from tests.support.hostcalls import PROTOCOL, with_rocm
from tests.support.kernels import opencl

sets_mxcsr = pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets MXCSR"
)
MXCSR = 28  # its offset in glibc's fenv_t
FLUSH, ROUND_UP = 0x8040, 0x4000  # the first is what torch.set_flush_denormal sets
ONE, TINY = 0x3F80_0000, 0x3080_0000
ADD = "kernel void add(global float *x, float y) { x[get_global_id(0)] += y; }"


def environment():
    ctypes.CDLL("libm.so.6").fegetenv(state := ctypes.create_string_buffer(32))
    return state


def modes():
    return struct.unpack_from("<I", environment(), MXCSR)[0] & (FLUSH | ROUND_UP)


@contextlib.contextmanager
def callers_modes(bits):
    libm, before, state = ctypes.CDLL("libm.so.6"), environment(), environment()
    struct.pack_into("<I", state, MXCSR, struct.unpack_from("<I", state, MXCSR)[0] | bits)
    libm.fesetenv(state)
    try:
        yield
        assert modes() == bits
    finally:
        libm.fesetenv(before)


@sets_mxcsr
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2}, {"timing": True}], ids=str)
@pytest.mark.parametrize(
    ("bits", "a", "b", "total"), [(FLUSH, 1, 2.0**-149, 2), (ROUND_UP, ONE, 2.0**-30, ONE)]
)
def test_neither_arguments_nor_any_thread_s_sums_change(bits, a, b, total, options):
    kernel, x = opencl(ADD)["add"], np.full(1 << 18, a, np.uint32)
    with callers_modes(bits):
        kernel.launch(x.view(np.float32), b, global_size=x.size, block=64, **options)
    assert set(x.tolist()) == {total}


@sets_mxcsr
def test_the_debugger_and_snippets_are_not_affected():
    kernel, x = opencl(ADD)["add"], np.ones(64, np.uint32).view(np.float32)
    with callers_modes(FLUSH):
        wave = gcnsim.run_assembly("v_add_f32 v0, v1, v1", {"v1": 2.0**-149})
        with gcnsim.debug(kernel, x, 2.0**-149, grid=1, block=64) as debugger:
            debugger.resume()
            left = debugger.evaluate("x")
    assert (wave["v0"][0], left.view(np.uint32)[0]) == (2, 2)


@sets_mxcsr
def test_the_caller_s_modes_come_back_after_a_fault_under_directed_rounding():
    text = "v_add_f32 v0, v0, v0\ns_trap 2"
    with callers_modes(ROUND_UP | FLUSH), pytest.raises(gcnsim.KernelFault):
        gcnsim.run_assembly(text, {"mode": 0xF2})


@sets_mxcsr
@pytest.mark.parametrize("threads", [1, 2])
def test_a_service_runs_in_the_caller_s_modes_and_the_waves_go_on_in_theirs(threads):
    source = """extern "C" __global__ void k(float *x) {
        x[blockIdx.x] *= 2 + __ockl_hostcall_preview(9, 0, 0, 0, 0, 0, 0, 0, 0).x; }"""
    kernel, seen = gcnsim.load(with_rocm(PROTOCOL + source))["k"], []
    x, services = np.ones(8, np.uint32), {9: lambda *_: seen.append(modes())}
    with callers_modes(FLUSH):
        kernel.launch(x.view(np.float32), grid=8, block=1, threads=threads, services=services)
    assert (seen, x.tolist()) == ([FLUSH] * 8, [2] * 8)


@pytest.mark.sweep
def test_numba_disable_jit_changes_nothing(tmp_path):
    variables = {"NUMBA_DISABLE_JIT": "1", "GCNSIM_CACHE_DIR": str(tmp_path)}
    text = "v_rcp_f32 v0, 4.0"
    script = f"import gcnsim; print(gcnsim.run_assembly({text!r}, check=False)['v0.f32'][0])"
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    assert output == b"0.25\n"
