"""The machines of MI200, MI300 and MI350, against AMD's data sheets and what their dies imply."""

import functools
import tomllib

import numpy as np
import pytest

import gcnsim
from gcnsim.timing.parameters import BUILT_IN, RANGES
from tests.support.kernels import opencl

SOURCE = """
kernel void reread(global const float *data, global float *out, int spread) {
    out[get_global_id(0)] = data[get_group_id(0) % spread * 64 + get_local_id(0)];
}
kernel void column(global const float *data, global float *out, int stride) {
    volatile local float table[4096];
    out[get_global_id(0)] = table[get_local_id(0) * stride];
}
"""


@functools.cache
def module(target):
    return opencl(SOURCE, f"-mcpu={target}")


def timed(target, name="reread", number=1, grid=16, timing=True):
    arrays = np.zeros((2, 1 << 14), np.float32)
    run = module(target)[name].launch(
        *arrays, number, grid=grid, block=64, timing=timing, check=False
    )
    return run.timing


@pytest.mark.parametrize(
    ("name", "f32", "f64", "mfma", "terabytes"),
    [
        ("mi210", 45.3, 22.6, 181.0, 1.638),  # f32 is packed, which the data sheets call matrix
        ("mi250x", 95.7 / 2, 47.9 / 2, 383.0 / 2, 3.277 / 2),
        ("mi300a", 122.6, 61.3, 980.6, 5.3),
        ("mi300x", 163.4, 81.7, 1307.4, 5.3),
        ("mi350x", 144.2, 72.1, 2306.9, 8.0),
    ],
)
def test_the_peaks_are_those_of_the_data_sheet(name, f32, f64, mfma, terabytes):
    machine = gcnsim.Machine(name)
    found = [machine.peak_flops[kind] / 1e12 for kind in ("f32", "f64", "mfma f16")]
    assert found == pytest.approx([f32, f64, mfma], rel=0.005)
    assert machine.peak_bandwidth["HBM"] == pytest.approx(terabytes * 1e12, rel=0.005)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_parameter_has_a_basis_and_a_source(name):
    file = tomllib.loads(gcnsim.Machine(name).file.read_text())
    for key in RANGES:
        section, field = key.split(".")
        assert file[section][field]["basis"] in ("documented", "fitted", "estimated")
        assert file[section][field]["source"]


@pytest.mark.parametrize(
    ("target", "name"),
    [("gfx906", "MI100"), ("gfx90a", "MI250X"), ("gfx942", "MI300X"), ("gfx950", "MI350X")],
)
def test_code_is_timed_on_its_own_processors_machine(target, name):
    assert timed(target).machine.name == name


@pytest.mark.parametrize(
    ("target", "name"), [("gfx908", "mi300x"), ("gfx942", "mi100"), ("gfx942", "mi350x")]
)
def test_another_processors_machine_is_refused(target, name):
    with pytest.raises(gcnsim.LaunchError, match=f"runs code for gfx.*, and this is for {target}"):
        timed(target, timing=gcnsim.Machine(name))


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(gcnsim.LaunchError, match=r"mi300 is neither a file nor .*mi300a, mi300x"):
        gcnsim.Machine("mi300")


def test_a_file_takes_what_it_leaves_out_from_its_processor(tmp_path):
    (path := tmp_path / "one-die.toml").write_text(
        'version = 1\nprocessor = "gfx942"\nchip.compute_units = 38\nchip.dies = 1\n'
    )
    machine = gcnsim.Machine(path)
    assert machine.parameters["l1.line"] == 128
    assert timed("gfx942", timing=machine).machine.name == "one-die"


def test_each_die_fetches_a_line_for_itself_and_hbm_sends_it_once():
    def fetched(spread):
        timing = timed("gfx942", number=spread, grid=64, timing=gcnsim.Machine("mi300x"))
        written = 64 * 256
        return timing.counters["TCC_EA_RDREQ"], timing.traffic["HBM"] - written

    shared, by_die, across_dies = map(fetched, (1, 8, 7))
    # A workgroup reads two lines. Eight rows fall one to a die, and seven reach every die.
    assert by_die[0] == shared[0]
    assert across_dies[0] - shared[0] == 8 * 6 * 2
    assert (by_die[1] - shared[1], across_dies[1] - shared[1]) == (7 * 256, 6 * 256)


@pytest.mark.parametrize(("target", "lines"), [("gfx90a", 4), ("gfx942", 2)])
def test_a_row_of_floats_takes_as_many_lines_as_fit_it(target, lines):
    assert (
        timed(target, grid=1, timing=gcnsim.Machine(timed(target).machine.file)).counters[
            "TCP_TCC_READ_REQ"
        ]
        == lines
    )


@pytest.mark.parametrize(("target", "cycles"), [("gfx942", 2 * 32), ("gfx950", 32)])
def test_a_stride_of_32_words_meets_one_bank_or_two(target, cycles):
    assert timed(target, "column", 32, grid=1).counters["SQ_LDS_IDX_ACTIVE"] == cycles
