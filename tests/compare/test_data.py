"""Where the second object keeps the original's data, and how data without a symbol is compared."""

import numpy as np
import pytest

import gcnsim
from gcnsim.compare.counterparts import Counterparts
from tests.support.kernels import assembly, opencl
from tests.support.results import by_results, outcome
from tests.support.rewriting import rewritten

SLOT = ".bss\n.p2align 8\n.Lslot: .zero 256\n"
COUNTERS = ".Lcounters: .zero 256\n"


def variable(name, contents):
    return f".type {name},@object\n{name}: {contents}\n.size {name}, . - {name}\n"


def with_data(data, body="", padding=0):
    return assembly(f"{body}\ns_endpgm\n.fill {padding}, 4, 0xbf800000\n{data}")


def address(label):
    """Point s[8:9] at a label, and v1 at the lane's dword."""
    return f"""
        s_getpc_b64 s[8:9]
        s_add_u32 s8, s8, {label}@rel32@lo+4
        s_addc_u32 s9, s9, {label}@rel32@hi+12
        v_lshlrev_b32 v1, 2, v0
    """


def storing(value, label=".Lslot"):
    return f"{address(label)}v_add_u32 v2, {value}, v0\nglobal_store_dword v1, v2, s[8:9]\n"


def test_overlaid_data_that_has_moved_is_followed_by_name_and_else_by_section():
    a, b, nameless = variable("a", ".long 1, 2"), variable("b", ".long 3, 4"), "\n.bss\n.zero 64"
    original = with_data(f".data\n{a}{b}{nameless}")
    other = with_data(f".data\n{b}{a}{nameless}", padding=5000)
    counterparts = Counterparts(original, other, overlaid=True, options={})

    def places(kernel):
        named = [kernel.code.symbols[name].address for name in "ab"]
        return original.image.base + np.array(
            [*named, kernel.code.elf.section_named(".bss").address]
        )

    old, new = places(original), places(other)
    assert (old != new).all()
    assert counterparts.moves() == [
        (start, start + size, there - start)
        for start, there, size in zip(old, new, (8, 8, 64), strict=True)
    ]
    counterparts.return_addresses = {original.image.base + original.info.entry: 1234}
    pointers = np.array([*old + 4, *counterparts.return_addresses, 77], np.uint64)
    assert counterparts.translated(pointers.view(np.uint8)).view(np.uint64).tolist() == [
        *new + 4,
        1234,
        77,
    ]


@pytest.mark.parametrize("label", [".Lslot", "slot"])
@pytest.mark.parametrize("more", ["", COUNTERS], ids=["alone", "before counters"])
def test_data_without_a_symbol_is_compared(label, more):
    data = SLOT.replace(".Lslot", label)
    original = with_data(data, storing(1, label))
    counting = storing(5, ".Lcounters") if more else ""
    right, wrong = (with_data(data + more, storing(n, label) + counting, 999) for n in (1, 70))
    assert by_results(original, right).equivalent
    verdict = by_results(original, wrong)
    assert (outcome(verdict), verdict.divergence.values) == ("memory", (1, 70))
    assert verdict.divergence.buffer == "the data at .bss+0x0"


def test_lockstep_compares_data_without_a_symbol():
    def verdict(stray):
        inserted = f"{address('.Lslot')}v_mov_b32 v2, {stray}\nglobal_store_dword v1, v2, s[8:9]"
        own = " & ".join(storing(0).replace("v_add_u32", "v_and_b32").strip().splitlines())
        listing = f"{own}\n+ {' & '.join(inserted.strip().splitlines())}\ns_endpgm"
        pair = rewritten(listing, shared=f"{SLOT}.text", has_map=False)
        return gcnsim.compare(pair.original, pair.other, grid=1, block=64)

    assert (outcome(verdict(0)), verdict(0).lockstep) == ("equivalent", True)
    assert (outcome(verdict(2)), verdict(2).lockstep) == ("memory", True)


def test_data_without_a_symbol_starts_alike():
    body = f"{address('.Lslot')}v_mov_b32 v2, 1\nglobal_atomic_add v1, v2, s[8:9]"
    original, other = with_data(SLOT, body), with_data(SLOT, body, padding=999)
    for kernel in (original, other, other):
        kernel.launch(grid=1, block=64)
    assert by_results(original, other).equivalent


def test_a_stripped_copy_is_held_to_the_originals_variables():
    original = with_data(f".bss\n{variable('slot', '.zero 256')}", storing(1, "slot"))
    verdicts = (by_results(original, with_data(SLOT, storing(n))) for n in (1, 70))
    assert [*map(outcome, verdicts)] == ["equivalent", "memory"]


@pytest.mark.parametrize(
    ("ours", "theirs", "value", "expected"),
    [
        # Another order cannot be told from a wrong address.
        (SLOT + COUNTERS, f".bss\n{COUNTERS}{SLOT}", 1, "inconclusive memory"),
        (SLOT + COUNTERS, f".bss\n{COUNTERS}{SLOT}", 70, "memory"),
        # The optimiser has dropped something.
        (f".bss\n{COUNTERS}{SLOT}", SLOT, 1, "equivalent"),
        (f".bss\n{COUNTERS}{SLOT}", SLOT, 70, "inconclusive memory"),
        # A label ties the two.
        (f".bss\n{COUNTERS}slot:{SLOT}", f".bss\nslot:{SLOT}last:{COUNTERS}", 1, "equivalent"),
    ],
)
def test_another_layout_is_not_called_a_difference(ours, theirs, value, expected):
    verdict = by_results(with_data(ours, storing(1)), with_data(theirs, storing(value)))
    assert outcome(verdict) == expected


def test_two_stripped_compilations_with_pointers_in_their_data():
    source = """
        static global int unread[8], counts[64];
        static global int *global volatile where = counts;
        static constant char *global volatile text = "some text";
        kernel void k() {
            if (get_global_id(0) == 0) unread[1] = 0;
            where[get_global_id(0)] += text[3] + STEP;
        }
    """
    original, right, wrong = (
        opencl(source, "-Wl,-s", *each)["k"]
        for each in (["-O0", "-DSTEP=1"], ["-DSTEP=1"], ["-DSTEP=2"])
    )
    assert "counts" not in original.code.symbols
    assert by_results(original, right).equivalent
    assert outcome(by_results(right, original)) == "inconclusive memory"  # as if a tool's data
    assert outcome(by_results(right, wrong)) == "memory"
