"""Random programs, which start with hostile values in their registers."""

import functools
import random
import struct

import numpy as np

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.isa import Register, build
from gcnsim.isa.processors import processor_named
from gcnsim.semantics.state import LANES, PRIVATE_APERTURE, SHARED_APERTURE
from tests.hostile.instructions import OFFSET, instruction
from tests.support.kernels import assembly
from tests.support.wave import ONE_REGISTER_FILE

BUDGET = 300
_MODES = {"plain": 88, "checked": 6, "timed": 5, "lockstep": 1}  # percent
_LENGTH = 10  # instructions in a program
_PROLOGUE_LENGTH = 9
# s[8:23] come from the arguments, and v[0:7] from the array that s[20:21] points at.
_PROLOGUE = """
    s_load_dwordx16 s[8:23], s[4:5], 0
    s_mov_b64 flat_scratch, s[6:7]
    v_lshlrev_b32 v4, 5, v0
    s_waitcnt 0
    global_load_dwordx4 v[0:3], v4, s[20:21]
    global_load_dwordx4 v[4:7], v4, s[20:21] offset:16
    s_waitcnt 0
    s_mov_b32 m0, s15
    s_mov_b64 exec, s[22:23]
"""
# The same for gfx803, which has no global_*, and for chips whose hardware sets FLAT_SCRATCH.
_FLAT_PROLOGUE = """
    s_load_dwordx16 s[8:23], {arguments}, 0
    v_lshlrev_b32 v0, 5, v0
    s_waitcnt 0
    s_mov_b32 m0, s15
    v_mov_b32 v5, s21
    {add} v4, vcc, s20, v0
    {add_carry} v5, vcc, 0, v5, vcc
    flat_load_dwordx4 v[0:3], v[4:5]
    {add} v4, vcc, 16, v4
    {add_carry} v5, vcc, 0, v5, vcc
    flat_load_dwordx4 v[4:7], v[4:5]
    s_waitcnt 0
    s_mov_b64 exec, s[22:23]
"""
_ROOM = isa.encode(build("s_endpgm")) * 40
_EDGES = [
    *(0, 1, 2, 3, 4, 31, 32, 63, 64, 101, 127, 128, 255, 256, 0xFFFC, 0xFFFF, 0x10000, 0xF0FF),
    *(2**31 - 1, 2**31, 2**32 - 1, 2**32 - 4, 2**32 - 16, 0x7F80_0000, 0x7FF8_0000, 0x7C00_FC00),
]
_EXEC = (2**64 - 1, 2**64 - 1, 2**64 - 1, 2**32 - 1, 1, 2**63, 0)
_LANE = np.arange(LANES, dtype=np.uint64)


@functools.cache
def _blank(target):
    """A code object, its descriptor, and where that and the room for a program lie in it."""
    prologue, directives = (
        _PROLOGUE,
        {
            "user_sgpr_private_segment_buffer": 1,
            "user_sgpr_flat_scratch_init": 1,
            "system_sgpr_private_segment_wavefront_offset": 1,
        },
    )
    if target == "gfx803":
        prologue = _FLAT_PROLOGUE.format(
            arguments="s[4:5]", add="v_add_u32", add_carry="v_addc_u32"
        )
    elif target in ("gfx942", "gfx950"):
        adds = {"add": "v_add_co_u32", "add_carry": "v_addc_co_u32"}
        prologue = _FLAT_PROLOGUE.format(arguments="s[0:1]", **adds)
        directives = {"enable_private_segment": 1}
    if target in ONE_REGISTER_FILE:
        directives["accum_offset"] = 16
    body = f"{prologue}\n.rept {len(_ROOM) // 4}\ns_endpgm\n.endr"
    kernel = assembly(f'.amdgcn_target "amdgcn-amd-amdhsa--{target}"\n{body}', **directives)
    data, descriptor = bytes(kernel.code.data), kernel.info.descriptor
    return data, descriptor, data.index(descriptor.data), data.index(_ROOM)


def _module(chance, mode):
    is_tame = mode == "lockstep"
    targets = [
        each for each in isa.TARGETS if mode != "timed" or processor_named(each).default_machine
    ]
    target = chance.choice([*targets, *["gfx908"] * 7])
    data, descriptor, descriptor_at, code_at = _blank(target)
    descriptor = descriptor.replace(
        granulated_wavefront_sgpr_count=4 if is_tame else chance.choice([2, 4, 4, 12, 12, 15]),
        granulated_workitem_vgpr_count=15 if is_tame else chance.choice([1, 5, 5, 15, 63]),
        group_segment_fixed_size=chance.choice([0, 4, 1024, 1024, 1024, 1024, 65536]),
        private_segment_fixed_size=chance.choice([0, 16, 1024, 1024, 1024, 1024, 1024, 1024]),
        float_round_mode_32=chance.choice([0, 0, 0, 1, 2, 3]),
        float_denorm_mode_16_64=chance.randrange(4),
    )
    grants = None if is_tame else (descriptor.sgpr_grant, descriptor.vgpr_grant)
    code = _code(chance, target, grants)
    data = bytearray(data)
    data[descriptor_at : descriptor_at + len(descriptor.data)] = descriptor.data
    data[code_at : code_at + len(code)] = code
    return gcnsim.load(data)


def _code(chance, target, grants):
    if grants and chance.random() < 0.08:
        return chance.randbytes(4 * _LENGTH)
    code = [instruction(chance, target, grants) for _ in range(_LENGTH)]
    at, pair = chance.randrange(_LENGTH), Register("s", 18, 2)
    match chance.randrange(30):  # what single instructions rarely bring about
        case 0 | 1 | 2:
            code.insert(at, build("s_set_gpr_idx_on", Register("s", 16), chance.randrange(16)))
        case 3:
            low, jump = Register("s", 18), build("s_setpc_b64", pair)
            distance = chance.choice([4 * chance.randrange(-20, 20), _dword(chance)])
            code[at:at] = build("s_getpc_b64", pair), build("s_add_u32", low, low, distance), jump
        case 4:
            code.insert(at, build("s_add_u32", OFFSET, OFFSET, 64))
            code.append(build("s_branch", -chance.randrange(1, 12)))
    return b"".join(map(isa.encode, code))


def _dword(chance):
    return chance.choice(_EDGES) if chance.random() < 0.7 else chance.getrandbits(32)


def _offset(chance):
    """Every buffer, LDS and scratch end near 1,024 bytes."""
    kind = chance.random()
    if kind < 0.9:
        return 8 * chance.randrange(8)
    return (
        chance.randrange(-8, 8) + 4 * chance.randrange(236, 260) if kind < 0.98 else _dword(chance)
    )


def _pointer(chance, buffers, *others):
    base = chance.choice([*buffers.addresses[:2] * 8, *buffers.addresses, *others])
    wild = _dword(chance) << 32 if chance.random() < 0.02 else 0
    return (base + wild + chance.choice([0, 0, _offset(chance)])) % 2**64


def _lanes(chance, first, rogue):
    """Lanes a step apart, of which one may be elsewhere."""
    row = np.uint64(first % 2**64) + _LANE * np.uint64(chance.choice([0, 4, *[8] * 10]))
    if chance.random() < 0.2:
        row[chance.randrange(LANES)] = rogue % 2**64
    return row


def _vectors(chance, buffers):
    """For each lane, the values of v[0:7]."""
    rows = np.empty((8, LANES), np.uint32)
    for n in (0, 1):
        rows[n] = _lanes(chance, _offset(chance), _offset(chance))
    apertures = SHARED_APERTURE, PRIVATE_APERTURE
    pointers = _lanes(chance, *(_pointer(chance, buffers, *apertures) for _ in range(2)))
    rows[2], rows[3] = pointers, pointers >> np.uint64(32)
    pool = np.array([_dword(chance) for _ in range(16)], np.uint32)
    rows[4:] = pool[np.frombuffer(chance.randbytes(4 * LANES), np.uint8) % 16].reshape(4, LANES)
    return rows.T


def _scalars(chance, buffers):
    """The values of s[8:19]."""
    stride = chance.choice([0, 0, 0, 0, 1, 1, 0x8000, chance.getrandbits(16)])
    records = chance.choice([1024, 1024, 512, 2**32 - 1, _dword(chance)])
    four_floats, one_dword = 0x77FAC, 0x24FAC
    kind = chance.choice([four_floats, one_dword, 0xFAC | chance.getrandbits(7) << 12])
    kind = kind if chance.random() < 0.85 else chance.getrandbits(32)
    base = _pointer(chance, buffers) % 2**48 | stride << 48
    others = [_offset(chance) % 2**32, *(_dword(chance) for _ in range(5))]
    return struct.pack("<QIIQ6I", base, records, kind, _pointer(chance, buffers), *others)


def case(trial, seed, modes=_MODES):
    chance = random.Random(seed)
    [mode] = chance.choices(list(modes), list(modes.values()))
    module, buffers = _module(chance, mode), trial.buffers
    lanes = np.uint64(chance.choice([*_EXEC, chance.getrandbits(64)]))
    # Races and barriers need several waves.
    crowds = [(1, 33), (1, 128), (1, 128), (2, 64), (2, 100), (1, 1024)]
    is_crowd = chance.random() < (0.1 if mode == "plain" else 0.5)
    grid, block = chance.choice(crowds) if is_crowd else (1, 64)
    arguments = _scalars(chance, buffers), np.resize(_vectors(chance, buffers), (block, 8)), lanes
    options = {"grid": grid, "block": block, "threads": 1, "max_instructions": BUDGET + block}
    with trial.step(mode):
        if mode == "lockstep":
            patched = instrument.apply(module, chance.choice(sorted(instrument.TOOLS)))
            gcnsim.compare(module["k"], patched["k"], *arguments, **options)
        else:
            module["k"].launch(
                *arguments, **options, check=mode == "checked", timing=mode == "timed"
            )
    own = trial.instructions // (grid * -(-block // LANES)) - _PROLOGUE_LENGTH
    trial.tally["ran 2 or more of its own instructions"] += own >= 2
    trial.tally[f"ran {_LENGTH} or more of its own instructions"] += own >= _LENGTH
