"""Compiled locks, flags, queues and barriers give the right results, and have no finding."""

import pytest

import gcnsim
from tests.support import oracles, synchronisation
from tests.support.synchronisation import KERNELS, SHAPE


@pytest.mark.parametrize(
    ("language", "style", "compiler"),
    [
        ("HIP", "atomics", "ziglang"),
        ("HIP", "fences", "clang-19"),
        ("HIP", "volatile data", "ziglang"),
        ("OpenCL", "atomics", "ziglang"),
        ("OpenCL", "fences", "clang-19"),
    ],
)
def test_sound_kernels_have_no_finding(language, style, compiler):
    compiler = compiler if compiler == "ziglang" else oracles.program(compiler)
    code = synchronisation.built(synchronisation.sources(), language, style, compiler)
    module = gcnsim.load(code)
    for name in KERNELS:
        for threads in (1, 2):
            buffers = synchronisation.fresh_buffers()
            module[name].launch(*buffers, **SHAPE, threads=threads)
            synchronisation.verify(name, buffers)
