"""Delete or weaken each executed s_waitcnt and s_nop of compiled kernels.

A mutant is left out only if the original's trace shows that the change is harmless, by arguments
that share no code with the checker. Those are run too: a finding in one is a false alarm.
"""

import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gcnsim
from benchmarks.mutation.editing import LIMITS, counts_of, offset_of, patched, with_counts
from gcnsim import isa
from gcnsim.toolchain import compile_source
from tests.support import random_programs
from tests.support.kernels import EXAMPLES
from tests.support.traces import traces

MEMORY = ("GLOBAL", "SCRATCH", "MUBUF", "MTBUF")
IN_ORDER = {"vmcnt": MEMORY, "lgkmcnt": ("DS",)}
COUNTED = {"vmcnt": (*MEMORY, "FLAT"), "lgkmcnt": ("DS", "SMEM", "FLAT")}
ALL_LANES = 2**64 - 1
E_FLAGS_FEATURES, XNACK_ON = 49, 0b11  # the byte of an ELF header, and its two low bits


class Subject(NamedTuple):
    group: str
    code: bytes
    name: str
    arguments: Callable[[], list]
    shape: dict


class Mutant(NamedTuple):
    pc: int
    original: isa.Instruction
    change: str
    replacement: bytes
    redundant: bool


def encoding_of(instruction):
    """gfx803's flat instructions have no offset. The subjects use them for global memory alone."""
    is_global = instruction.encoding == "FLAT" and "offset" not in instruction.modifiers
    return "GLOBAL" if is_global else instruction.encoding


class Needs:
    """Which waits a run relied on.

    Each access is followed to the first instruction that depends on it. If all the waits on the
    way that cover it are one s_waitcnt, that one is needed, at a count that can be read off.
    """

    def __init__(self, waves, has_neighbours):
        self._has_neighbours = has_neighbours
        self._highest = {}  # the highest count that would do, by pc and counter
        for trace in waves:
            for start, access in enumerate(trace):
                for counter, encodings in COUNTED.items():
                    if encoding_of(access.instruction) in encodings:
                        self._follow(trace, start, counter)

    def allow(self, pc, counts):
        return all(count <= self._highest.get((pc, name), count) for name, count in counts.items())

    def _follow(self, trace, start, counter):
        access, behind, covers = trace[start], 0, {}
        for position in range(start + 1, len(trace)):
            later = trace[position]
            if self._depends(later, access, counter):
                for pc, count in covers.items():
                    self._highest[pc, counter] = min(self._highest.get((pc, counter), count), count)
                return
            if later.instruction.mnemonic == "s_waitcnt":
                if counts_of(later.instruction)[counter] <= behind:
                    covers[later.pc] = behind
            elif access.instruction.encoding != "SMEM":
                behind += encoding_of(later.instruction) in IN_ORDER[counter]
            if len(covers) > 1 or behind == LIMITS[counter]:
                return

    def _depends(self, later, access, counter):
        first, second = access.instruction, later.instruction
        if second.mnemonic == "s_barrier":  # a workgroup shares one vector cache, which is in order
            return self._has_neighbours and counter == "lgkmcnt" and first.encoding != "SMEM"
        is_a_fence = re.match("buffer_(wb|inv)", second.mnemonic)
        if is_a_fence or ("_atomic_" in second.mnemonic and not first.writes):
            return True  # the wait may be part of an acquire or a release
        every_lane = second.mnemonic.startswith(("s_", "v_mfma")) or "lane" in second.mnemonic
        lanes = ALL_LANES if every_lane else later.lanes
        if first.encoding != "SMEM" and not access.lanes & lanes:
            return False
        if lanes and not first.writes.isdisjoint(second.reads):
            return True
        in_order = first.encoding != "SMEM" and encoding_of(second) in IN_ORDER[counter]
        return not in_order and not first.writes.isdisjoint(second.writes)


def wait_mutants(pc, waitcnt, needs):
    filler = isa.encode(isa.build("s_nop", 0))  # it keeps the wait state
    yield Mutant(pc, waitcnt, "deleted", filler, needs.allow(pc, LIMITS))
    counts = counts_of(waitcnt)
    for counter in (name for name, limit in LIMITS.items() if counts[name] < limit):
        weaker = counts | {counter: counts[counter] + 1}
        replacement = isa.encode(with_counts(waitcnt, weaker))
        yield Mutant(pc, waitcnt, "weakened", replacement, needs.allow(pc, weaker))


def valu_writes(instructions):
    valu = (each for each in instructions if each.mnemonic.startswith("v_"))
    return {register for each in valu for register in each.writes}


def pads_a_spill(before, guarded):
    """LLVM spills a pair of VGPRs to AGPRs as if the first move wrote both, and pads the second.

    The manual's causes are a VALU write of the source within 2 wait states, and an MFMA or v_cmpx
    within 15.
    """
    return (
        before[-1].mnemonic == guarded.mnemonic == "v_accvgpr_write_b32"
        and valu_writes(before[-2:]).isdisjoint(guarded.reads)
        and not any(each.mnemonic.startswith(("v_mfma", "v_cmpx")) for each in before)
    )


def pads_an_access(before, guarded):
    """LLVM pads between an AGPR move and a memory or LDS access.

    The manual's causes are a VALU write of one of its SGPRs within 5 wait states, and a clause.
    """
    scalars = {each for each in guarded.reads if each.file not in ("v", "exec")}
    return (
        guarded.encoding in (*MEMORY, "FLAT", "DS")
        and any(each.mnemonic.startswith("v_accvgpr") for each in before[-2:])
        and valu_writes(before[-5:]).isdisjoint(scalars)
        and before[-1].encoding not in (*MEMORY, "FLAT")
    )


def pads_dpp(before, guarded):
    """LLVM pads for every VGPR of an instruction with DPP, whatever wrote it.

    The manual's causes are a VALU write of the operand that crosses lanes within 2 wait states,
    and one of EXEC within 5.
    """
    return (
        guarded.encoding.endswith("_DPP")
        and guarded.operands["src0"] not in valu_writes(before[-2:])
        and valu_writes(before[-5:]).isdisjoint(isa.EXEC.dwords())
    )


def is_only_llvms_padding(pc, waves):
    """Whether an s_nop has one of LLVM's own causes, and none of the manual's, wherever it runs."""

    def is_idle(trace, position):
        *before, _, guarded = (each.instruction for each in trace[: position + 2][-17:])
        return any(pads(before, guarded) for pads in (pads_a_spill, pads_an_access, pads_dpp))

    return all(is_idle(wave, n) for wave in waves for n, each in enumerate(wave) if each.pc == pc)


def nop_mutants(pc, executed, redundant):
    nop, end = executed[pc], pc
    if count := nop.operands["simm16"]:
        yield Mutant(pc, nop, "weakened", isa.encode(nop.replace(simm16=count - 1)), redundant)
    # Any filler is a wait state, so it is deleted by moving it behind the instruction it guards.
    while executed[end].mnemonic == "s_nop":
        end += 4
    moved = [executed[each] for each in range(pc + 4, end + 4, 4)]
    targets = {instruction.branch_target(each) for each, instruction in executed.items()}
    if executed[end].flow is isa.Flow.NEXT and targets.isdisjoint(range(pc + 4, end + 4)):
        yield Mutant(pc, nop, "deleted", b"".join(map(isa.encode, [*moved, nop])), redundant)


def mutants_of(subject):
    waves = traces(gcnsim.load(subject.code)[subject.name], *subject.arguments(), **subject.shape)
    needs = Needs(waves, has_neighbours=np.prod(subject.shape["block"]) > 64)
    executed = {each.pc: each.instruction for trace in waves for each in trace}
    for pc, instruction in sorted(executed.items()):
        if instruction.mnemonic == "s_waitcnt":
            yield from wait_mutants(pc, instruction, needs)
        elif instruction.mnemonic == "s_nop":
            yield from nop_mutants(pc, executed, is_only_llvms_padding(pc, waves))


def launched(subject, code):
    kernel = gcnsim.load(code)[subject.name]
    return kernel.launch(*subject.arguments(), **subject.shape, threads=1, check=True).findings


def linted(subject, code):
    return gcnsim.lint(gcnsim.load(code)[subject.name])


def outcomes(subject, most=None, findings=launched):
    """Each mutant, or a seeded sample of `most`, and whether there are `findings` in it."""
    assert not findings(subject, subject.code), f"{subject.name} has findings as it is"
    entry = offset_of(subject.code, subject.name)
    mutants = list(mutants_of(subject))
    if most and most < len(mutants):
        mutants = random.Random(0).sample(mutants, most)
    for mutant in mutants:
        code = patched(subject.code, entry + mutant.pc, mutant.replacement)
        yield mutant, bool(findings(subject, code))


def with_xnack(code):
    """Code for either setting has nops that only XNACK needs, so it is run as if that were on."""
    if not code[E_FLAGS_FEATURES] & XNACK_ON:  # its processor has no such setting
        return code
    return patched(code, E_FLAGS_FEATURES, bytes([code[E_FLAGS_FEATURES] | XNACK_ON]))


def compiled(text, suffix, compiler, target, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "subject").with_suffix(suffix)
        path.write_text(text)
        return with_xnack(compile_source(path, options, compiler, target))


def floats(*shape):
    return list(np.random.default_rng(0).random(shape, np.float32))


def examples(compiler, level, target="gfx908"):
    launches = {
        "vadd.cl": (lambda: [*floats(3, 100), 100], 1, 128),
        "divergent.cl": (lambda: [*floats(3, 100), 100], 1, 128),
        "sgemm.cl": (lambda: [*floats(3, 20, 20), 20], (1, 1), (16, 16)),
        "nbody.cl": (lambda: [*floats(2, 130, 4), 130, 0.01], 1, 128),
        "reduce.hip": (lambda: [np.arange(300, dtype="i4"), np.zeros(1, "i4"), 300], 2, 256),
    }
    for file, (arguments, grid, block) in launches.items():
        path = EXAMPLES / file
        code = compiled(path.read_text(), path.suffix, compiler, target, level)
        (name,) = gcnsim.load(code).kernels
        yield Subject(f"examples, {level}", code, name, arguments, {"grid": grid, "block": block})


def random_subjects(compiler, level, seeds, target="gfx908"):
    for program in map(random_programs.generate, seeds):
        source = random_programs.source_of([program])
        code = compiled(source, ".cl", compiler, target, level, *random_programs.OPTIONS)
        group = f"random programs, {level}"
        yield Subject(group, code, program.name, program.arguments, random_programs.SHAPE)


CROSS_LANE = """
typedef float f4 __attribute__((ext_vector_type(4)));
typedef float f16 __attribute__((ext_vector_type(16)));
#define SHIFTED(x, control) \\
    as_float(__builtin_amdgcn_update_dpp(0, as_int(x), control, 15, 15, false))

kernel void cross_lane(global float *a, global float *b, global f4 *small, global f16 *large) {
    int i = get_local_id(0);
    float x = a[i] / b[i];
    x += SHIFTED(x, 0x111), x += SHIFTED(x, 0x112), x += SHIFTED(x, 0x114), x += SHIFTED(x, 0x118);
    int lane = __builtin_amdgcn_readfirstlane(as_int(x)) & 63;
    float y = as_float(__builtin_amdgcn_readlane(as_int(x), lane));
#ifdef __gfx803__
    a[i] = y;
#else
    f4 c = __builtin_amdgcn_mfma_f32_4x4x1f32(x, y, small[i], 0, 0, 0);
    small[i] = c = __builtin_amdgcn_mfma_f32_16x16x4f32(c.x, c.y, c + 1, 0, 0, 0);
    large[i] = __builtin_amdgcn_mfma_f32_32x32x2f32(c.z, y, large[i], 0, 0, 0);
#endif
}
"""


def cross_lane(compiler, level, target="gfx908"):
    code, shape = compiled(CROSS_LANE, ".cl", compiler, target, level), {"grid": 1, "block": 64}
    return Subject("DPP, division and MFMA", code, "cross_lane", lambda: floats(4, 1024), shape)


def triton_subjects(processor):
    import triton

    from tests.libraries import triton_kernels

    def subject(name, types, arguments, **constants):
        function = getattr(triton_kernels, name)
        kinds = types + ["constexpr"] * len(constants)
        signature = dict(zip(function.arg_names, kinds, strict=True))
        source = triton.compiler.ASTSource(function, signature, constants)
        target = triton.backends.compiler.GPUTarget("hip", processor, 64)
        built = triton.compile(source, target=target, options={"num_warps": 4})
        shape = {"grid": 1, "block": 256, "shared": built.metadata.shared}
        code = with_xnack(built.asm["hsaco"])
        return Subject("Triton", code, name, lambda: [*arguments(), None, None], shape)

    pointers = ["*fp32"] * 3
    yield subject("softmax", [*pointers[:2], "i32"], lambda: [*floats(2, 999), 999], BLOCK=1024)
    yield subject("sort", pointers[:2], lambda: floats(2, 512), BLOCK=512)
    sizes = ["i32"] * 3
    yield subject(
        "matmul", pointers + sizes, lambda: [*floats(3, 64, 64), 64, 64, 64], TILE=64, DEPTH=16
    )


def subjects(programs, target):
    for compiler in ("ziglang", "clang-19") if target != "gfx950" else ("ziglang",):
        for level in ("-O0", "-O2"):
            yield from examples(compiler, level, target)
        yield cross_lane(compiler, "-O2", target)
        yield from random_subjects(compiler, "-O2", range(programs), target)
    if target != "gfx803":
        yield from triton_subjects(target)
