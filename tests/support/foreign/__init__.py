"""A seeded binary rewriter that shares no code with `instrument`, and leaves no map.

    rewritten = rewrite(kernel, "springboard", seed=7)
    gcnsim.compare(kernel, rewritten.kernel, *arguments, *rewritten.extra_arguments(), **shape)

It stands for other people's rewriters. As in Dyninst, code stays in place and springboards lead to
trampolines; or as in Luthier, whole functions are written anew. The seed chooses the rest.

    ran = kernel.launch(*arguments, **shape, count=True).counts
    broken = rewrite(kernel, "relocating", seed=7, fault="sgpr", ran=ran)
    assert verdict.divergence.culprit_pc in broken.fault.pcs
"""

from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

import gcnsim
from tests.support.foreign import faults
from tests.support.foreign.assembler import Assembler
from tests.support.foreign.elf import READ_EXECUTE, READ_WRITE, Binary
from tests.support.foreign.faults import BRANCHES, CLOBBERS, Fault
from tests.support.foreign.program import Program, UnsupportedError
from tests.support.foreign.resources import Resources
from tests.support.foreign.snippets import COUNTERS, DATA, Snippets
from tests.support.foreign.styles import STYLES
from tests.support.kernels import built

__all__ = ["BRANCHES", "CLOBBERS", "FAULTS", "STYLES", "Rewritten", "UnsupportedError", "rewrite"]

FAULTS = *CLOBBERS, *BRANCHES
_LIBRARY = Path(__file__).with_name("library.s")
_BEYOND_A_BRANCH = 0x40000  # bytes


@dataclass(frozen=True)
class Choices:
    """What a seed decides for a whole rewrite. `rewrite` takes any of these as a keyword."""

    place: str  # of new code: "text", "section", "far section", or a "segment" without a section
    entry: str  # how the new entry is reached: "descriptor" or "springboard"
    long_jumps: float  # the share of jumps that are long although a branch would reach
    filler: str  # the instruction that pads a springboard
    moves_symbols: bool  # to relocated functions
    liveness: bool  # SCC is saved only where it is live
    every_sgpr: bool  # the grant is the largest
    scratch: bool
    argument: bool  # counters are in a buffer, whose address is one more argument
    library: bool


@dataclass(frozen=True)
class Rewritten:
    kernel: gcnsim.Kernel
    choices: Choices
    copies: dict[int, int]  # where each instruction of the original now is
    sites: list[int]  # the original's instructions that have inserted code before them
    fault: Fault | None

    def extra_arguments(self):
        return [np.zeros(COUNTERS, np.uint32)] * self.choices.argument


def rewrite(kernel, style, seed, fault=None, ran=None, **chosen):
    """Rewrite a kernel, or raise `UnsupportedError`.

    `fault` is one of `FAULTS`, and goes where the original went: `ran` is its run's `counts`. The
    rest of the rewrite is the same as without it.
    """
    random, mischief = Random(seed), Random(f"{fault} {seed}")
    binary = Binary(bytes(kernel.code.data))
    own = Resources(binary, kernel.name)
    program = Program(binary, own.entry)
    choices = Choices(**_draw_choices(random, binary, own) | chosen)
    own.allocate(program, choices)

    start = binary.end + _BEYOND_A_BRANCH * (choices.place == "far section")
    start = binary.text.address + binary.text.size if choices.place == "text" else start
    parts = Assembler(start), program, own, choices, random
    writer, snippets = STYLES[style](*parts), Snippets(*parts)
    sites, seeded, target = writer.plan(), None, None
    if fault in CLOBBERS:
        reached = [pc for pc in sites if pc in ran]
        target, victim = faults.choose_clobber(fault, program, reached, mischief)

    def insert(pc):
        nonlocal seeded
        count = random.choice([1, 1, 2]) if pc in sites else 0
        position = mischief.randint(0, count) if pc == target else None
        for n in range(count + 1):
            if n == position:
                seeded = faults.clobber(fault, pc, victim, writer, snippets, mischief)
            if n < count:
                snippets.emit_any(pc)

    writer.write(insert)
    if fault in BRANCHES:
        seeded = faults.misdirect(fault, writer, ran, mischief)
    objects = [_linked(binary, writer, start)]
    objects += [built(_LIBRARY.read_text(), ".s")] * choices.library
    copies = {pc: writer.copies.get(pc, pc) for pc in program.code}
    return Rewritten(gcnsim.load(*objects)[kernel.name], choices, copies, sites, seeded)


def _draw_choices(random, binary, own):
    place = random.choice(["text", "text", "section", "far section", "segment"])
    return {
        "place": "section" if place == "text" and not binary.text_can_grow else place,
        "entry": random.choice(["descriptor", "springboard"]),
        "long_jumps": random.choice([0, 0.3]),
        "filler": random.choice(["s_nop", "s_endpgm"]),
        "moves_symbols": random.random() < 0.5,
        "liveness": random.random() < 0.5,
        "every_sgpr": random.random() < 0.2,
        "scratch": random.random() < 0.5 and own.has_fixed_frame,
        "argument": random.random() < 0.3 and own.takes_arguments,
        "library": random.random() < 0.3,
    }


def _linked(binary, writer, start):
    """Put the new code and the rewriter's data in the file, and return it."""
    out, choices = writer.out, writer.choices
    room = bytes(out.pc - start)
    if choices.place == "text":
        binary.extend_text(room)
    else:
        section = None if choices.place == "segment" else ".tool.text"
        binary.add_segment(start, READ_EXECUTE, room, section)
    out.labels[DATA] = binary.end
    binary.add_segment(binary.end, READ_WRITE, bytes(8 + 4 * COUNTERS), ".tool.data")
    for pc, code in out.assembled().items():
        binary.write(pc, code)
    if choices.moves_symbols and choices.entry == "descriptor" and choices.place != "segment":
        for old, new in writer.extents.items():
            binary.move_function(old, new.start, len(new))
    if choices.library:
        binary.import_symbol("tool_visit", out.labels[DATA])
    writer.own.write(writer.entry)
    return binary.finish()
