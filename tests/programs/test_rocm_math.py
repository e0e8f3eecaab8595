"""ROCm's math library leans on the last bit of many opcodes, so its error bounds test them all."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.programs import accuracy
from tests.programs.accuracy import FUNCTIONS, HARDEST_DOUBLE, MODES

pytestmark = pytest.mark.sampled

SAMPLES = 4000


def evaluate(mode, call, x, y=0):
    inputs = {
        name: np.array([value], mode.dtype) for name, value in {"x": x, "y": y, "z": 0}.items()
    }
    return accuracy.evaluate(mode, call, inputs)[0]


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_every_function_is_within_its_opencl_bound(mode):
    inputs = accuracy.operands(mode.dtype, SAMPLES)
    failures = {}
    for call in FUNCTIONS:
        results = accuracy.evaluate(mode, call, inputs)
        errors = accuracy.errors(mode, call, inputs, results)
        worst = errors.argmax()
        if errors[worst] > mode.bound(call):
            operands = {name: values[worst] for name, values in inputs.items()}
            failures[call] = f"{results[worst]} for {operands} is off by {errors[worst]} ULPs"
    assert not failures


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_denormals_are_flushed_only_in_floats_and_on_request(mode):
    tiny = np.finfo(mode.dtype).tiny
    assert evaluate(mode, "x * y", tiny, 0.5) == (0 if mode.flushes else tiny / 2)
    assert evaluate(mode, "x * y", tiny / 2, 4) == (0 if mode.flushes else tiny * 2)


def test_the_hardest_cosine_is_that_of_the_bits_of_two_over_pi_that_the_library_takes():
    """The result is 405 ULPs from the true cosine, and should be on hardware too."""
    pi = 4 * sum(  # Euler's series for the arctangent of 1, which gains a bit a term
        Fraction(2**n * math.factorial(n) ** 2, 2 * math.factorial(2 * n + 1)) for n in range(1100)
    )
    places = 797 - 2 + 3 * 53  # three segments, after the bits that give whole turns
    quarter_turns = Fraction(HARDEST_DOUBLE) * math.floor(2 / pi * 2**places) / 2**places
    assert round(quarter_turns) % 4 == 1
    expected = float((round(quarter_turns) - quarter_turns) * pi / 2)
    assert abs(evaluate(MODES["f64"], "cos(x)", HARDEST_DOUBLE) - expected) <= math.ulp(expected)


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_results_that_are_slightly_off_are_noticed(mode):
    inputs = accuracy.operands(mode.dtype, 100)
    for call in ("sin(x)", "x / y", "erf(x)"):
        results = accuracy.evaluate(mode, call, inputs)
        bits = results.view(f"u{results.itemsize}")
        bits[np.abs(results) < 1] += math.floor(mode.bound(call)) + 1
        errors = accuracy.errors(mode, call, inputs, results)
        assert errors[np.abs(results) > 0.1].max() > mode.bound(call)


@pytest.mark.parametrize(
    ("result", "exact", "error"),
    [
        (1 + 2**-21, 1, 4),
        (1.5, 1.5 + 2**-25, 0.25),
        (3 * 2**-149, 2**-149, 2),
        (np.inf, 1e39, 0),
        (np.nan, np.nan, 0),
        (np.finfo(np.float32).max, np.inf, np.inf),
        (-0.0, 0, np.inf),
        (np.nan, 1, np.inf),
        (1, np.nan, np.inf),
    ],
)
def test_the_measure(result, exact, error):
    assert accuracy.ulps(np.float32([result]), np.longdouble([exact])) == [error]
