"""A drawn control-flow graph, as a kernel that can be run and compared."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gcnsim.api.module import Module, load
from gcnsim.compare import Divergence, Verdict, compare
from gcnsim.isa.processors import Processor
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.isa.registers import MOST_VGPRS, NUMBERED_SGPRS
from gcnsim.strategies.assembly import OUTPUT_DWORDS
from gcnsim.strategies.orphans import first_orphan
from gcnsim.toolchain.directives import vector_grant

_VGPRS = 8
_KERNEL = """\
.amdgcn_target "amdgcn-amd-amdhsa--{target}"
.globl k
.protected k
.p2align 8
.type k,@function
k:
{body}
.size k, . - k
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 8
  .amdhsa_next_free_sgpr {sgprs}
{directives}
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: {total}, .vgpr_count: {vgprs}, .max_flat_workgroup_size: 64,
     .args: [{{.name: out, .offset: 0, .size: 8, .value_kind: global_buffer,
              .address_space: global}}]}}
...
.end_amdgpu_metadata
"""


class Graph:
    """A drawn kernel `k`, which always ends, and whose output depends on the path of every lane."""

    def __init__(
        self, prologue: str, blocks: str, epilogue: str, sgprs: int, processor: Processor
    ) -> None:
        self._blocks, self._processor = blocks, processor
        self.source = _file(f"{prologue}\n{blocks}\n{epilogue}", sgprs, _VGPRS, processor)
        """A whole assembly file."""

    def __repr__(self) -> str:
        return f"<Graph\n{self._blocks}\n>"

    @cached_property
    def module(self) -> Module:
        return _assembled(self.source)

    @property
    def code(self) -> bytes:
        """The kernel's instructions alone. They start at the entry, and may be moved as a whole."""
        kernel = self.module["k"]
        image = kernel.code.image(0, lambda name: None)
        return bytes(image[kernel.info.entry :][: kernel.info.size])

    def with_code(self, code: bytes) -> Module:
        """Return the same kernel with other instructions, and with every SGPR and VGPR granted."""
        lines = (code[start : start + 4096] for start in range(0, len(code), 4096))
        body = "\n".join(f".byte {','.join(map(str, line))}" for line in lines)
        return _assembled(_file(body, NUMBERED_SGPRS, MOST_VGPRS, self._processor))

    def compare(self, rewritten: Module) -> Verdict:
        """Run `gcnsim.compare` against a rewritten module, with the launch that `k` needs.

        Inserted code that no path leads to, before a place that ran, is a divergence too.
        """
        original, other = self.module["k"], rewritten["k"]
        out = np.zeros(OUTPUT_DWORDS, np.uint32)
        verdict = compare(original, other, out, grid=1, block=64, count=True)
        if not verdict.equivalent:
            return verdict
        assert verdict.other is not None
        if not (found := first_orphan(original, other, verdict.other.counts or ())):
            return verdict
        orphan, place = (f"{other.code.locate(pc)} (pc {pc:#x})" for pc in found)
        message = f"no path leads to the inserted code at {orphan}, and {place} ran without it"
        return replace(
            verdict, divergence=Divergence(kind="unreached", message=message, pc=found[0])
        )


def _file(body: str, sgprs: int, vgprs: int, processor: Processor) -> str:
    target = processor.name + ":xnack-" * ("xnack" in processor.target_features)
    directives, total = vector_grant(processor, vgprs), sgprs + 6
    if processor.family.flat_scratch is not FlatScratch.ARCHITECTED:
        directives, total = f"{directives}\n.amdhsa_reserve_flat_scratch 0", sgprs + 2
    fields = {"sgprs": sgprs, "total": total, "vgprs": vgprs, "directives": directives}
    return _KERNEL.format(body=body, target=target, **fields)


def _assembled(source: str) -> Module:
    with TemporaryDirectory() as folder:
        path = Path(folder, "graph.s")
        path.write_text(source)
        return load(path)
