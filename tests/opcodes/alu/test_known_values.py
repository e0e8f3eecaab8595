"""Results that the manual, or plain arithmetic, gives outright. They need no model."""

import math
from fractions import Fraction

import numpy as np
import pytest

from gcnsim.isa import build
from tests.opcodes.alu import ieee
from tests.opcodes.alu.operation import Type
from tests.opcodes.alu.samples import edges
from tests.support.wave import LANES, v

INF, NAN = math.inf, -math.nan  # hardware's own NaN is negative
EXACT = {
    "exp": [(-INF, 0.0), (-0.0, 1.0), (INF, INF), (3, 8), (-10, 2**-10)],
    "log": [(-INF, NAN), (-1, NAN), (-0.0, -INF), (0.0, -INF), (1, 0.0), (INF, INF), (8, 3)],
    "rcp": [(-INF, -0.0), (-2, -0.5), (-0.0, -INF), (0.0, INF), (INF, 0.0)],
    "rsq": [(-INF, NAN), (-0.0, -INF), (0.0, INF), (4, 0.5), (INF, 0.0)],
    "sqrt": [(-INF, NAN), (-0.0, -0.0), (0.0, 0.0), (4, 2), (INF, INF)],
    "sin": [(-INF, NAN), (-65504, 0.0), (-0.0, -0.0), (0.25, 1), (65504, 0.0), (INF, NAN)],
    "cos": [(-INF, NAN), (-65504, 1), (-0.0, 1), (0.25, 0.0), (65504, 1), (INF, NAN)],
}


@pytest.mark.parametrize("width", [16, 32])
@pytest.mark.parametrize("name", EXACT)
def test_transcendentals_are_exact_where_they_can_be(wave, name, width):
    sources, results = np.array(EXACT[name], f"f{width // 8}").view(f"u{width // 8}").T
    wave.v[0, : len(sources)] = sources
    wave.run(build(f"v_{name}_f{width}", v(1), v(0)))
    assert wave.v[1, : len(results)].tolist() == results.tolist()


@pytest.mark.parametrize(
    ("x", "sine"),
    [
        (1e22, -0.8522008497671888),  # from Ng, "Argument Reduction for Huge Arguments"
        *(
            (x, math.sin(x))
            for x in (2.0**30 + 1, 3e15, 2.0**55, 1e100, 2.0**944, 2.0**945, 1.7e308)
        ),
    ],
)
def test_trig_preop_reduces_huge_arguments(wave, x, sine):
    """As the device library uses it: three segments, against x scaled down if it is very large."""
    wave.set64(wave.v, 0, ieee.F64.bits(x))
    wave.v[2] = np.arange(LANES) % 3
    wave.run(build("v_trig_preop_f64", v(4, 2), v(0, 2), v(2)))
    segments = wave.get64(wave.v, 4).view(float)[:3]
    quarters = Fraction(x) / (2**128 if x >= 2.0**945 else 1) * sum(map(Fraction, segments)) % 4
    assert math.sin(quarters * math.pi / 2) == pytest.approx(sine, abs=1e-14)


def test_every_half_converts_to_single_and_back(wave):
    halves = np.arange(2**16, dtype=np.uint16)
    halves = halves[~np.isnan(halves.view(np.float16))]
    rows = 16
    wave.vgpr_grant = 3 * rows
    code = [build("v_cvt_f32_f16", v(rows + n), v(n)) for n in range(rows)]
    code += [build("v_cvt_f16_f32", v(2 * rows + n), v(rows + n)) for n in range(rows)]
    for batch in np.resize(halves, 2**16).reshape(-1, rows, LANES):
        wave.v[:rows] = batch
        wave.run(*code)
        assert np.array_equal(wave.v[rows:][:rows], batch.view("f2").astype("f4").view("u4"))
        assert np.array_equal(wave.v[2 * rows :][:rows], batch)


@pytest.mark.parametrize("format", [ieee.F16, ieee.F32])
def test_the_model_rounds_as_numpy_does(format):
    random = np.random.default_rng(1)
    near_edges = [format.value(bits) for bits in edges(Type(1, "f", format.width))[:-2]]
    factors = 1 + random.integers(-8, 9, 50) * 2.0 ** -(format.fraction + 2)
    spread = np.ldexp(random.normal(size=2000), random.integers(-30, 4, 2000) - format.bias)
    doubles = np.concatenate([np.outer(near_edges, factors).ravel(), spread, 1 / spread])
    with np.errstate(over="ignore"):
        wanted = doubles.astype(f"f{format.width // 8}").view(f"u{format.width // 8}")
    assert [format.bits(x) for x in doubles.tolist()] == wanted.tolist()
