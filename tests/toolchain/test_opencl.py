"""Our OpenCL headers, run on the simulator and held against PoCL and NumPy."""

import numpy as np
import pytest

import gcnsim
from tests.support import pocl

pytestmark = pytest.mark.sampled

COUNT = 256
DTYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"long": "i8", "ulong": "u8", "float": "f4", "double": "f8"},
}
INTEGERS = list(DTYPES)[:8]


def under_pocl(text, values, results, **launch):
    results = results.copy()
    pocl.Program(text, ["-w"]).launch("k", values, results, **launch)
    return results


def operands(name):
    """Three vectors of four for each work-item, thick with edge values."""
    dtype = np.dtype(DTYPES[name])
    random = np.random.default_rng(908)
    shape = COUNT, 3, 4
    if dtype.kind == "f":
        edges = [0, -0.0, 0.5, 1.5, -2.5, 127.5, 2**31, -(2**31), 2**63, 2**64, np.inf, np.nan]
        values = (random.normal(size=shape) * 10 ** random.uniform(-2, 11, shape)).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        edges = [0, 1, 2, limits.min, limits.max, limits.max - 1, limits.max // 2 + 1]
        values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        values >>= random.integers(0, limits.bits, shape, dtype) * (random.random(shape) < 0.5)
    return np.where(
        random.random(shape) < 0.3, random.choice(np.array(edges, dtype), shape), values
    )


@pytest.fixture
def agree(kernel):
    """Asserts that expressions in the 4-vectors x, y and z give what they do under PoCL."""

    def check(name, expressions, result_type, values=None, tolerance=0):
        stores = "".join(f"*out++ = convert_{result_type}4({each});\n" for each in expressions)
        text = f"""typedef {name} T; typedef {name}4 V;
        kernel void k(global V *in, global {result_type}4 *out) {{
            size_t i = get_global_id(0);
            V x = in[3 * i], y = in[3 * i + 1], z = in[3 * i + 2], v;
            int4 n;
            out += i * {len(expressions)};
            {stores}
        }}"""
        values = operands(name) if values is None else values
        ours = np.zeros((COUNT, len(expressions), 4), DTYPES[result_type])
        theirs = under_pocl(text, values, ours, grid=COUNT // 64, block=64)
        kernel(text).launch(values, ours, grid=COUNT // 64, block=64)
        for index, expression in enumerate(expressions):
            pair = ours[:, index], theirs[:, index]
            if tolerance:
                np.testing.assert_allclose(*pair, tolerance, tolerance, err_msg=expression)
            else:
                np.testing.assert_array_equal(*pair, err_msg=expression)

    return check


def calls(names, arguments):
    return [f"{name}({arguments})" for name in names.split()]


def saturating(modes):
    return [f"convert_{to}4_sat{mode}(x)" for to in INTEGERS for mode in modes]


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_functions(agree, name):
    unsigned = "u" + name.removeprefix("u")
    expressions = [
        *calls("abs clz popcount", "x"),
        *calls("abs_diff add_sat sub_sat hadd rhadd min max mul_hi rotate", "x, y"),
        *calls("mad_hi mad_sat bitselect select", "x, y, z"),
        *saturating([""]),
        "clamp(x, min(y.x, z.x), max(y.x, z.x))",
        f"shuffle(x, as_{unsigned}4(y))",
        f"shuffle2(x, y, as_{unsigned}4(z))",
        "(V)(select(x.x, y.x, z.x))",
    ]
    if name != unsigned:
        expressions.append("(int4)(any(x), all(x), any(x.xyz), all(x.xyz))")
    if "long" not in name:
        expressions.append(f"upsample(x, as_{unsigned}4(y))")
    if "int" in name:
        expressions += ["mul24(x >> 8, y >> 24)", "mad24(x >> 24, y >> 9, z >> 2)"]
    agree(name, expressions, "long")


@pytest.mark.parametrize(("name", "integer"), [("float", "int"), ("double", "long")])
def test_exact_float_functions(agree, name, integer):
    expressions = [
        *calls("isnan isinf isfinite isnormal signbit sign", "x"),
        *calls("isequal isnotequal isless islessequal isgreater isgreaterequal", "x, y"),
        *calls("islessgreater isordered isunordered fmin fmax minmag maxmag step", "x, y"),
        *calls("fract modf", "x, &v"),
        *("(fract(x, &v), v)", "(modf(x, &v), v)", "frexp(x, &n)"),
        "(frexp(isfinite(x) ? x : 1, &n), n)",
        *("fma(x, y, z)", "ldexp(x, 7)", "bitselect(x, y, z)", f"select(x, y, as_{integer}4(z))"),
        "(int4)(isnan(x.x), isinf(x.x), signbit(x.x), isless(x.x, y.x))",
    ]
    agree(name, expressions, "double")


@pytest.mark.parametrize("name", ["float", "double"])
def test_saturating_conversions(kernel, name):
    roundings = {"": np.trunc, "_rte": np.rint, "_rtz": np.trunc, "_rtp": np.ceil, "_rtn": np.floor}
    stores = "".join(f"*out++ = convert_ulong4({each});" for each in saturating(roundings))
    text = f"""kernel void k(global {name}4 *in, global ulong4 *out) {{
        {name}4 x = in[get_local_id(0)]; out += get_local_id(0) * 40; {stores} }}"""
    values = operands(name)[:, 0].copy()
    results = np.zeros((COUNT, len(INTEGERS), len(roundings), 4), np.uint64)
    kernel(text).launch(values, results, grid=1, block=COUNT)
    for row, to in enumerate(INTEGERS):
        limits = np.iinfo(DTYPES[to])
        for column, (mode, rounding) in enumerate(roundings.items()):
            whole = map(int, rounding(np.nan_to_num(values)).flat)
            expected = [min(max(each, limits.min), limits.max) % 2**64 for each in whole]
            assert results[:, row, column].ravel().tolist() == expected, to + mode


@pytest.mark.parametrize("name", ["float", "double"])
def test_common_and_geometric_functions(agree, name):
    expressions = [
        *calls("degrees radians normalize", "x"),
        *("(V)(length(x), length(x.xyz), distance(x.xy, y.xy), dot(x, y))", "cross(x, y)"),
        *("mix(x, y, fabs(z) / 2)", "smoothstep((T)-1, (T)1, x)", "clamp(x, (T)-1, (T)1)"),
        *("mad(x, y, z)", "pown(x, (int4)(-1, 0, 2, 3))", "powr(fabs(x), y)"),
        *("sincos(x, &v)", "(sincos(x, &v), v)", "normalize(x * 1e30f)"),
    ]
    values = np.random.default_rng(908).uniform(-2, 2, (COUNT, 3, 4)).astype(DTYPES[name])
    agree(name, expressions, name, values, tolerance=16 * np.finfo(values.dtype).eps)


@pytest.mark.parametrize(
    "body",
    [
        "vstore3(vload3(i, in + 1).zxy, i, out + 2);",
        "vstore16(vload16(i, in).sfedcba9876543210, i, out);",
        "vstore_half4(convert_float4(vload4(i, in)) / 7, i, (global half *)out);",
        "out[i] = as_int(vload_half(2 * i, (global half *)in));",
        """local int tile[100];
           event_t event = async_work_group_strided_copy(tile, in + get_group_id(0), 100, 3, 0);
           wait_group_events(1, &event);
           event = async_work_group_copy(out + 100 * get_group_id(0), tile, 100, 0);
           wait_group_events(1, &event);""",
        """atomic_add(out, in[i]); atomic_sub(out + 1, in[i]); atomic_inc(out + 2);
           atomic_dec(out + 3); atomic_min(out + 4, -in[i]); atomic_max((global uint *)out + 5, -i);
           atomic_or(out + 6, in[i]); atomic_xor(out + 7, in[i]);
           atom_add((global long *)out + 4, i);
           atomic_xchg(out + 10 + i, i); atomic_and(out + 10 + i, 6);
           out[500 + i] = atomic_cmpxchg(out + 10 + i, 2, 99);""",
        """local int count;
           count = 0; barrier(CLK_LOCAL_MEM_FENCE);
           atomic_add(&count, in[i]); barrier(CLK_LOCAL_MEM_FENCE);
           out[i] = count;""",
    ],
    ids=["three", "sixteen", "store-half", "load-half", "copies", "atomics", "barriers"],
)
def test_memory_functions(kernel, body):
    text = f"kernel void k(global int *in, global int *out) {{ int i = get_global_id(0); {body} }}"
    values, ours = np.arange(4096, dtype=np.int32) * 3 % 1001, np.zeros(4096, np.int32)
    theirs = under_pocl(text, values, ours, grid=2, block=128)
    kernel(text).launch(values, ours, grid=2, block=128)
    assert ours.any()
    np.testing.assert_array_equal(ours, theirs)


def test_opencl_2_atomics(kernel):
    text = """kernel void k(global atomic_int *p) {
        int i = get_global_id(0), seen = 1;
        atomic_fetch_add(p, i);
        atomic_fetch_max_explicit(p + 1, i, memory_order_relaxed, memory_scope_device);
        if (i == 5 && !atomic_compare_exchange_strong(p + 2, &seen, 7))
            atomic_store(p + 3, atomic_load(p + 2) + seen);
    }"""
    values = np.array([0, 0, 20, 0], np.int32)
    kernel(text).launch(values, grid=2, block=50)
    assert values.tolist() == [4950, 99, 20, 40]


def test_sub_groups_with_a_partial_wave(kernel):
    text = """kernel void k(global long *in, global long8 *out) {
        long x = in[get_local_id(0)];
        out[get_local_id(0)] = (long8)(
            get_sub_group_id(), get_sub_group_size(), get_sub_group_local_id(),
            sub_group_reduce_min(x), sub_group_scan_exclusive_add(x),
            sub_group_scan_inclusive_max(x),
            sub_group_broadcast(x, 3), sub_group_any(get_local_id(0) == 70));
    }"""
    values = np.random.default_rng(908).integers(-(2**40), 2**40, 100)
    results = np.zeros((100, 8), np.int64)
    kernel(text).launch(values, results, grid=1, block=100)
    for wave, lanes in enumerate((slice(64), slice(64, 100))):
        x = values[lanes]
        expected = [wave, len(x), np.arange(len(x)), x.min(), x.cumsum() - x]
        expected += [np.maximum.accumulate(x), x[3], wave]
        np.testing.assert_array_equal(results[lanes].T, np.broadcast_arrays(*expected))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("version", [4, 5, 6])
def test_ids_with_an_offset_and_a_smaller_last_workgroup(kernel, version, level):
    text = """kernel void k(global uint8 *out) {
        for (uint axis = 0; axis < 4; axis++)
            out[4 * get_global_linear_id() + axis] = (uint8)(
                get_global_id(axis), get_local_id(axis), get_group_id(axis), get_local_size(axis),
                get_global_size(axis), get_num_groups(axis), get_global_offset(axis),
                get_work_dim());
    }"""
    size, block, offset = np.array([(11, 5, 3, 1), (4, 3, 2, 1), (100, 20, 7, 0)])
    results = np.zeros((size.prod(), 4, 8), np.uint32)
    kernel(text, f"-mcode-object-version={version}", level).launch(
        results, global_size=(11, 5, 3), block=(4, 3, 2), global_offset=(100, 20, 7)
    )
    at = np.array([index[::-1] for index in np.ndindex(*size[::-1])])
    group_size = np.minimum(block, size - at // block * block)
    expected = at + offset, at % block, at // block, group_size, size, -(-size // block), offset, 3
    np.testing.assert_array_equal(results, np.stack(np.broadcast_arrays(*expected), axis=-1))


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["ziglang", None])
def test_printf(tmp_path, compiler, version):
    path = tmp_path / "k.cl"
    path.write_text('kernel void k(void) { printf("%d %.1f\\n", (int)get_global_id(0), 1.5f); }')
    module = gcnsim.load(path, options=[f"-mcode-object-version={version}"], compiler=compiler)
    assert sorted(module["k"].launch(grid=1, block=2).stdout.splitlines()) == ["0 1.5", "1 1.5"]
