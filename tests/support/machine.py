"""What the tests of memory, control and cross-lane opcodes share."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import gcnsim
from gcnsim import isa
from gcnsim.isa import EXEC, build
from tests.support.wave import ALL_LANES, LANES, s, v

LANE = np.arange(LANES)
SOME_LANES = 0x9D2C_5680_F0A5_3C6E
MASKS = (ALL_LANES, SOME_LANES, ALL_LANES ^ SOME_LANES, 0)
SHARE = 64  # bytes of a test's memory that stand for one lane's scratch
SIZE = SHARE * LANES
SHARED_BASE, PRIVATE_BASE = (isa.Register(f"{name}_base", 0, 2) for name in ("shared", "private"))
WAIT = build("s_waitcnt", 0)


def enabled(mask):
    return np.array([mask >> lane & 1 for lane in range(LANES)], bool)


def active(mask):
    return np.flatnonzero(enabled(mask)).tolist()


def noise(shape, kind=np.uint32, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(kind).max, size=shape, dtype=kind)


def mnemonics(*prefixes, targets=("gfx908",)):
    forms = (form for target in targets for form in isa.forms(target))
    return sorted({form.mnemonic for form in forms if form.mnemonic.startswith(prefixes)})


@cache
def target_with(mnemonic):
    """gfx908 if it has the opcode, or else the oldest of its relatives that does."""
    targets = "gfx908", "gfx900", "gfx90a", "gfx942", "gfx950", "gfx803"
    return next(each for each in targets if mnemonic in _mnemonics_of(each))


@cache
def _mnemonics_of(target):
    return {form.mnemonic for form in isa.forms(target)}


def covering(mnemonic, *others):
    """Test parameters that begin with the opcode they cover."""
    return pytest.param(mnemonic, *others, marks=pytest.mark.covers(mnemonic))


def each_covering(names):
    return [covering(name) for name in names]


@contextmanager
def faults(kind, match):
    with pytest.raises(gcnsim.KernelFault, match=match) as raised:
        yield raised
    assert raised.value.kind == kind


def read(memory, place, size, signed=False):
    return int.from_bytes(memory[place : place + size].tobytes(), "little", signed=signed)


def write(memory, place, size, value):
    memory[place : place + size] = list((value % 256**size).to_bytes(size, "little"))


def number_in(rows):
    """The dwords of consecutive registers as one number."""
    return sum(int(dword) << 32 * n for n, dword in enumerate(rows))


def dwords(value, count):
    return [value >> 32 * n & 0xFFFF_FFFF for n in range(count)]


def descriptor(
    base,
    records=0xFFFF_FFFF,
    *,
    stride=0,
    swizzle=False,
    selectors=(4, 5, 6, 7),
    number_format=4,
    data_format=4,
    index_stride=8,
    add_thread_id=False,
):
    fields = {
        0: base,
        48: stride,
        63: swizzle,
        64: records,
        **dict(zip((96, 99, 102, 105), selectors, strict=True)),
        108: number_format,
        111: data_format,
        117: (8, 16, 32, 64).index(index_stride),
        119: add_thread_id,
    }
    return dwords(sum(int(value) << start for start, value in fields.items()), 4)


_KERNEL = """
{symbols}
.text
.globl test
.p2align 8
.type test, @function
test:
{text}
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel test
.amdhsa_next_free_sgpr 16
.amdhsa_next_free_vgpr 8
{directives}
.end_amdhsa_kernel
"""


def load_kernel(text, arrays, **directives):
    """For tests that need several waves. Each of `arrays` becomes a symbol for its address."""
    source = _KERNEL.format(
        symbols="\n".join(f"{name} = {gcnsim.address_of(each)}" for name, each in arrays.items()),
        text=text,
        directives="\n".join(f".amdhsa_{name} {value}" for name, value in directives.items()),
    )
    with TemporaryDirectory() as folder:
        path = Path(folder, "test.s")
        path.write_text(source)
        return gcnsim.load(path)["test"]


def run_with_lds(wave, memory, *lines):
    """Run with SIZE bytes of LDS, which are copied from `memory` and back."""
    wave.lds_size = SIZE
    fill = [build("ds_write_b128", v(31), v(24, 4), offset=n) for n in _PIECES]
    drain = [build("ds_read_b128", v(24, 4), v(31), offset=n) for n in _PIECES]
    _run_staged(wave, memory, fill, drain, lines)


def run_with_scratch(wave, memory, *lines):
    """Run with SHARE bytes of scratch a lane, which are copied from `memory` and back."""
    wave.scratch_size, wave.s[36] = SHARE, 0
    fill = [build("scratch_store_dwordx4", None, v(24, 4), s(36), offset=n) for n in _PIECES]
    drain = [build("scratch_load_dwordx4", v(24, 4), None, s(36), offset=n) for n in _PIECES]
    _run_staged(wave, memory, fill, drain, lines)


_PIECES = range(0, SHARE, 16)


def _run_staged(wave, memory, fill, drain, lines):
    """Uses v24 to v31 and s32 to s36."""
    wave.v[31] = LANE * SHARE
    wave.set64(wave.s, 32, wave.address_of(memory))
    before, after = [], []
    for offset, put, get in zip(_PIECES, fill, drain, strict=True):
        fetch = build("global_load_dwordx4", v(24, 4), v(31), s(32, 2), offset=offset)
        keep = build("global_store_dwordx4", v(31), v(24, 4), s(32, 2), offset=offset)
        before += [fetch, WAIT, put, WAIT]
        after += [get, WAIT, keep, WAIT]
    every_lane, restore = (
        build("s_or_saveexec_b64", s(34, 2), -1),
        build("s_mov_b64", EXEC, s(34, 2)),
    )
    wave.run(every_lane, *before, restore, *lines, WAIT, every_lane, *after, restore)


# The ways in which each family of instructions can reach memory.
ROUTES = {
    "global": ("vgpr_pair", "sgpr_base"),
    "flat": ("vgpr_pair", "shared_aperture", "private_aperture"),
    "scratch": ("frame",),
    "buffer": ("descriptor",),
    "ds": ("lds",),
}
_OFFSET = 4


def routed(names):
    return [covering(name, route) for name in names for route in ROUTES[name.partition("_")[0]]]


def access(wave, mnemonic, route, memory, places, result=None, data=(), **modifiers):
    """Run one instruction so that each lane reaches its byte of `memory`. Uses v2 and v3.

    In scratch, a lane can only reach its own SHARE. No lane can reach the first four bytes.
    """
    base, results = wave.address_of(memory), [result] if result else []

    def instruction(*operands, **more):
        return build(mnemonic, *operands, target=wave.target, offset=_OFFSET, **modifiers, **more)

    places = np.asarray(places)
    private = route in ("frame", "private_aperture")
    wave.v[2] = (places % SHARE if private else places) - _OFFSET
    if route == "vgpr_pair":
        wave.set64(wave.v, 2, base + places - _OFFSET)
        wave.run(instruction(*results, v(2, 2), *data))
    elif route == "sgpr_base":
        wave.set64(wave.s, 8, base)
        wave.run(instruction(*results, v(2), *data, s(8, 2)))
    elif route == "descriptor":
        wave.s[8:12] = descriptor(base, len(memory))
        wave.run(instruction(*(data or results), v(2), s(8, 4), 0, offen=1))
    else:
        run, address, lines = run_with_scratch if private else run_with_lds, v(2), []
        if route.endswith("aperture"):
            aperture, address = PRIVATE_BASE if private else SHARED_BASE, v(2, 2)
            lines = [build("s_mov_b64", s(8, 2), aperture), build("v_mov_b32", v(3), s(9))]
        run(wave, memory, *lines, instruction(*results, address, *data))
