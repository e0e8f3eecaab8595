"""Measures the error of ROCm's math library, as the simulator runs it, in ULPs.

    python -m tests.programs.accuracy --samples 100000

The reference is the host's C library in long double.
"""

import ctypes
import ctypes.util
import functools
import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import gcnsim
from tests.support import oracles

PI = 4 * np.arctan(np.longdouble(1))
BLOCK = 256
# Of all the numbers of their type, these are the nearest to a multiple of π/2.
HARDEST_FLOAT, HARDEST_DOUBLE = 16367173 * 2.0**72, 6381956970095103 * 2.0**797


class _LongDouble(ctypes.c_longdouble):
    """ctypes narrows a result to a Python float, unless its type is a subclass."""


def _from_libm(name):
    """A function that NumPy lacks, in the precision of its arguments."""

    def apply(*operands):
        dtype = operands[0].dtype
        suffix, c_type = {
            "f": ("f", ctypes.c_float),
            "d": ("", ctypes.c_double),
            "g": ("l", _LongDouble),
        }[dtype.char]
        function = ctypes.CDLL(ctypes.util.find_library("m"))[name + suffix]
        function.restype, function.argtypes = c_type, [c_type] * len(operands)
        array = c_type * len(operands[0])
        results = array(*map(function, *map(array.from_buffer_copy, operands)))
        return np.frombuffer(results, dtype)

    return apply


def _remainder(x, y):
    """IEEE 754 gives a zero the sign of x, which glibc gets wrong for some denormal y."""
    result = _from_libm("remainder")(x, y)
    return np.where(result == 0, np.copysign(result, x), result)


def _sinpi(x):
    turn = np.fmod(x, 2)
    nearest = np.rint(turn)
    return np.where(turn == nearest, 0 * x, np.sin(PI * (turn - nearest)) * (-1) ** nearest)


def _cospi(x):
    return _sinpi(0.5 - np.abs(np.fmod(x, 2))) + 0


# Each expression's reference and its bound in OpenCL's full profile. A bound of 0 asks for the
# correctly rounded result.
FUNCTIONS = {
    "x + y": (np.add, 0),
    "x * y": (np.multiply, 0),
    "x / y": (np.divide, 2.5),
    "1 / x": (np.reciprocal, 2.5),
    "fma(x, y, z)": (_from_libm("fma"), 0),
    "sqrt(x)": (np.sqrt, 3),
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), 2),
    "cbrt(x)": (np.cbrt, 2),
    "hypot(x, y)": (np.hypot, 4),
    "sin(x)": (np.sin, 4),
    "cos(x)": (np.cos, 4),
    "tan(x)": (np.tan, 5),
    "sinpi(x)": (_sinpi, 4),
    "cospi(x)": (_cospi, 4),
    "tanpi(x)": (lambda x: _sinpi(x) / _cospi(x), 6),
    "asin(x)": (np.arcsin, 4),
    "acos(x)": (np.arccos, 4),
    "atan(x)": (np.arctan, 5),
    "atan2(x, y)": (np.arctan2, 6),
    "asinpi(x)": (lambda x: np.arcsin(x) / PI, 5),
    "acospi(x)": (lambda x: np.arccos(x) / PI, 5),
    "atanpi(x)": (lambda x: np.arctan(x) / PI, 5),
    "sinh(x)": (np.sinh, 4),
    "cosh(x)": (np.cosh, 4),
    "tanh(x)": (np.tanh, 5),
    "asinh(x)": (np.arcsinh, 4),
    "acosh(x)": (np.arccosh, 4),
    "atanh(x)": (np.arctanh, 5),
    "exp(x)": (np.exp, 3),
    "exp2(x)": (np.exp2, 3),
    "exp10(x)": (lambda x: 10**x, 3),
    "expm1(x)": (np.expm1, 3),
    "log(x)": (np.log, 3),
    "log2(x)": (np.log2, 3),
    "log10(x)": (np.log10, 3),
    "log1p(x)": (np.log1p, 2),
    "pow(x, y)": (np.power, 16),
    "pown(x, -7)": (lambda x: x**-7, 16),
    "rootn(x, 5)": (lambda x: np.copysign(np.abs(x) ** (np.longdouble(1) / 5), x), 16),
    "erf(x)": (_from_libm("erf"), 16),
    "erfc(x)": (_from_libm("erfc"), 16),
    "tgamma(x)": (_from_libm("tgamma"), 16),
    "fmod(x, y)": (np.fmod, 0),
    "remainder(x, y)": (_remainder, 0),
    "fdim(x, y)": (_from_libm("fdim"), 0),
    "nextafter(x, y)": (_from_libm("nextafter"), 0),
    "ldexp(x, -70)": (lambda x: np.ldexp(x, -70), 0),
    "logb(x)": (_from_libm("logb"), 0),
    "floor(x)": (np.floor, 0),
    "ceil(x)": (np.ceil, 0),
    "trunc(x)": (np.trunc, 0),
    "rint(x)": (np.rint, 0),
    "round(x)": (_from_libm("round"), 0),
}
_EXACT_ON_REQUEST = ("x / y", "1 / x", "sqrt(x)")  # and always in double
_FLUSH, _EXACT = "-cl-denorms-are-zero", "-cl-fp32-correctly-rounded-divide-sqrt"


@dataclass(frozen=True)
class Mode:
    type_name: str
    options: tuple[str, ...] = ()
    target: str = "gfx908"

    @property
    def dtype(self):
        return np.dtype({"float": np.float32, "double": np.float64}[self.type_name])

    @property
    def flushes(self):
        is_asked = _FLUSH in self.options or self.target == "gfx803"  # where it is clang's default
        return is_asked and self.type_name == "float"

    def bound(self, call):
        is_exact = self.type_name == "double" or _EXACT in self.options
        return 0 if is_exact and call in _EXACT_ON_REQUEST else FUNCTIONS[call][1]


MODES = {
    "f32": Mode("float"),
    "f32-flush": Mode("float", (_FLUSH,)),
    "f32-exact": Mode("float", (_EXACT,)),
    "f32-both": Mode("float", (_FLUSH, _EXACT)),
    "f64": Mode("double"),
    "f64-both": Mode("double", (_FLUSH, _EXACT)),
}


def operands(dtype, samples):
    """Every pair of special values, then random ones from the regions where libraries go wrong."""
    limits, random = np.finfo(dtype), np.random.default_rng(908)
    special = [0, 0.5, 1, 1.5, 2, 3, np.pi, np.pi / 2, 1 - limits.epsneg, 1 + limits.eps, 1e22]
    special += [limits.smallest_subnormal, limits.tiny / 3, limits.tiny, limits.max, np.inf, np.nan]
    special += [np.log(limits.max), np.log(limits.tiny), np.log(limits.smallest_subnormal)]
    special += [HARDEST_FLOAT if dtype == np.float32 else HARDEST_DOUBLE]
    special = np.array([*special, *np.negative(special)], dtype)

    def scaled(lowest, highest):
        return np.ldexp(random.uniform(-1, 1, samples), random.integers(lowest, highest, samples))

    def anywhere():
        smallest = limits.minexp - limits.nmant
        regions = [
            scaled(smallest, limits.maxexp),
            scaled(smallest, limits.minexp + limits.nmant),
            scaled(limits.maxexp - 3, limits.maxexp),
            scaled(-4, 12),
            scaled(0, 6),
            1 + scaled(-limits.nmant, 0),
            np.rint(scaled(0, limits.nmant)) / 2,
            np.rint(scaled(0, limits.nmant)) * np.pi / 2,
            random.uniform(-1.1, 1.1, samples) * np.log(limits.max),
        ]
        return np.choose(random.integers(len(regions), size=samples), regions).astype(dtype)

    x = np.concatenate([special.repeat(len(special)), anywhere()])
    y = np.concatenate([np.tile(special, len(special)), anywhere()])
    with np.errstate(all="ignore"):  # half of the addends cancel all that a product keeps
        z = np.where(random.random(len(x)) < 0.5, -(x * y), random.permutation(x))
    return {"x": x, "y": y, "z": z}


def ulps(result, exact):
    """The distance, which is infinite for a wrong NaN or a zero of the wrong sign."""
    limits, exact = np.finfo(result.dtype), exact.astype(np.longdouble)
    # An infinity stands for the next number after the largest, and for all beyond it.
    overflow = np.ldexp(np.longdouble(1), limits.maxexp)
    got, wanted = (
        np.clip(each.astype(np.longdouble), -overflow, overflow) for each in (result, exact)
    )
    exponent = np.frexp(np.clip(np.abs(wanted), limits.tiny, limits.max))[1]
    error = np.ldexp(np.abs(got - wanted), limits.nmant + 1 - exponent)
    wrong_zero = (exact == 0) & ((result != 0) | (np.signbit(result) != np.signbit(exact)))
    error[np.isnan(error) | wrong_zero | np.isinf(exact) & np.isfinite(result)] = np.inf
    error[np.isnan(result) & np.isnan(exact)] = 0
    return error


def _ulps_if_flushing(result, reference, arguments):
    """OpenCL lets any denormal operand, and a denormal result, become a zero of either sign."""
    tiny = np.finfo(result.dtype).tiny
    readings = [
        [
            each,
            *(np.where(np.abs(each) < tiny, each.dtype.type(zero), each) for zero in (0.0, -0.0)),
        ]
        for each in arguments
    ]
    errors = []
    for reading in product(*readings):
        exact = reference(*reading)
        errors.append(np.where((result == 0) & (np.abs(exact) <= tiny), 0, ulps(result, exact)))
    return np.min(errors, axis=0)


@functools.cache
def _library(mode):
    """A kernel for each function."""
    if np.finfo(np.longdouble).nmant <= np.finfo(np.float64).nmant:
        oracles.missing("a long double that is wider than a double")
    kernels = [
        f"kernel void k{number}(global T *xs, global T *ys, global T *zs, global T *out) {{"
        f" size_t i = get_global_id(0); T x = xs[i], y = ys[i], z = zs[i]; out[i] = {call}; }}\n"
        for number, call in enumerate(FUNCTIONS)
    ]
    with TemporaryDirectory() as folder:
        path, compiler = Path(folder, "math.cl"), oracles.program("clang-19")
        # Without ROCm's libraries, gcnsim's own headers would stand in, and be measured instead.
        path.write_text("float __ocml_sin_f32(float); float f(float x) {return __ocml_sin_f32(x);}")
        try:
            gcnsim.load(path, compiler=compiler, target=mode.target)
        except gcnsim.CodeObjectError:
            oracles.missing("ROCm's device libraries")
        path.write_text("".join(kernels))
        options = [f"-DT={mode.type_name}", *mode.options]
        module = gcnsim.load(path, options=options, compiler=compiler, target=mode.target)
    return {call: module[f"k{number}"] for number, call in enumerate(FUNCTIONS)}


def evaluate(mode, call, inputs):
    results = np.zeros_like(inputs["x"])
    _library(mode)[call].launch(*inputs.values(), results, global_size=len(results), block=BLOCK)
    return results


def _is_the_librarys_fault(mode, call, x, results, exact):
    """Where the source of ROCm 5.2's library, which Debian 12 has, itself misses the standard."""
    if call in ("sinpi(x)", "cospi(x)", "expm1(x)", "log1p(x)", "nextafter(x, y)"):
        return (results == 0) & (exact == 0)  # it loses the sign of some zeros
    if call in ("cos(x)", "tan(x)") and mode.type_name == "double":
        return np.abs(x) == HARDEST_DOUBLE  # it takes 159 bits of 2/π, and this needs more
    if call == "tgamma(x)" and mode.type_name == "float":
        return x < -5  # it rounds 3 - x, and further down a product overflows
    return False


def errors(mode, call, inputs, results):
    precision = np.longdouble if mode.bound(call) else mode.dtype
    reference = FUNCTIONS[call][0]
    with np.errstate(all="ignore"):
        arguments = [inputs[name].astype(precision) for name in re.findall(r"\b[xyz]\b", call)]
        exact = reference(*arguments)
        if mode.flushes:
            error = _ulps_if_flushing(results, reference, arguments)
        else:
            error = ulps(results, exact)
    return np.where(_is_the_librarys_fault(mode, call, inputs["x"], results, exact), 0, error)


@click.command(help=__doc__)
@click.option("--samples", default=100_000, show_default=True, help="Random operands a function.")
@click.option("--target", default="gfx908", show_default=True)
def main(samples, target):
    modes = (replace(mode, target=target) for mode in MODES.values())
    inputs = {mode: operands(mode.dtype, samples) for mode in modes}
    click.echo(f"{'':16}" + "".join(f"{name:>14}" for name in MODES))
    for call in FUNCTIONS:
        cells = []
        for mode, given in inputs.items():
            worst = errors(mode, call, given, evaluate(mode, call, given)).max()
            bound = mode.bound(call)
            cells.append(f"{worst:.3g} {'<=' if worst <= bound else '>'} {bound}")
        click.echo(f"{call:16}" + "".join(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    main()
