"""Hand-written kernels, and the check that an instrumented kernel is right."""

import numpy as np

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.strategies.assembly import OUTPUT_DWORDS, fill, publish
from instrument.objects import note
from tests.instrument.clobbering import Inserting
from tests.instrument.oracle import verified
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
  .amdhsa_kernarg_size 8
  .amdhsa_next_free_sgpr {sgprs}
  .amdhsa_next_free_vgpr {vgprs}
  .amdhsa_private_segment_fixed_size {scratch}
  .amdhsa_reserve_vcc 0
  .amdhsa_reserve_flat_scratch 0
  {directives}
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
     .group_segment_fixed_size: {lds}, .private_segment_fixed_size: {scratch}, .wavefront_size: 64,
     .sgpr_count: {sgprs}, .vgpr_count: {vgprs}, .max_flat_workgroup_size: 256,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}]}}
...
.end_amdgpu_metadata
"""


def assembled(
    body,
    after="",
    before="",
    sgprs=32,
    vgprs=8,
    scratch=0,
    target="gfx908:xnack-",
    linker=None,
    **more,
):
    """The kernel `k(uint *out)`. `sgprs` includes VCC and FLAT_SCRATCH, if it uses them."""
    more.setdefault("user_sgpr_kernarg_segment_ptr", 1)
    directives = "\n".join(f".amdhsa_{name} {value}" for name, value in more.items())
    text = _KERNEL.format(**locals(), lds=more.get("group_segment_fixed_size", 0))
    options = [f"-Wl,{linker}"] if linker else []
    return gcnsim.load(built(text, ".s", f"-mcpu={target}", *options))


def output():
    """Room for `publish` in two workgroups of two waves."""
    return np.zeros(4 * OUTPUT_DWORDS, np.uint32)


def own_rows(workgroup_id="s2"):
    """Make `publish` keep workgroups apart. They would race if their values differed."""
    return f"v_lshl_add_u32 v0, {workgroup_id}, 7, v0"


SITE = "s_setprio 1"  # where `at_the_site` inserts
_MUBUF_FRAME = """
    s_add_u32 s0, s0, s7
    s_addc_u32 s1, s1, 0
    s_mov_b32 s8, {top} * 64
    buffer_store_dword v0, off, s[0:3], s8
    buffer_store_dword v0, off, s[0:3], 0
    {site}
    s_mov_b64 exec, -1
    buffer_load_dword v5, off, s[0:3], s8
    buffer_load_dword v6, off, s[0:3], 0
    s_mov_b64 s[0:1], s[4:5]
"""
_FLAT_FRAME = """
    s_add_u32 flat_scratch_lo, s2, s5
    s_addc_u32 flat_scratch_hi, s3, 0
    s_mov_b32 s8, {top}
    s_mov_b32 s7, 0
    scratch_store_dword off, v0, s8
    scratch_store_dword off, v0, s7
    {site}
    s_mov_b64 exec, -1
    scratch_load_dword v5, off, s8
    scratch_load_dword v6, off, s7
"""


def crowded(
    sgprs=102, vgprs=256, agprs=0, lanes="0xff00", frame=None, size=0, top=None, **keywords
):
    """A kernel in which so many registers, VCC, M0 and SCC are all live at its SITE.

    With `frame`, "mubuf" or "flat", it has `size` bytes of scratch, and uses the first dword and
    the one at `top`.
    """
    scalars = [f"s{n}" for n in range(9 if frame else 2, sgprs)] + ["vcc_lo", "vcc_hi", "m0"]
    vectors = [f"v{n}" for n in range(1, vgprs)]
    site = [
        fill(scalars),
        *(f"v_add_u32 {name}, {1000 * n}, v0" for n, name in enumerate(vectors)),
        "s_nop 1",
        *(f"v_accvgpr_write_b32 a{n}, v{n % vgprs}" for n in range(agprs)),
        f"s_mov_b64 exec, {lanes}\ns_cmp_eq_u32 0, 0\n{SITE}\ns_addc_u32 m0, m0, 0",
        "s_mov_b64 exec, -1",
        *(f"v_xad_u32 v1, v1, {name}, v0" for name in [*vectors[1:], *scalars]),
        *(f"v_accvgpr_read_b32 v2, a{n}\nv_xad_u32 v1, v1, v2, v0" for n in range(agprs)),
    ]
    body = "\n".join(site)
    if frame:
        template = _MUBUF_FRAME if frame == "mubuf" else _FLAT_FRAME
        body = template.format(site=body, top=size - 4 if top is None else top)
        body += "s_waitcnt vmcnt(0)\nv_add3_u32 v1, v1, v5, v6"
        base = "private_segment_buffer" if frame == "mubuf" else "flat_scratch_init"
        keywords |= {f"user_sgpr_{base}": 1, "system_sgpr_private_segment_wavefront_offset": 1}
    specials = 6 if frame == "flat" else 2
    shape = {"sgprs": min(sgprs + specials, 102), "vgprs": max(vgprs, agprs, 8), "scratch": size}
    return assembled(f"{body}\n{publish([], 'v1')}", **shape | keywords)


def at_the_site(*snippets):
    """Each is a snippet, or a function of the kernel that makes one."""

    def insert(kernel):
        made = [each(kernel) if callable(each) else each for each in snippets]
        for step in kernel.steps:
            if str(step.instruction) == SITE:
                kernel.insert(step.before, *made)

    return Inserting(insert)


def counter(kernel):
    return instrument.Count(kernel.variable("count")[0])


def compare_k(module, patched):
    return gcnsim.compare(module["k"], patched["k"], output(), grid=2, block=64)


def check_k(module, tool="block-count"):
    """Instrument and check a kernel from `assembled`, and give the instrumented one."""
    patched = instrument.apply(module, tool)["k"]
    verified(module["k"], patched, output(), grid=2, block=64)
    return patched


def spans(patched):
    return note.read(patched.code)[patched.name][-1][1].spans


def listing(kernel):
    """A kernel's instructions, by address. If it is instrumented, its callees' follow."""
    info, notes = kernel.info, note.read(kernel.code).get(kernel.name)
    size = sum(span.size for span in spans(kernel)) if notes else info.size
    code = kernel.code.image(0, lambda name: 0)[info.entry : info.entry + size]
    return {pc: instruction for pc, instruction, _ in isa.disassemble(bytes(code), info.entry)}


def inserted(patched):
    """The instructions of each piece of inserted code."""
    code = listing(patched)
    return [
        [code[pc] for pc in range(span.address, span.address + span.size) if pc in code]
        for span in spans(patched)
        if not span.old_size
    ]
