"""The quick part of `benchmarks/calibration`: the model against real chips."""

from collections import Counter

import pytest

from benchmarks.calibration.points import COUNTERS, POINTS

pytestmark = pytest.mark.sampled

QUICK = [
    *("pchase_8.5KiB", "pchase_16.6KiB", "memtime_vL1", "memtime_sL1", "memtime_L2"),
    *("mt4g_l2_read", "cache_f64_16KiB", "stream_read_b64", "stream_init_b512", "vcopy_ns_second"),
    *("l2stream_read_b64", "l2stream_init_b128", "l2stream_read_b512"),
    *("clpeak_fp32", "clpeak_i32", "small_d64", "small_d567"),
    *("mi210/pchase_17.6KiB", "mi210/stride_float_2", "mi210/roofline_mfma_f16"),
    *("mi300a/vcopy_ns_third", "mi300x/pchase_6560.5KiB", "mi300x/loop_pk_fma_x16"),
    *("mi300x/memtime_vL1", "mi300x/clpeak_smfmac_fp8", "mi350x/roofline_mfma_i8"),
]


@pytest.mark.parametrize("name", QUICK)
def test_the_model_is_within_a_tenth_of_the_hardware(name):
    point = POINTS[name if "/" in name else f"mi100/{name}"]
    assert point.simulate() == pytest.approx(point.measured, rel=0.1)


def test_a_wrong_parameter_shows():
    point = POINTS["mi100/l2stream_read_b512"]
    assert point.error(point.simulate(changes={"dispatch.wave": 4})) > 0.1


def test_a_third_of_at_least_sixty_points_is_held_out():
    sides = Counter(point.held_out for point in POINTS.values() if point.family != COUNTERS)
    assert sides.total() >= 60
    assert sides[True] / sides.total() == pytest.approx(1 / 3, abs=0.02)


def test_the_later_chips_are_held_out_by_whole_families():
    points = [point for point in POINTS.values() if point.machine != "mi100"]
    sides = ({each.family for each in points if each.held_out == side} for side in (False, True))
    assert not set.intersection(*sides)
