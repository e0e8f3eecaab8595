"""rocRAND's generators and distributions, against known answers, SciPy and their recurrences.

Arguments and the layout of each engine are those of the library's host code in ROCm 5.3.
"""

import struct

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import gcnsim

NO_PARAMETERS = b"\0"  # an empty struct
SHAPE = {"grid": 2, "block": 256}
LANES = 512
WORD = 2**32


def run_philox(rocrand, out, types, parameters, counter=(0, 0, 0, 0), key=(1, 2)):
    """Only the first parameter's type tells Philox's kernels from XORWOW's."""
    kind, distribution = types
    kernel = rocrand[
        f"rocrand_host::detail::generate_kernel<{kind}, {distribution}<{kind}>>"
        f"(rocrand_host::detail::philox4x32_10_device_engine, {kind}*, unsigned long,"
        f" {distribution}<{kind}>)"
    ]
    kernel.launch(struct.pack("<4I16x2I8x", *counter, *key), out, out.size, parameters, **SHAPE)
    return out


def philox(count, key=(1, 2)):
    """The first words of Philox4x32-10."""
    a = np.arange(count // 4 + 1, dtype=np.uint64)
    b = c = d = np.zeros_like(a)
    for n in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a = second // WORD ^ b ^ (key[0] + n * 0x9E3779B9) % WORD
        c = first // WORD ^ d ^ (key[1] + n * 0xBB67AE85) % WORD
        b, d = second % WORD, first % WORD
    return np.stack([a, b, c, d], axis=1).ravel()[:count]


def box_muller(radial, angle):
    pairs = np.sqrt(-2 * np.log(radial.astype(float))) * [np.sin(angle), np.cos(angle)]
    return pairs.T.ravel()


@pytest.mark.parametrize(
    ("counter_and_key", "answer"),
    [
        ("00000000 " * 6, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
    ids=["zeros", "ones", "pi"],
)
def test_philox_gives_the_known_answers_of_random123(rocrand, counter_and_key, answer):
    words = [int(word, 16) for word in counter_and_key.split()]
    types = "unsigned int", "uniform_distribution"
    out = run_philox(rocrand, np.zeros(4, np.uint32), types, NO_PARAMETERS, words[:4], words[4:])
    assert " ".join(f"{word:08x}" for word in out) == answer


def test_philox_fills_bytes_up_to_a_ragged_end(rocrand):
    out = np.zeros(20_011, np.uint8)
    run_philox(rocrand, out, ("unsigned char", "uniform_distribution"), NO_PARAMETERS)
    assert_array_equal(out, philox(out.size).astype(np.uint32).view(np.uint8)[: out.size])


def test_uniform_halves_are_rounded_correctly(rocrand):
    out = np.zeros(20_000, np.float16)
    run_philox(rocrand, out, ("__half", "uniform_distribution"), NO_PARAMETERS)
    shorts = philox(out.size // 2).astype(np.uint32).view(np.uint16)
    assert_array_equal(out, ((shorts + 1.0) / 2**16).astype(np.float16))


def test_normal_halves(rocrand):
    out = np.zeros(20_000, np.float16)
    mean_and_deviation = np.float16([1, 1, 2, 2]).tobytes()
    run_philox(rocrand, out, ("__half", "normal_distribution"), mean_and_deviation)
    x, y = (philox(out.size // 2).astype(np.uint32).view(np.uint16).reshape(-1, 2).T + 1.0) / 2**16
    expected = 1 + 2 * box_muller(np.float16(x), np.float16(2 * np.pi * y).astype(float))
    assert_allclose(out[1::2], expected[1::2], rtol=2e-3, atol=2e-3)
    # A fault of the binary's own: the __ocml_sin_f16 of Debian 12's device libraries has its
    # test for a finite angle the wrong way round, so every sine is NaN.
    assert np.isnan(out[::2]).all()


def test_normal_floats(rocrand):
    out = np.zeros(20_000, np.float32)
    run_philox(rocrand, out, ("float", "normal_distribution"), struct.pack("<2f", 1, 2))
    x, y = (np.float32(philox(out.size).reshape(-1, 2).T) + 1) / WORD
    assert_allclose(out, 1 + 2 * box_muller(x, 2 * np.pi * y.astype(float)), rtol=0, atol=1e-5)


def test_log_normal_doubles(rocrand):
    out = np.zeros(20_000)
    run_philox(rocrand, out, ("double", "log_normal_distribution"), struct.pack("<2d", 1, 0.5))
    a, b, c, d = philox(2 * out.size).reshape(-1, 4).T
    x, y = ((a ^ b << 21) + 1) / 2**53, ((c ^ d << 21) + 1) / 2**53
    assert_allclose(out, np.exp(1 + 0.5 * box_muller(x, 2 * np.pi * y)), rtol=5e-15)


def initial_engines(rocrand, engine, seed, offset):
    """An engine a lane, each at the start of its own subsequence."""
    engines = np.zeros((LANES, 6), np.uint32)
    rocrand[
        f"rocrand_host::detail::init_engines_kernel(rocrand_device::{engine}*,"
        " unsigned int, unsigned long long, unsigned long long)"
    ].launch(engines, 0, seed, offset, **SHAPE)
    return engines


def matrix_power(matrix, exponent, modulus):
    result = np.identity(len(matrix), matrix.dtype)
    for bit in f"{exponent:b}":
        result = result @ result % modulus
        if bit == "1":
            result = result @ matrix % modulus
    return result


def strided_states(step, modulus, start, offset, spacing):
    """What `initial_engines` should give, for a recurrence whose one step is a matrix."""
    stride = matrix_power(step, spacing, modulus)
    states = [matrix_power(step, offset, modulus) @ start % modulus]
    while len(states) < LANES:
        states.append(stride @ states[-1] % modulus)
    return np.array(states)


# L'Ecuyer's two recurrences, each with its modulus. Python's integers cannot overflow.
MRG_FIRST = np.array([[0, 1, 0], [0, 0, 1], [-810728, 1403580, 0]], object), WORD - 209
MRG_SECOND = np.array([[0, 1, 0], [0, 0, 1], [-1370589, 0, 527612]], object), WORD - 22853


def test_mrg32k3a_skips_ahead_by_modular_matrix_powers(rocrand):
    seed, offset = 12345, 10**15 + 7
    x, y = (seed ^ 0x55555555) * seed, 0xAAAAAAAA * seed
    first = strided_states(*MRG_FIRST, [x, y, x], offset, spacing=2**76)
    second = strided_states(*MRG_SECOND, [y, x, y], offset, spacing=2**76)
    engines = initial_engines(rocrand, "mrg32k3a_engine", seed, offset)
    assert_array_equal(engines, np.hstack([first, second]))


def test_mrg32k3a_follows_its_recurrence(rocrand, rng):
    engines, out = rng.integers(1, MRG_SECOND[1], (LANES, 6), np.uint32), np.zeros((20, LANES))
    first, second = np.split(engines.T.astype(object), 2)
    expected = []
    for _ in out:
        first, second = MRG_FIRST[0] @ first % MRG_FIRST[1], MRG_SECOND[0] @ second % MRG_SECOND[1]
        expected.append(((first[2] - second[2] - 1) % MRG_FIRST[1] + 1) / MRG_FIRST[1])

    kernel = rocrand["generate_kernel<double, mrg_uniform_distribution<double>>"]
    kernel.launch(engines, 0, out, out.size, NO_PARAMETERS, **SHAPE)
    assert_allclose(out, np.float64(expected), rtol=3e-16)
    assert_array_equal(engines.T, np.vstack([first, second]))


XORWOW_INCREMENT = 362437


def xorshift(x):
    """A step of Marsaglia's generator, for five rows of words."""
    t = x[0] ^ x[0] >> 2
    return np.stack([*x[1:], x[4] ^ x[4] << 4 ^ t ^ t << 1])


def test_xorwow_skips_ahead_by_bit_matrices(rocrand):
    def bits(words):
        return np.unpackbits(words.copy().view(np.uint8), axis=-1, bitorder="little").astype(float)

    unit_states = np.packbits(np.identity(160, bool), axis=1, bitorder="little").view(np.uint32)
    step, offset = bits(xorshift(unit_states.T).T).T, 10**6 + 3
    seeded = initial_engines(rocrand, "xorwow_engine", 99, 0)[0]
    engines = initial_engines(rocrand, "xorwow_engine", 99, offset)
    assert seeded[1:].all()
    expected = strided_states(step, 2, bits(seeded[1:]), offset, spacing=2**67)
    assert_array_equal(bits(engines[:, 1:]), expected)
    assert_array_equal(engines[:, 0], (int(seeded[0]) + offset * XORWOW_INCREMENT) % WORD)


def test_xorwow_follows_its_recurrence(rocrand, rng):
    engines, out = rng.integers(WORD, size=(LANES, 6), dtype=np.uint32), np.zeros((20, LANES), "f4")
    counter, x = engines[:, 0], engines[:, 1:].T
    expected = []
    for _ in out:
        counter, x = counter + XORWOW_INCREMENT, xorshift(x)
        expected.append((np.float32(counter + x[4]) + 1) / WORD)

    rocrand[
        "rocrand_host::detail::generate_kernel<float, uniform_distribution<float>>"
        "(rocrand_device::xorwow_engine*, unsigned int, float*, unsigned long,"
        " uniform_distribution<float>)"
    ].launch(engines, 0, out, out.size, NO_PARAMETERS, **SHAPE)
    assert_array_equal(out, expected)


MTGP_DEGREE = 351  # words of state
MTGP_ENGINE = np.dtype(
    [
        ("offset_and_id", "i4", 2),
        ("ring", "u4", 1024),
        ("pick", "u4"),
        ("recursion", "u4", 16),
        ("tempering", "u4", 16),
        ("shifts", "u4", 2),
        ("float_tempering", "u4", 16),
        ("mask", "u4"),
    ]
)


def mtgp(engine, count):
    """Saito's recurrence, a word at a time."""
    x, (left, right) = list(engine["ring"][:MTGP_DEGREE]), engine["shifts"]
    for n in range(count):
        joined = x[n] & engine["mask"] ^ x[n + 1]
        mixed = joined ^ joined << left ^ x[n + engine["pick"]] >> right
        x.append(mixed ^ engine["recursion"][mixed % 16])
        t = x[n + engine["pick"] - 1]
        yield x[-1] ^ engine["tempering"][(t ^ t >> 8 ^ t >> 16 ^ t >> 24) % 16]


def test_mersenne_twister_shares_its_state_through_lds(rocrand, rng):
    engines = np.frombuffer(bytearray(rng.bytes(2 * MTGP_ENGINE.itemsize)), MTGP_ENGINE)
    engines["offset_and_id"], engines["pick"], engines["shifts"] = 0, [88, 25], [[19, 5], [4, 18]]
    rounds = 10
    expected = np.array([list(mtgp(engine, rounds * 256)) for engine in engines])
    out = np.zeros((rounds, 2, 256), np.uint32)

    kernel = rocrand["generate_kernel<256u, unsigned int, uniform_distribution<unsigned int>>"]
    kernel.launch(engines, out, out.size, NO_PARAMETERS, **SHAPE)
    assert_array_equal(out.swapaxes(0, 1).reshape(2, -1), expected)


def sobol(dimensions, bits):
    """SciPy's first 4,096 points, and the direction numbers that they show."""
    points = scipy.stats.qmc.Sobol(dimensions, scramble=False).random_base2(12).T
    directions = np.zeros((dimensions, bits), f"u{bits // 8}")
    directions[:, :12] = points[:, 2 ** np.arange(1, 13) - 1] * 2.0**bits
    return points, directions


def test_sobol64_gives_scipys_points(rocrand):
    points, directions = sobol(7, 64)
    skipped = 100
    out = np.zeros_like(points[:, skipped:], order="C")
    kernel = rocrand["generate_kernel_64<1u, double, sobol_uniform_distribution<double>>"]
    kernel.launch(out, out.shape[1], directions, skipped, NO_PARAMETERS, grid=(2, 7), block=256)
    assert_array_equal(out, points[:, skipped:] + 2.0**-53)


def test_sobol32_inverts_poissons_distribution_through_a_pointer_in_a_struct(rocrand):
    points, directions = sobol(3, 32)
    poisson = scipy.stats.poisson(20)
    cdf, out = poisson.cdf(np.arange(100)), np.zeros(points.shape, np.uint32)
    table = struct.pack("<2I3Q", cdf.size, 0, 0, 0, gcnsim.address_of(cdf))

    rocrand[
        "generate_kernel<1u, unsigned int,"
        " rocrand_poisson_distribution<(rocrand_discrete_method)2, false>>"
    ].launch(out, out.shape[1], directions, 0, table, grid=(2, 3), block=256)
    assert_array_equal(out, poisson.ppf(points).clip(0))
