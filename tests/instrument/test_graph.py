"""The code as a tool sees it: functions, loops, edges and points."""

import numpy as np
import pytest
import scipy.sparse.csgraph
from hypothesis import given, settings
from hypothesis import strategies as st

import gcnsim
import instrument
from gcnsim.analysis.loops import nested_cycles
from gcnsim.strategies.assembly import publish
from instrument import Count
from tests.instrument.clobbering import Inserting
from tests.instrument.harness import assembled, check_k, compare_k, own_rows
from tests.instrument.oracle import verified
from tests.support.kernels import hip

NESTED = """
    s_mov_b32 s4, 3
    1: s_mov_b32 s5, 4
    2: s_sub_u32 s5, s5, 1
    s_cbranch_scc0 2b
    s_sub_u32 s4, s4, 1
    s_cbranch_scc0 1b
    s_endpgm
"""


def counted(module, points_of):
    def insert(kernel):
        groups = points_of(kernel)
        counts = kernel.variable("counts", len(groups))
        for number, points in enumerate(groups):
            for point in points:
                kernel.insert(point, Count(counts[number]))

    patched = instrument.apply(module, Inserting(insert))["k"]
    report = verified(module["k"], patched, np.zeros(192, np.uint32), grid=1, block=64)
    return report.variables["counts"]


def test_loops_with_their_entries_back_edges_and_exits():
    def edges(kernel):
        assert [(kernel.locate(loop.header), loop.depth) for loop in kernel.loops] == [
            ("k+0x4", 1),
            ("k+0x8", 2),
        ]
        return [e for loop in kernel.loops for e in (loop.entries, loop.back_edges, loop.exits)]

    assert counted(assembled(NESTED), edges) == [1, 3, 1, 4, 16, 4]


@settings(max_examples=100)
@given(st.lists(st.lists(st.integers(0, 9), max_size=2), min_size=10, max_size=10))
def test_loops_are_the_cycles_that_scipy_finds(successors):
    matrix = np.zeros((10, 10))
    for node, targets in enumerate(successors):
        matrix[node, targets] = 1
    reachable = scipy.sparse.csgraph.breadth_first_order(matrix, 0)[0].tolist()
    _, labels = scipy.sparse.csgraph.connected_components(matrix, connection="strong")
    components = {frozenset(np.flatnonzero(labels == labels[n]).tolist()) for n in reachable}
    expected = {each for each in components if matrix[np.ix_([*each], [*each])].any()}

    cycles = [*nested_cycles({node: successors[node] for node in reachable}, 0)]
    assert {frozenset(cycle.nodes) for cycle in cycles if cycle.depth == 1} == expected
    for cycle in cycles:  # with all their back edges cut, nothing goes round any more
        matrix[np.ix_([*cycle.nodes], [*cycle.headers])] = 0
    assert not np.linalg.matrix_power(matrix[np.ix_(reachable, reachable)], 10).any()


def test_entry_is_once_even_if_a_loop_leads_back_to_it():
    module = assembled("1: s_add_u32 s2, s2, 1\ns_cmp_lt_u32 s2, 3\ns_cbranch_scc1 1b\ns_endpgm")
    assert counted(module, lambda k: [[k.entry], [k.blocks[0].entry], [k.exit]]) == [1, 3, 1]


def function(name, body):
    return f".type {name},@function\n{name}: {body}\n.size {name}, . - {name}\n"


def address_of(name, pair=4):
    return f"""
        s_getpc_b64 s[{pair}:{pair + 1}]
        s_add_u32 s{pair}, s{pair}, {name}@rel32@lo+4
        s_addc_u32 s{pair + 1}, s{pair + 1}, {name}@rel32@hi+12
    """


RETURN = "s_setpc_b64 s[30:31]"


@pytest.mark.parametrize("between", ["", "s_branch 0"], ids=["proved", "through a pointer"])
def test_a_tail_call_leaves_one_function_and_enters_another(between):
    callees = function("f", f"{address_of('g')}\n{between}\ns_setpc_b64 s[4:5]")
    callees += function("g", f"s_add_u32 s2, s2, 1\n{RETURN}")
    calls = "s_call_b64 s[30:31], f\ns_call_b64 s[30:31], g"

    def ends(kernel):
        functions = {each.name: each for each in kernel.functions}
        return [[getattr(functions[name], end)] for name in "fg" for end in ("entry", "exit")]

    assert counted(assembled(f"{calls}\n{publish(['s2'])}", callees), ends) == [1, 1, 2, 2]


def test_a_branch_to_the_function_that_follows():
    callees = function("f", "s_nop 0\ns_branch g") + function("g", f"s_add_u32 s2, s2, 1\n{RETURN}")
    module = assembled(f"{own_rows()}\ns_call_b64 s[30:31], f\n{publish(['s2'])}", callees)
    once = check_k(module).module
    assert check_k(once, "instruction-count")
    assert counted(once, lambda kernel: [[each.exit] for each in kernel.functions]) == [1, 1, 1]
    check_k(assembled("s_branch f", function("f", publish([]))))


def test_functions_that_a_pointer_cannot_lead_to_are_left_out():
    others = function("f", RETURN) + function("small", RETURN)
    others += function("large", f"v_mov_b32 v200, 0\n{RETURN}") + ".data\n.quad small, large"

    def names(between):
        body = f"{address_of('f')}\n{between}\ns_swappc_b64 s[30:31], s[4:5]\ns_endpgm"
        patched = check_k(assembled(body, others))
        report = instrument.report(patched, patched.launch(None, grid=1, block=1))
        return {block.location.partition("+")[0] for block in report.blocks}

    assert names("s_branch 0") == {"k", "f"}
    assert names("s_or_b32 s4, s4, 0") == {"k", "f", "small"}


def test_a_wave_may_end_in_a_callee():
    module = assembled("s_call_b64 s[30:31], f\ns_nop 0\ns_endpgm", function("f", "s_endpgm"))
    assert counted(module, lambda k: [[k.exit], [k.functions[0].exit], [k.steps[0].after]]) == [
        1,
        0,
        0,
    ]
    check_k(module, "instruction-count")


def test_a_callee_that_returns_through_other_registers():
    callee = function("f", "s_add_u32 s2, s2, 1\ns_setpc_b64 s[8:9]")
    check_k(assembled(f"{own_rows()}\ns_call_b64 s[8:9], f\n{publish(['s2'])}", callee))


def test_a_call_through_a_pointer_keeps_scc_and_may_use_one_pair_for_both():
    callee = function("f", f"s_addc_u32 s2, s2, 0\n{RETURN}")
    call = "s_cmp_eq_u32 0, 0\ns_branch 0\ns_swappc_b64 s[30:31], s[30:31]"
    check_k(assembled(f"{own_rows()}\n{address_of('f', 30)}\n{call}\n{publish(['s2'])}", callee))


def test_a_call_that_reaches_no_copy_still_works_and_is_counted():
    callee = function("f", f"s_nop 0\ns_add_u32 s2, s2, 5\n{RETURN}")
    call = "s_add_u32 s4, s4, 4\ns_swappc_b64 s[30:31], s[4:5]"
    module = assembled(f"{own_rows()}\n{address_of('f')}\n{call}\n{publish(['s2'])}", callee)
    patched = instrument.apply(module, "block-count")
    verdict = compare_k(module, patched)
    assert verdict.equivalent
    assert instrument.report(patched["k"], verdict.other).missed_calls == 2


def test_a_pointer_that_another_kernel_has_stored():
    module = hip("""
        __device__ __attribute__((noinline)) int square(int x) { return x * x; }
        __device__ int (*chosen)(int);
        extern "C" __global__ void choose(int *x) { chosen = square, *x = square(*x); }
        extern "C" __global__ void k(int *out) { out[threadIdx.x] = chosen(threadIdx.x); }
    """)
    patched, out = instrument.apply(module, "block-count"), np.zeros(64, np.int32)
    patched["choose"].launch(out, grid=1, block=1)
    report = instrument.report(patched["k"], patched["k"].launch(out, grid=1, block=64))
    assert out.tolist() == [n * n for n in range(64)]
    assert [each.count for each in report.blocks if "square" in each.location] == [1]


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        (lambda kernel: kernel.steps[-1].after, "nothing runs after s_endpgm"),
        (lambda kernel: kernel.blocks[0], "such as block.entry or step.before, not a Block"),
        (lambda kernel: kernel.entry._replace(function=4), "belongs to another kernel"),
    ],
)
def test_a_point_that_does_not_exist_is_refused(point, cause):
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        counted(assembled(NESTED), lambda kernel: [[point(kernel)]])
