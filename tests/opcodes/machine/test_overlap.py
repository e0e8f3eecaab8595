"""A result may lie on its sources, though the engine writes it eight lanes at a time."""

import numpy as np
import pytest

from gcnsim.isa import EXEC, VCC, Register, build
from tests.support.wave import ALL_LANES, LANES

each_exec = pytest.mark.parametrize("exec_mask", [ALL_LANES, 0xF00F_00FF_0000_5AA5], ids=hex)


def lanes_of(mask):
    return np.array([mask >> lane & 1 for lane in range(LANES)], bool)


@pytest.fixture
def wave(wave, exec_mask):
    wave.v[:8] = np.random.default_rng(0).integers(1 << 32, size=(8, LANES))
    wave.exec = exec_mask
    return wave


@each_exec
@pytest.mark.parametrize("first", range(1, 6))
def test_a_pair_of_registers_on_any_of_its_sources(wave, exec_mask, first):
    exact = wave.v[2].astype(np.uint64) * wave.v[5] + wave.get64(wave.v, 3)
    expected = np.where(lanes_of(exec_mask), exact, wave.get64(wave.v, first))
    sources = Register("v", 2), Register("v", 5), Register("v", 3, 2)
    wave.run(build("v_mad_u64_u32", Register("v", first, 2), VCC, *sources))
    assert wave.get64(wave.v, first).tolist() == expected.tolist()


@each_exec
@pytest.mark.parametrize("name", ["vcc", "exec"])
def test_a_carry_out_on_the_carry_in_or_on_exec(wave, exec_mask, name):
    wave.vcc, active = 0x1234_5678_9ABC_DEF0, lanes_of(exec_mask)
    total = wave.v[1].astype(np.uint64) + wave.v[2] + lanes_of(wave.vcc)
    expected = np.where(active, total.astype(np.uint32), wave.v[1])
    mask, v1 = VCC if name == "vcc" else EXEC, Register("v", 1)
    wave.run(build("v_addc_co_u32", v1, mask, v1, Register("v", 2), VCC))
    assert wave.v[1].tolist() == expected.tolist()
    assert lanes_of(getattr(wave, name)).tolist() == (active & (total >= 1 << 32)).tolist()
