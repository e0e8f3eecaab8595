"""Kernels that scribble on their hostcall buffer, their printf buffer and malloc's tables.

One kernel follows a script of stores. Each script begins as a proper request, and is then spoilt.
"""

import functools
import random
import struct

import numpy as np

from gcnsim.device.hostcall import packets
from gcnsim.device.hostcall.services import RocmService
from tests.support.kernels import assembly

_HOSTCALLS, _PAYLOADS, _PRINTF, _TABLES, _RING, _END = range(6)
_KERNEL = """
    s_load_dwordx8 s[8:15], s[0:1], 0   // the script, then the three hidden arguments
    s_waitcnt 0
    s_mov_b64 s[16:17], s[10:11]
    s_load_dwordx2 s[18:19], s[10:11], 8
    s_mov_b64 s[20:21], s[12:13]
    s_mov_b64 s[22:23], s[14:15]
.Lnext:
    s_load_dwordx4 s[4:7], s[8:9], 0    // a place, an offset and a value
    s_add_u32 s8, s8, 16
    s_addc_u32 s9, s9, 0
    s_waitcnt 0
    s_cmp_lt_u32 s4, {ring}
    s_cbranch_scc1 .Lstore
    s_sendmsg sendmsg(MSG_INTERRUPT)
    s_cmp_eq_u32 s4, {ring}
    s_cbranch_scc1 .Lnext
    s_endpgm
.Lstore:
    s_lshl_b32 m0, s4, 1
    s_nop 0
    s_movrels_b64 s[2:3], s[16:17]
    s_store_dwordx2 s[6:7], s[2:3], s5
    s_branch .Lnext
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.printf: {formats}
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 32, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 32, .vgpr_count: 4, .max_flat_workgroup_size: 64, .args: [
       {{.offset: 0, .size: 8, .value_kind: global_buffer}},
       {{.offset: 8, .size: 8, .value_kind: hidden_hostcall_buffer}},
       {{.offset: 16, .size: 8, .value_kind: hidden_printf_buffer}},
       {{.offset: 24, .size: 8, .value_kind: hidden_heap_v1}}]}}
.end_amdgpu_metadata
"""
_FORMATS = {
    "opencl": ["1:2:4:8:%d %f", "2:2:8:4:%s %c", "3:1:16:%v3hlf", "4:0:%s", "5:3:4:4:4:%*.*s"],
    "hip": ["0:0:1,%d %f", "0:0:2,%s %*d"],
}
_OPENCL_SIZES = {1: 12, 2: 12, 3: 16, 4: 0, 5: 12}
_PIECES = [*"%%%%%*.-+#0 hlLzv4dxcsfgapn", "65536", "99999999999", "%s", "%d", "%f", "%*d", "\xff"]
_WORDS = (0, 1, 2, 8, 4096, 2**21, 2**30, 2**31, 2**32 - 1, 2**63, 2**64 - 1, 0x41414141_41414141)


@functools.cache
def _kernel(language):
    return assembly(_KERNEL.format(ring=_RING, formats=_FORMATS[language]))


def _word(chance):
    return chance.choice([*_WORDS, chance.getrandbits(8), chance.getrandbits(64)])


def _words(data):
    data += bytes(-len(data) % 8)
    return struct.unpack(f"<{len(data) // 8}Q", data)


def _format(chance):
    return "".join(chance.choices(_PIECES, k=chance.randrange(6))).encode("latin-1") + b"\0"


def _hostcall(chance):
    usual = [*[RocmService.PRINTF] * 6, *[RocmService.DEVMEM] * 3]
    service = chance.choice([*usual, *RocmService, _word(chance)])
    payload = [chance.choice([0, 0, 0, _word(chance)]), _word(chance)]
    if service == RocmService.PRINTF:
        flags = chance.choice([3, 3, 3, 3, 1, 0x102, 0x100])  # begin and end, and which message
        payload = [flags | 7 << 5, 0, *_words(_format(chance)), *(_word(chance) for _ in range(6))]
    header, ready = packets._header_offset(1), 1 << 32
    return [
        *((_PAYLOADS, packets._PAYLOAD_BYTES + 8 * n, word) for n, word in enumerate(payload[:8])),
        *((_HOSTCALLS, header + 8 * n, word) for n, word in enumerate([0, 1, ready | service])),
        (_HOSTCALLS, packets._READY_STACK, 1),
        (_RING, 0, 0),
    ]


def _records(chance, language):
    data = b""
    for _ in range(chance.randrange(1, 4)):
        body = struct.pack("<4Q", *(_word(chance) for _ in range(4)))
        if language == "opencl":
            first = chance.choice(list(_OPENCL_SIZES))
            body = body[: _OPENCL_SIZES[first]]
        else:
            has_hash = chance.random() < 0.5
            head = [chance.randrange(1, 3)] if has_hash else _words(_format(chance))
            body = struct.pack(f"<{len(head)}Q", *head) + body
            first = len(body) + 4 << 2 | 2 * has_hash
        data += struct.pack("<I", first) + body
    return [(_PRINTF, 8 * n, word) for n, word in enumerate([len(data), *_words(data)])]


def case(trial, seed):
    chance = random.Random(seed)
    language = chance.choice(list(_FORMATS))
    script = [store for _ in range(chance.randrange(3)) for store in _hostcall(chance)]
    if chance.random() < 0.5:
        script += _records(chance, language)
    for _ in range(chance.choice([0, 1, 1, 3])):
        at = chance.randrange(len(script) + 1)
        anywhere = chance.randrange(_RING), chance.choice([4 * chance.randrange(64), _word(chance)])
        place, offset = script[at][:2] if at < len(script) and chance.random() < 0.7 else anywhere
        script.insert(at + 1, (place, offset % 2**32, _word(chance)))
    script = np.array([*script, (_END, 0, 0)], "u4,u4,u8")
    with trial.step("launch"):
        run = _kernel(language).launch(script, grid=1, block=64, threads=1, check=False)
        trial.tally["printed"] += bool(run.stdout)
