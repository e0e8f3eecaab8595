"""The CDNA1 manual, 8.2.1, on the parts of a scalar address.

The two low bits of each are ignored, and the offsets may not add up to less than zero.
"""

import numpy as np
import pytest

import gcnsim
from gcnsim.isa import build
from tests.support.checks import checked
from tests.support.kernels import built
from tests.support.wave import s

# s[8:9] points 64 bytes into the buffer, and s[8:11] describes the 64 bytes from there on.
MIDDLE = "s_add_u32 s8, s2, 64", "s_addc_u32 s9, s3, 0", "s_mov_b64 s[10:11], 64"


def findings(mnemonic, soffset, offset, base=0):
    data = [] if "discard" in mnemonic else [s(16, 4 if mnemonic.endswith("x4") else 1)]
    register = None if soffset is None else s(12)
    sbase = s(8, 4 if "buffer" in mnemonic else 2)
    access = str(build(mnemonic, *data, sbase, register, offset=offset))
    parts = f"s_or_b32 s8, s8, {base}", f"s_mov_b32 s12, {soffset or 0}"
    return checked([*MIDDLE, *parts, access], "scalar-address")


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


@pytest.mark.parametrize(
    "mnemonic",
    [
        "s_load_dword",
        "s_load_dwordx4",
        "s_store_dword",
        "s_atomic_add",
        "s_buffer_load_dwordx4",
        "s_buffer_store_dword",
        "s_buffer_atomic_add",
    ],
)
def test_no_part_may_be_misaligned(mnemonic):
    for parts in [(None, 5, 0), (6, 0, 0), (None, 4, 3)]:
        [finding] = findings(mnemonic, *parts)
        assert "not a multiple of 4" in finding.message
        assert "element [17] of argument 0" in finding.message
    [finding] = findings(mnemonic, 3, 1)
    assert "before the parts are added" in finding.message
    assert "element [16] of argument 0" in finding.message
    assert not findings(mnemonic, 4, 8, 4)


def test_what_reaches_no_dword_may_be_misaligned():
    assert not findings("s_dcache_discard", 1, 2, 3)
    assert not findings("s_buffer_load_dword", 65, 0)


SOURCE = """
    typedef struct __attribute__((packed)) { char tag; int value; } Packed;
    KERNEL(cast) {
        out[0] = *(GLOBAL const int *)(bytes + n);
    }
    KERNEL(packed) { out[0] = ((GLOBAL const Packed *)(bytes + n - 1))->value; }
    KERNEL(narrow) {
        GLOBAL const char *aligned = (GLOBAL const char *)__builtin_assume_aligned(bytes, 4);
        out[0] = bytes[n] + aligned[7] + ((GLOBAL const short *)aligned)[3] + small + smaller;
    }
"""
PARAMETERS = "GLOBAL int *out, GLOBAL const char *bytes, unsigned n, char smaller, short small"
HEADS = {
    ".cl": f"#define GLOBAL global\n#define KERNEL(name) kernel void name({PARAMETERS})",
    ".hip": "#include <hip/hip_runtime.h>\n#define GLOBAL\n"
    f'#define KERNEL(name) extern "C" __global__ void name({PARAMETERS})',
}


@pytest.mark.parametrize("suffix", HEADS)
def test_a_cast_to_a_misaligned_int_is_blamed(suffix):
    text = HEADS[suffix] + SOURCE
    module, data = gcnsim.load(built(text, suffix, "-g")), np.arange(16, dtype=np.int8)

    def run(name, n):
        out = np.zeros(1, np.int32)
        launched = module[name].launch(out, data, n, 1, 2, grid=1, block=64, check=True)
        return out[0], launched.findings

    def int_at(n):
        return data[n : n + 4].view(np.int32)[0]

    value, [finding] = run("cast", 5)
    line = text[: text.index("*(GLOBAL const int *)")].count("\n") + 1
    assert (finding.kind, value) == ("scalar-address", int_at(4))
    assert f"test{suffix}:{line} " in finding.message
    assert run("cast", 8) == (int_at(8), ())
    assert run("packed", 5) == (int_at(5), ())
    assert run("narrow", 5) == (5 + 7 + 0x0706 + 2 + 1, ())
