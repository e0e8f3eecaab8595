"""Seeded miscompiles: one instruction of an -O2 build is changed, and compared with the -O0 build.

The instruction is drawn from those that run, other than branches, waits and their kind. It gets
another opcode of its family, another constant or offset, or another source register.
"""

import contextlib
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import gcnsim
from gcnsim import isa
from tests.support import random_programs
from tests.support.kernels import EXAMPLES, built
from tests.support.results import by_results

KINDS = "opcode", "constant", "operand"
_FAMILIES = [
    ("add", "sub", "subrev", "mul", "min", "max"),
    ("addc", "subb"),
    ("and", "or", "xor", "andn2"),
    ("lshl", "lshr", "ashr"),
    ("lshlrev", "lshrrev", "ashrrev"),
    ("lt", "le", "gt", "ge", "eq", "ne", "lg"),
    ("lo", "hi"),
    ("add3", "or3", "xad"),
    ("trunc", "floor", "ceil", "rndne"),
    ("rcp", "rsq", "sqrt"),
    ("u16", "i16"),
    ("u32", "i32"),
    ("u64", "i64"),
    ("ubyte", "sbyte"),
    ("ushort", "sshort"),
]


@dataclass
class Subject:
    """A source, and a launch of one of its kernels."""

    name: str
    text: str
    suffix: str
    options: tuple[str, ...]
    arguments: Callable[[], list]
    shape: dict

    def built(self, level, lines):
        return built(self.text, self.suffix, *self.options, level, *["-g"] * lines)


def random_subject(seed):
    program = random_programs.generate(seed)
    text, options = random_programs.source_of([program]), random_programs.OPTIONS
    return Subject(program.name, text, ".cl", options, program.arguments, random_programs.SHAPE)


def example_subjects():
    def reals(*shape):
        return np.random.default_rng(shape).random(shape, np.float32)

    def subject(file, arguments, **shape):
        path = EXAMPLES / file
        return Subject(path.stem, path.read_text(), path.suffix, (), arguments, shape)

    values = (1000 * reals(300)).astype(np.int32)
    return [
        subject("vadd.cl", lambda: [*reals(3, 128), 100], grid=2, block=64),
        subject("divergent.cl", lambda: [*reals(3, 128), 100], grid=2, block=64),
        subject("nbody.cl", lambda: [*reals(2, 64, 4), 24, 0.01], grid=1, block=64),
        subject("sgemm.cl", lambda: [*reals(3, 20, 20), 20], grid=(2, 2), block=(16, 16)),
        subject("reduce.hip", lambda: [values, np.zeros(1, np.int32), 300], grid=2, block=128),
    ]


@dataclass
class Miscompile:
    """A changed instruction, and the verdict on the kernel that has it."""

    kind: str
    pc: int
    old: isa.Instruction
    new: isa.Instruction
    verdict: gcnsim.Verdict
    seconds: float
    line_of: Callable[[int], str | None]

    def __str__(self):
        return f"{self.pc:#x} {self.line_of(self.pc)}: {self.old} => {self.new}"

    @property
    def score(self):
        """How near the culprit is: "instruction", "line", "elsewhere" or "none"."""
        return self._nearness(self.verdict.divergence.culprit_pc)

    @property
    def parting_score(self):
        """How near, likewise, the place is at which the message says that the values part."""
        found = re.search(r"^  parts .*?\(pc (\w+)\)", self.verdict.divergence.message, re.M)
        return self._nearness(found and int(found[1], 16))

    def _nearness(self, pc):
        if pc is None:
            return "none"
        if pc == self.pc:
            return "instruction"
        line = self.line_of(self.pc)
        return "line" if line and line == self.line_of(pc) else "elsewhere"


def miscompiles(subject, seed, count, lines=True):
    """Yield up to `count` miscompiles that leave other results in memory, without a fault."""
    original = gcnsim.load(subject.built("-O0", lines))[subject.name]
    data, chance = subject.built("-O2", lines), random.Random(f"{subject.name} {seed}")
    right, options = gcnsim.load(data)[subject.name], subject.shape | {"check": False}
    if not by_results(original, right, *subject.arguments(), **options):
        return  # as when only one level contracts a multiplication and an addition
    line_of = right.code.source_line
    counts = right.launch(*subject.arguments(), **options, count=True).counts
    image, text = right.code.image(0, lambda _: 0), right.code.elf.section_named(".text")
    code = {pc: isa.decode(bytes(image[pc : pc + 8])) for pc in sorted(counts) if counts[pc]}
    pcs = [pc for pc in code if code[pc].unit is not isa.Unit.CONTROL]
    for _ in range(8 * count):
        kind, new = chance.choice(KINDS), None
        while not new:
            new = _changed(code[pc := chance.choice(pcs)], kind, chance, code)
        at = text.offset + pc - text.address
        wrong = gcnsim.load(data[:at] + isa.encode(new) + data[at + new.size :])[subject.name]
        started = time.process_time()
        verdict = by_results(original, wrong, *subject.arguments(), **options)
        if not verdict and verdict.divergence.kind == "memory":
            seconds = time.process_time() - started
            yield Miscompile(kind, pc, code[pc], new, verdict, seconds, line_of)
            if not (count := count - 1):
                return


def _changed(old, kind, chance, code):
    choices = [*{"opcode": _opcodes, "constant": _constants, "operand": _operands}[kind](old, code)]
    if choices:
        with contextlib.suppress(isa.EncodeError):
            new = chance.choice(choices)()
            return new if new != old and new.size == old.size else None
    return None


def _opcodes(old, _):
    words, known = old.mnemonic.split("_"), {form.mnemonic for form in isa.forms()}
    for n, word in enumerate(words):
        for other in (each for family in _FAMILIES if word in family for each in family):
            if (name := "_".join([*words[:n], other, *words[n + 1 :]])) in known:
                yield lambda name=name: _rebuilt(old, name)


def _rebuilt(old, mnemonic):
    suffix = re.search(r"(_e32|_e64|_sdwa|_dpp)?$", str(old).split()[0])[0]
    operands = (old.operands.get(slot.role) for slot in old.form.slots)
    return isa.build(mnemonic + suffix, *operands, **old.modifiers)


def _constants(old, _):
    for role, operand in old.operands.items():
        if isinstance(operand, isa.Constant):
            for bits in (
                operand.bits + 1,
                operand.bits - 1,
                operand.bits ^ 8,
                operand.bits ^ 1 << 23,
            ):
                new = isa.Constant(bits % 2**64, operand.literal)
                yield lambda role=role, new=new: old.replace(**{role: new})
    if old.access and "offset" in old.modifiers:
        for step in (old.access.size, -old.access.size):
            yield lambda step=step: old.replace(offset=old.modifiers["offset"] + step)


def _operands(old, code):
    used = {each for instruction in code.values() for each in instruction.destinations}
    for role, operand in old.operands.items():
        is_source = operand in old.sources and role not in ("vdst", "sdst")
        if is_source and isinstance(operand, isa.Register):
            for new in sorted(
                r for r in used if (r.file, r.count) == (operand.file, operand.count)
            ):
                yield lambda role=role, new=new: old.replace(**{role: new})
