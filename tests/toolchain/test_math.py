"""Our headers' math, run on the simulator and held against NumPy and SciPy in higher precision."""

import numpy as np
import pytest

from tests.support import oracles

pytestmark = pytest.mark.sampled

MAX_ULPS = 3
ERF_MAX_ULPS = 16  # OpenCL's bound; SciPy works these out in no more than double precision
TYPES = {"half": np.float16, "float": np.float32, "double": np.float64}
PI = 4 * np.arctan(np.longdouble(1))


def sinpi(x):
    turn = np.fmod(x, 2)
    nearest = np.rint(turn)
    return np.where(turn == nearest, 0 * x, np.sin(PI * (turn - nearest)) * (-1) ** nearest)


def cospi(x):
    return sinpi(0.5 - np.abs(np.fmod(x, 2))) + 0


def erfc(x):
    scaled = oracles.package("scipy.special").erfcx(np.abs(x).astype(float)) * np.exp(-x * x)
    return np.where(x < 0, 2 - scaled, scaled)


SAME_NAME = "cbrt ceil cos cosh exp exp2 expm1 fabs floor log log10 log1p log2 rint sin sinh sqrt"
FUNCTIONS = {
    **{f"{name}(x)": getattr(np, name) for name in [*SAME_NAME.split(), "tan", "tanh", "trunc"]},
    **{f"a{name}(x)": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"a{name}h(x)": getattr(np, f"arc{name}h") for name in ("sin", "cos", "tan")},
    "exp10(x)": lambda x: 10**x,
    "rsqrt(x)": lambda x: 1 / np.sqrt(x),
    "round(x)": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "logb(x)": lambda x: np.floor(np.log2(np.abs(x))),
    "sinpi(x)": sinpi,
    "cospi(x)": cospi,
    "erf(x)": lambda x: oracles.package("scipy.special").erf(x.astype(float)),
    "erfc(x)": erfc,
    "atan2(x, y)": np.arctan2,
    "copysign(x, y)": np.copysign,
    "fdim(x, y)": lambda x, y: np.where(x <= y, 0, x - y),
    "fmod(x, y)": np.fmod,
    "hypot(x, y)": np.hypot,
    "pow(x, y)": np.power,
}


def arguments(dtype):
    """Every pair of special values, then random ones from all over the domain."""
    limits = np.finfo(dtype)
    special = [0, 0.5, 1, 2, 3, np.pi, np.inf, np.nan, limits.max, limits.smallest_subnormal]
    special += [1 - limits.epsneg, 1 + limits.eps, np.log(float(limits.max)) + 0.5]
    special += [6381956970095103 * 2.0**797]  # the double nearest to a multiple of π/2
    special = np.array([*special, *np.negative(special)]).astype(dtype)
    random = np.random.default_rng(908)
    anywhere = np.frombuffer(random.bytes(300 * limits.bits // 8), dtype)
    spreads = [random.uniform(-scale, scale, 300) for scale in (1, 5, np.log(float(limits.max)))]
    others = np.concatenate([anywhere[~np.isnan(anywhere)], *spreads]).astype(dtype)
    x = np.concatenate([special.repeat(len(special)), others])
    y = np.concatenate([np.tile(special, len(special)), random.permutation(others)])
    return x, y


def ulps(result, exact):
    rounded = exact.astype(result.dtype)
    largest_step = np.finfo(result.dtype).max / 2
    error = np.abs(result - exact) / np.spacing(np.minimum(np.abs(rounded), largest_step))
    error[(result == rounded) & np.isinf(rounded) | np.isnan(result) & np.isnan(rounded)] = 0
    error[np.isnan(error) | (exact == 0) & (np.signbit(result) != np.signbit(exact))] = np.inf
    return error


def test_the_measure_notices_an_error():
    exact = np.array([1, 0, np.inf, np.nan, 1], np.longdouble)
    result = np.array([1 + 2**-21, -0.0, 1, 1, np.nan], np.float32)
    with np.errstate(all="ignore"):
        assert ulps(result, exact).tolist() == [4, np.inf, np.inf, np.inf, np.inf]


@pytest.mark.parametrize(
    ("suffix", "name"), [(".cl", "half"), (".cl", "float"), (".cl", "double"), (".hip", "float")]
)
def test_accuracy_over_the_whole_domain(kernel, suffix, name):
    if np.finfo(np.longdouble).nmant <= np.finfo(TYPES[name]).nmant:
        pytest.skip("needs a long double that is wider than a double")
    opening = {
        ".cl": "kernel void k(global T *xs, global T *ys, global T *out) {int i = get_group_id(0)"
        " * 64 + get_local_id(0);",
        ".hip": 'extern "C" __global__ void k(T *xs, T *ys, T *out) {int i = blockIdx.x * 64'
        " + threadIdx.x;",
    }[suffix]
    calls = "".join(f"*out++ = {call};\n" for call in FUNCTIONS)
    text = f"{opening} T x = xs[i], y = ys[i]; out += i * {len(FUNCTIONS)}; {calls} }}"

    with np.errstate(all="ignore"):
        x, y = (np.resize(each, 2048) for each in arguments(TYPES[name]))
        results = np.zeros((len(x), len(FUNCTIONS)), x.dtype)
        kernel(text, f"-DT={name}", suffix=suffix).launch(x, y, results, grid=32, block=64)
        failures = {}
        for (call, reference), result in zip(FUNCTIONS.items(), results.T, strict=True):
            operands = [each.astype(np.longdouble) for each in (x, y)[: call.count(",") + 1]]
            error = ulps(result, reference(*operands))
            worst = error.argmax()
            if error[worst] > (ERF_MAX_ULPS if call.startswith("erf") else MAX_ULPS):
                failures[call] = x[worst], y[worst], result[worst], error[worst]
    assert not failures
