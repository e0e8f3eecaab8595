"""AMD's kernels with tools in them. With --every-tool, each launch in this folder is tried too."""

import numpy as np
import pytest

import gcnsim
import instrument
from instrument.rewriting import layout
from tests.instrument.oracle import verified
from tests.instrument.same_graph import differences

pytestmark = pytest.mark.sampled


@pytest.mark.parametrize("reach", [0x20000, 0x400])
def test_rocrand_keeps_its_control_flow_and_its_occupancy(rocrand, reach, monkeypatch):
    monkeypatch.setattr(layout, "_REACH", range(-reach, reach))
    patched = instrument.apply(rocrand, "block-count")
    assert [*differences(rocrand.objects[0], patched.objects[0])] == []
    footprints = [*map(instrument.footprints, patched.kernels.values())]
    assert len(footprints) == 80
    assert all(before.occupancy == after.occupancy for before, after in footprints)


def test_a_branch_that_leads_elsewhere_is_a_difference(rocrand):
    name = next(iter(rocrand))
    patched = instrument.apply(rocrand, "block-count", [name])
    code, info = patched.objects[0], patched[name].info
    text = bytes(code.image(0, lambda _: 0)[info.entry :][: info.size])
    pc, branch, old = next(e for e in gcnsim.isa.disassemble(text) if "cbranch" in e[1].mnemonic)
    wrong = text[:pc] + gcnsim.isa.encode(branch.retarget(pc, 0)) + text[pc + len(old) :]
    damaged = gcnsim.load(bytes(code.data).replace(text, wrong)).objects[0]
    assert len([*differences(rocrand.objects[0], damaged)]) == 1


@pytest.mark.parametrize("tool", instrument.TOOLS)
def test_each_tool_in_a_kernel_of_rocsparse(rocsparse, rng, tool):
    kernel = rocsparse["csrmvn_general_kernel<512u, 8u, int, int, double, double>"]
    patched = instrument.apply(rocsparse, tool, [kernel.name])[kernel.name]
    rows, columns = np.arange(0, 501, 5, np.int32), rng.integers(50, size=500, dtype=np.int32)
    matrix = rows, columns, rng.random(500)
    arguments = False, 100, 1.5, *matrix, rng.random(50), -0.5, rng.random(100), 0
    verified(kernel, patched, *arguments, grid=1, block=512)
