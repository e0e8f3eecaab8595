"""Runs a kernel `k` whose lines are marked by comments, and says which of them findings name."""

import re

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, built

HEADERS = {
    ".hip": 'extern "C" __global__ void k(int *data, int *flags, int *out) {\n'
    "int i = threadIdx.x, g = blockIdx.x, groups = gridDim.x;",
    ".cl": "kernel void k(global int *data, global int *flags, global int *out) {\n"
    "int i = get_local_id(0), g = get_group_id(0), groups = get_num_groups(0);",
}
# s[8:9], s[10:11] and s[12:13] are the three arrays, and s2 is the workgroup.
# v0 is the work-item, v1 four times that, v2 zero and v3 one.
PROLOGUE = """
    s_load_dwordx4 s[8:11], s[0:1], 0
    s_load_dwordx2 s[12:13], s[0:1], 16
    v_lshlrev_b32 v1, 2, v0
    v_mov_b32 v2, 0
    v_mov_b32 v3, 1
    s_waitcnt lgkmcnt(0)
"""
WORDS = {
    ".hip": {
        "BARRIER": "__syncthreads()",
        "LOCAL": "__shared__",
        "GLOBAL": "",
        "FENCE": "__threadfence()",
        "ADD": "atomicAdd",
        "CAS": "atomicCAS",
        "LOAD(p, order)": "__hip_atomic_load(p, order, __HIP_MEMORY_SCOPE_AGENT)",
        "STORE(p, x, order)": "__hip_atomic_store(p, x, order, __HIP_MEMORY_SCOPE_AGENT)",
    },
    ".cl": {
        "BARRIER": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
        "LOCAL": "local",
        "GLOBAL": "global",
        "FENCE": '__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")',
        "ADD": "atomic_add",
        "CAS": "atomic_cmpxchg",
        "LOAD(p, order)": "atomic_load_explicit((global atomic_int *)(p), order)",
        "STORE(p, x, order)": "atomic_store_explicit((global atomic_int *)(p), x, order)",
    },
}
language = pytest.mark.parametrize("suffix", WORDS)


class Twin:
    """A kernel of three arrays. A line of source that ends in `// name` has that name.

    In assembly, a label names its instruction.
    """

    def __init__(self, suffix, body, *options):
        if suffix == ".s":
            text = f"{PROLOGUE}\n{body}\ns_endpgm"
            self.kernel = assembly(text, kernarg_size=24, group_segment_fixed_size=1024)
            return
        self._lines = (text := f"{HEADERS[suffix]}\n{body}\n}}").splitlines()
        options += ("-cl-std=CL2.0",) * (suffix == ".cl")
        self.kernel = gcnsim.load(built(text, suffix, "-g", *options))["k"]

    def run(self, grid, block, **options):
        self.arrays = [np.zeros(4096, np.int32) for _ in range(3)]
        return self.kernel.launch(*self.arrays, grid=grid, block=block, check=True, **options)

    def blames(self, grid, block, **options):
        """Each finding's kind, and then in order the names of its two instructions."""
        return {
            (each.kind, *sorted({self.name_of(each.pc), self.name_of(each.related_pc)} - {None}))
            for each in self.run(grid, block, **options).findings
        }

    def name_of(self, pc):
        code = self.kernel.code
        if pc is None or not code.has_source_lines:
            return next((name for name, s in code.symbols.items() if s.address == pc), None)
        line = re.fullmatch(r"test\.\w+:(\d+)", code.source_line(pc) or "")
        name = line and re.search(r"// (\w+)$", self._lines[int(line[1]) - 1])
        return name[1] if name else None


def twin(suffix, body, *options, sound=True):
    """A kernel that may use `WORDS`, and the macro SOUND to choose between its two versions."""
    orders = {order: f"__ATOMIC_{order}" for order in ("RELAXED", "ACQUIRE", "RELEASE")}
    macros = {**WORDS[suffix], **orders, "SOUND": int(sound)}
    return Twin(suffix, "".join(f"#define {k} {v}\n" for k, v in macros.items()) + body, *options)
