"""Where the second object keeps the original's data, and how data without a symbol is compared."""

import numpy as np

from gcnsim.compare.counterparts import Counterparts
from tests.support.kernels import assembly


def variable(name, contents):
    return f".type {name},@object\n{name}: {contents}\n.size {name}, . - {name}\n"


def with_data(data, body="", padding=0):
    return assembly(f"{body}\ns_endpgm\n.fill {padding}, 4, 0xbf800000\n{data}")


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
