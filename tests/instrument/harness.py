"""Hand-written kernels, and the check that an instrumented kernel is right."""

import numpy as np

import gcnsim
import instrument
from gcnsim import isa
from instrument.note import read_note
from tests.support.kernels import built

_KERNEL = """
.text
{before}
.globl k
.protected k
.p2align 8
.type k,@function
k:
{body}
.size k, . - k
{after}
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 8
  .amdhsa_next_free_sgpr {sgprs}
  .amdhsa_next_free_vgpr 8
  .amdhsa_reserve_vcc 0
  .amdhsa_reserve_flat_scratch 0
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: {sgprs}, .vgpr_count: 8, .max_flat_workgroup_size: 64,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}]}}
...
.end_amdgpu_metadata
"""


def assembled(body, after="", before="", sgprs=32, xnack="-", linker=None):
    """The kernel `k(uint *out)`. `sgprs` includes VCC and FLAT_SCRATCH, if it uses them."""
    text = _KERNEL.format(body=body, after=after, before=before, sgprs=sgprs)
    options = [f"-Wl,{linker}"] if linker else []
    return gcnsim.load(built(text, ".s", f"-mcpu=gfx908:xnack{xnack}", *options))


def fill(registers):
    return "\n".join(f"s_mov_b32 {name}, {0x1234 * n + 77}" for n, name in enumerate(registers))


def publish(registers):
    """Ends a kernel: each lane stores v1, then two rows that hold `registers`, one a lane."""
    lanes = (
        f"v_writelane_b32 v{2 + n // 64}, {name}, {n % 64}" for n, name in enumerate(registers)
    )
    return "\n".join(
        [
            "s_mov_b64 exec, -1",
            "v_mov_b32 v2, 0",
            "v_mov_b32 v3, 0",
            *lanes,
            "s_load_dwordx2 s[0:1], s[0:1], 0",
            "v_lshlrev_b32 v4, 2, v0",
            "s_waitcnt lgkmcnt(0)",
            *(f"global_store_dword v4, v{1 + n}, s[0:1] offset:{256 * n}" for n in range(3)),
            "s_endpgm",
        ]
    )


def sgprs(start, stop):
    return [f"s{n}" for n in range(start, stop)]


def compare_k(module, patched):
    return gcnsim.compare(module["k"], patched["k"], np.zeros(192, np.uint32), grid=2, block=64)


def check_k(module):
    """Instrument and check a kernel from `assembled`, and give the instrumented one."""
    patched = instrument.apply(module, "block-count")["k"]
    check(module["k"], patched, np.zeros(192, np.uint32), grid=2, block=64)
    return patched


def check(original, patched, *arguments, **shape):
    """Both do the same, and the report and the address map agree with the simulator's counts."""
    verdict = gcnsim.compare(original, patched, *arguments, count=True, **shape)
    assert verdict.equivalent, verdict
    expected = verdict.original.counts
    report = instrument.report(patched, verdict.other)
    assert [block.count for block in report.blocks] == [
        expected.get(block.pc, 0) for block in report.blocks
    ]
    counted = sum(block.count * block.instructions for block in report.blocks)
    code = range(original._info.entry, original._info.entry + original._info.size)
    assert counted == sum(count for pc, count in expected.items() if pc in code)
    assert report.uncounted_calls or counted == verdict.original.instructions

    for span in spans(patched):
        for offset in range(0, span.size if span.size == span.old_size else 0, 4):
            executed = verdict.other.counts.get(span.address + offset, 0)
            assert executed == expected.get(span.old_address + offset, 0)
    return report


def spans(patched):
    return read_note(patched._code).kernels[patched.name].spans


def listing(kernel):
    """A kernel's instructions, by address."""
    info = kernel._info
    code = kernel._code.image(0, lambda name: 0)[info.entry : info.entry + info.size]
    return {pc: instruction for pc, instruction, _ in isa.disassemble(bytes(code), info.entry)}


def inserted(patched):
    """The instructions of each piece of inserted code."""
    code = listing(patched)
    return [
        [code[pc] for pc in range(span.address, span.address + span.size) if pc in code]
        for span in spans(patched)
        if not span.old_size
    ]
