"""Compiled locks, flags, queues and barriers give the right results, and have no finding."""

import pytest

import gcnsim
from tests.support import oracles, synchronisation
from tests.support.synchronisation import KERNELS, LANGUAGES, SHAPE, STYLES


@pytest.mark.parametrize("compiler", ["ziglang", "clang-19"])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("language", LANGUAGES)
def test_sound_kernels_have_no_finding(language, style, compiler):
    compiler = compiler if compiler == "ziglang" else oracles.program(compiler)
    code = synchronisation.built(synchronisation.sources(), language, style, compiler)
    module = gcnsim.load(code)
    for name in KERNELS:
        for threads in (1, 2):
            buffers = synchronisation.fresh_buffers()
            module[name].launch(*buffers, **SHAPE, threads=threads)
            synchronisation.verify(name, buffers)
