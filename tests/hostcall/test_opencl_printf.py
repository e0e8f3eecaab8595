"""OpenCL's printf, whose formats are in the metadata."""

import itertools

import numpy as np
import pytest

import gcnsim
from tests.support import pocl
from tests.support.hostcalls import printed_by_c, with_zig

SCALARS = r"""
    printf("a: b\t\a\b\f\r\v 100%% żółw\n");
    printf("%d %u %#x %o %hhd %hu %ld %lx %c|%5d|%-5d|\n",
           -1, -1, 255, 8, 200, -1, -1L << 40, -1L, 'c', 1, 2);
    printf("%f %.2f %e %g %a %E %G %F %A\n", 1.5f, -0.25, 0.1, 1e-7, 0.75, 1e100, 2.0f, 0.5, 0.5);
    printf("%s|%6s|%-6s|%.1s|%d\n", "", "ab", "abc", "abcde", 3);
"""
VECTORS = r"""
kernel void k(void) {
    printf("%v2hhd %v3hhd %v4hhu %#v8hhx\n",
           (char2)(-1, 2), (char3)(1, -2, 3), (uchar4)(255), (uchar8)(171));
    printf("%v2hd %v3hd %v4hu\n", (short2)(-1, 2), (short3)(1, -2, 3), (ushort4)(65535));
    printf("%3v3hld %v16hhu\n", (int3)(1, -2, 3), (uchar16)((uchar8)(1), (uchar8)(200)));
    printf("%v2ld %v3lx\n", (long2)(-1L << 40, 1), (ulong3)(1, 2, 1UL << 63));
    printf("%2.2v4hlf %.1v3hlf %v2lf\n",
           (float4)(1, 2, -3, 4.5f), (float3)(1, 2, 3), (double2)(0.1, 2));
}
"""


def printed(source, version=5, **options):
    kernel = gcnsim.load(with_zig(source, ".cl", version))["k"]
    return kernel.launch(**{"grid": 1, "block": 1, **options}).stdout


@pytest.mark.parametrize("version", [4, 5, 6])
def test_scalars_print_as_in_c(version):
    assert printed(f"kernel void k(void) {{ {SCALARS} }}", version) == printed_by_c(SCALARS)


def test_vectors_print_as_in_pocl(capfd):
    program = pocl.Program(VECTORS.replace("k(void)", "k(global int *unused)"))
    capfd.readouterr()
    program.launch("k", np.zeros(1, np.int32), grid=1, block=1)
    expected = capfd.readouterr().out
    assert expected.count("\n") == 5
    assert printed(VECTORS) == expected


def test_half_vectors():
    source = r"""#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void k(void) { printf("%.2v2hf %v3hg", (half2)(0.25h, -2.0h), (half3)(1.5h)); }"""
    assert printed(source) == "0.25,-2.00 1.5,1.5,1.5"


def test_strings_whose_terminator_the_compiler_leaves_out():
    """To a host that trusts the metadata, "abcd", 65 looks like "abcdA", 0."""
    strings = ['""', '"abc"', '"abcd"', '"abcdA"', '"abcdefgh"']
    statements = "".join(
        rf'printf("%s %d %s\n", {a}, {n}, {b}); printf("%s %s %d\n", {a}, {b}, {n});'
        for a, n, b in itertools.product(strings, (0, 65), strings)
    )
    assert printed(f"kernel void k(void) {{ {statements} }}") == printed_by_c(statements)


@pytest.mark.parametrize("text", ["abcd", "abcde"])
@pytest.mark.parametrize(
    ("vector", "length"), [("char3", "hh"), ("short3", "h"), ("int3", "hl"), ("long3", "l")]
)
def test_a_string_before_a_vector_with_padding(text, vector, length):
    call = f'printf("%s %v3{length}d", "{text}", ({vector})(1, 2, 3 + get_global_id(0)));'
    constant = f'printf(" %s %v3{length}d", "{text}", ({vector})(4, 5, 6));'
    assert printed(f"kernel void k(void) {{ {call} {constant} }}") == f"{text} 1,2,3 {text} 4,5,6"


def test_work_items_on_several_threads():
    source = r'kernel void k(void) { printf("%d\n", (int)get_global_id(0)); }'
    text = printed(source, grid=16, block=128, threads=4)
    assert sorted(map(int, text.split())) == list(range(2048))


def test_too_few_arguments_are_a_trap():
    with pytest.raises(gcnsim.KernelFault, match="too few arguments") as caught:
        printed(r'kernel void k(void) { printf("fine\n"); printf("%d %d", 1); }')
    assert caught.value.stdout == "fine\n"


def test_unrelated_objects_do_not_mix_up_their_formats():
    sources = [f'kernel void {name}(void) {{ printf("{name} %d", 1); }}' for name in ("a", "b")]
    module = gcnsim.load(*(with_zig(source, ".cl") for source in sources))
    assert [module[name].launch(grid=1, block=1).stdout for name in "ab"] == ["a 1", "b 1"]


def test_a_format_number_that_two_connected_objects_define_is_a_trap():
    helper = '__attribute__((visibility("default"))) void helper(void)'
    caller = helper + '; kernel void k(int own) { if (own) printf("own"); else helper(); }'
    sources = caller, helper + ' { printf("helper"); }'
    options = ("-Wl,-z,undefs",)
    module = gcnsim.load(*(with_zig(source, ".cl", options=options) for source in sources))
    with pytest.raises(gcnsim.KernelFault, match="several linked sources"):
        module["k"].launch(0, grid=1, block=1)
