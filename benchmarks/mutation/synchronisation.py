"""Remove a fence, a wait, a glc, an invalidation or a barrier from compiled synchronisation.

`memory_model` says which mutants matter. The others are run too: a finding in a redundant one is a
false alarm. A mutant is disputed if the two readings of LLVM's text differ on it.
"""

import itertools
import random
import re
from typing import NamedTuple

import gcnsim
from benchmarks.mutation.editing import LIMITS, counts_of, offset_of, patched, with_counts
from benchmarks.mutation.events import Place, events_of
from benchmarks.mutation.memory_model import REGISTER, Model, is_invalidation
from gcnsim import isa
from tests.support import synchronisation
from tests.support.synchronisation import GROUPS, LANGUAGES, LDS_FLAGS, SHAPE, STYLES

MATTERS, DISPUTED, REDUNDANT = "matters", "disputed", "redundant"
BUILDS = list(itertools.product(LANGUAGES, STYLES, ("ziglang", "clang-19")))
WEAKER = {"ACQUIRE": ["RELAXED"], "RELEASE": ["RELAXED"], "ACQ_REL": ["ACQUIRE", "RELEASE"]}
NOP = isa.build("s_nop", 0)
BUDGET = 2_000_000  # instructions, for a mutant that hangs


class Mutant(NamedTuple):
    change: str
    place: str
    code: bytes
    name: str  # of the kernel in `code`
    lenient: set  # its flaws under each reading
    strict: set

    @property
    def verdict(self):
        return MATTERS if self.lenient else DISPUTED if self.strict else REDUNDANT

    @property
    def guards_register(self):
        """Whether the `waitcnt` check should find it, without knowing of any other wave."""
        return REGISTER in self.lenient | self.strict

    def __str__(self):
        return "; ".join([f"{self.change} at {self.place}", *sorted(self.lenient)])


def traced(code, name, lds_flags):
    """Run a kernel. Return its model, and the instructions that it ran, by pc."""
    kernel, buffers = gcnsim.load(code)[name], synchronisation.fresh_buffers()
    start, entry = gcnsim.address_of(buffers.flags), offset_of(code, name)
    flags = {Place(None, start + 4 * n) for n in range(buffers.flags.size)}
    flags |= {Place(group, 4 * n) for group in range(GROUPS) for n in range(lds_flags)}
    listing = {pc: each for pc, each, _ in isa.disassemble(code[entry : entry + kernel.info.size])}
    events = events_of(kernel, *buffers, **SHAPE)
    return Model(events, listing, flags), {each.pc: listing[each.pc] for each in events}


def weakenings(instruction):
    """Each change to an instruction, and what takes its place."""
    if instruction.mnemonic == "s_waitcnt":
        yield "`s_waitcnt` deleted", NOP
        counts = counts_of(instruction)
        if all(counts[counter] < limit for counter, limit in LIMITS.items()):
            for counter, limit in LIMITS.items():
                yield f"`{counter}` dropped", with_counts(instruction, counts | {counter: limit})
    elif instruction.mnemonic == "s_barrier":
        yield "`s_barrier` deleted", NOP
    elif is_invalidation(instruction):
        yield "invalidation deleted", NOP
    elif instruction.modifiers.get("glc") and instruction.access.kind == "load":
        yield "`glc` cleared", instruction.replace(glc=0)


def machine_mutants(code, name):
    """These are judged on the original's trace."""
    model, executed = traced(code, name, LDS_FLAGS.get(name, 0))
    assert not model.flaws({}, strict=True), f"{name} is not sound as it is"
    entry = offset_of(code, name)
    for pc, instruction in sorted(executed.items()):
        for change, new in weakenings(instruction):
            pcs = range(pc, pc + instruction.size, new.size)
            flaws = (model.flaws(dict.fromkeys(pcs, new), strict) for strict in (False, True))
            mutated = patched(code, entry + pc, isa.encode(new) * len(pcs))
            yield Mutant(change, f"{name}+{pc:#x}, {instruction}", mutated, name, *flaws)


def source_mutants(name, text, build):
    """Each lacks one fence, or one half of an atomic's order, and is judged on its own trace."""
    texts, places = {}, {}
    for order in re.finditer("|".join(WEAKER), text):
        before, after = text[: order.start()], text[order.end() :]
        for weaker in WEAKER[order[0]]:
            alias, line = f"{name}_{len(texts)}", before.count("\n") + 1
            texts[alias] = (before + weaker + after).replace(f"({name})", f"({alias})")
            places[alias] = f"{name}.h:{line}, {order[0]} to {weaker}"
    code = texts and synchronisation.built(texts, *build)
    for alias, place in places.items():
        model, _ = traced(code, alias, LDS_FLAGS.get(name, 0))
        flaws = (model.flaws({}, strict) for strict in (False, True))
        yield Mutant("fence deleted from the source", place, code, alias, *flaws)


def findings(code, name):
    """A mutant that faults or hangs is caught only if a check says why."""
    kernel, buffers = gcnsim.load(code)[name], synchronisation.fresh_buffers()
    try:
        run = kernel.launch(*buffers, **SHAPE, threads=1, check=True, max_instructions=BUDGET)
    except gcnsim.KernelFault as fault:
        return fault.findings
    return run.findings


def mutants(build, names=synchronisation.KERNELS):
    """For each kernel: its name, its code and its mutants."""
    texts = {name: synchronisation.sources()[name] for name in names}
    code = synchronisation.built(texts, *build)
    for name, text in texts.items():
        yield name, code, [*machine_mutants(code, name), *source_mutants(name, text, build)]


def outcomes(build, most=None, names=synchronisation.KERNELS):
    """Each mutant, or a seeded sample of `most` a kernel, and whether it has a finding."""
    for name, code, candidates in mutants(build, names):
        found = findings(code, name)
        assert not found, f"{name} of {build} has findings as it is:\n{found[0].message}"
        if most and most < len(candidates):
            candidates = random.Random(0).sample(candidates, most)
        for mutant in candidates:
            yield mutant, bool(findings(mutant.code, mutant.name))
