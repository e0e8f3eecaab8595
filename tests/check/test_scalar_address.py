"""The CDNA1 manual, 8.2.1: an immediate and an offset register may not add up to less than zero."""

import pytest

from gcnsim.isa import build
from tests.support.checks import checked
from tests.support.wave import s

# s[8:9] points 64 bytes into the buffer.
MIDDLE = "s_add_u32 s8, s2, 64", "s_addc_u32 s9, s3, 0"


def findings(mnemonic, soffset, offset):
    data = [] if "discard" in mnemonic else [s(16, 4 if mnemonic.endswith("x4") else 1)]
    register = None if soffset is None else s(12)
    access = str(build(mnemonic, *data, s(8, 2), register, offset=offset))
    return checked([*MIDDLE, f"s_mov_b32 s12, {soffset or 0}", access], "scalar-address")


@pytest.mark.parametrize(
    "mnemonic",
    [
        "s_load_dword",
        "s_load_dwordx4",
        "s_store_dword",
        "s_atomic_add",
        "s_dcache_discard",
    ],
)
def test_the_total_offset_may_not_be_negative(mnemonic):
    for soffset, offset in [(None, -4), (8, -12)]:
        [finding] = findings(mnemonic, soffset, offset)
        assert f"{mnemonic} has a total offset of -4" in str(finding)
    assert not findings(mnemonic, 12, -12)
    assert not findings(mnemonic, None, 4)
