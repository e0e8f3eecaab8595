"""Function pointers, virtual functions and recursion, compiled from HIP."""

from pathlib import Path

import numpy as np
import pytest

import gcnsim
from tests.programs.differential import builds

pytestmark = pytest.mark.sampled

SHAPE = {"grid": 2, "block": 96}
ITEMS = 192


@pytest.fixture(scope="module", params=builds(levels=["-O0", "-O3"]), ids=str)
def module(request):
    return gcnsim.load(request.param.compile(Path(__file__).with_name("calls.hip")))


def numbers_below(limit):
    return np.random.default_rng(limit).integers(limit, size=ITEMS, dtype=np.uint32)


def test_lanes_call_different_functions_through_one_pointer(module):
    choices, values = numbers_below(3), numbers_below(2**32)
    digit_sums = [sum(map(int, str(value))) for value in values]
    expected = np.choose(choices, [values * values, ~values, digit_sums])
    module["function_pointers"].launch(choices, values, **SHAPE)
    assert values.tolist() == expected.tolist()


def test_lanes_call_virtual_functions_of_different_classes(module):
    choices, values = numbers_below(2), numbers_below(1000)
    expected = np.choose(choices, [(3 * values) ** 2 + 4, 3 * values * 5 // 2 + 3])
    module["virtual_functions"].launch(choices, values, **SHAPE)
    assert values.tolist() == expected.tolist()


def test_lanes_recurse_to_different_depths(module):
    m, n = numbers_below(4), numbers_below(3)
    expected = np.choose(m, [n + 1, n + 2, 2 * n + 3, 2 ** (n + 3) - 3])  # Ackermann's closed forms
    module["recursion"].launch(m, n, **SHAPE, stack=8192)
    assert n.tolist() == expected.tolist()


def descended(depths):
    return (np.arange(ITEMS) % 64 * depths * (depths + 1) // 2 + depths).tolist()


def test_a_callee_reaches_into_the_frames_of_all_its_callers(module):
    depths = numbers_below(20)
    expected = descended(depths)
    module["deep_stack"].launch(depths, **SHAPE, stack=16_384)
    assert depths.tolist() == expected


def test_a_stack_overflow_in_one_lane_faults_and_a_larger_stack_cures_it(module):
    depths = numbers_below(2)
    module["deep_stack"].launch(depths.copy(), **SHAPE)
    depths[100] = 4  # each call takes over 256 bytes, and HIP gives 1,024
    expected = descended(depths)

    with pytest.raises(gcnsim.KernelFault, match="more than 1024 bytes with stack=") as fault:
        module["deep_stack"].launch(depths.copy(), **SHAPE)
    assert fault.value.kind == "aperture-violation"

    module["deep_stack"].launch(depths, **SHAPE, stack=4096)
    assert depths.tolist() == expected
