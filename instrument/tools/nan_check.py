"""The nan-check tool, which holds each floating-point result against its sources.

An instruction makes a NaN if none of its sources is one, and an infinity if all of them are finite.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcnsim import isa
from instrument.interface import (
    Block,
    Call,
    KernelCode,
    Probes,
    Report,
    Results,
    Step,
    Tool,
    Variable,
    WaveVariable,
)

_PROBES = Probes(Path(__file__).with_suffix(".cl"))
_TALLY = np.dtype([(name, "<u8") for name in ("order", "nans", "infinities")])
_WIDTHS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}  # exponent, fraction
_ALL_LANES = 2**64 - 1


@dataclass(frozen=True)
class NanOrigin:
    """An instruction that made NaNs or infinities, and in how many lanes."""

    pc: int
    location: str
    source: str | None
    instruction: str
    nans: int
    infinities: int


@dataclass(frozen=True)
class NanReport(Report):
    """The report of nan-check."""

    origins: Sequence[NanOrigin]  # in the order in which they first made one

    @property
    def first(self) -> NanOrigin | None:
        return self.origins[0] if self.origins else None

    def summary(self) -> str:
        if not self.first:
            return "no instruction made a NaN or an infinity"
        return f"the first NaN or infinity was made at {self.first.source or self.first.location}"

    def table(self) -> Iterator[Sequence[object]]:
        yield "at", "source", "instruction", "NaNs", "infinities"
        for each in self.origins:
            where = self.short(each.location), each.source, each.instruction
            yield *where, each.nans, each.infinities


class _Masks(NamedTuple):
    """The lanes in which a source is a NaN, and those in which one is not finite."""

    nan: WaveVariable
    either: WaveVariable


class _Check(NamedTuple):
    """An instruction whose results are checked, and the sources that can excuse them."""

    step: Step
    sources: Sequence[isa.Float]
    expects_infinity: bool = False

    def noting_sources(self, masks: _Masks) -> Iterator[Call]:
        """Yield what comes before the instruction, since its result may overwrite a source."""
        instruction = self.step.instruction
        mixes_lanes = instruction.matrix or "dpp_ctrl" in instruction.modifiers
        probe = "all_lanes_if_any" if mixes_lanes else "lanes_with"
        for position, each in enumerate(self.sources):
            magnitude, infinity = _patterns(each)
            for mask, least in (masks.nan, infinity + 1), (masks.either, infinity):
                so_far = mask if position else 0
                yield self._call(probe, so_far, each.operand, magnitude, least, result=mask)

    def judging_results(self, masks: _Masks, tally: Variable, clock: Variable) -> Iterator[Call]:
        excused = masks.nan, _ALL_LANES if self.expects_infinity else masks.either
        for each in self.step.instruction.float_results:
            value = each.operand, *_patterns(each)
            yield self._call("judge", tally, clock, *value, *excused if self.sources else (0, 0))

    def _call(self, probe: str, *arguments: Any, result: WaveVariable | None = None) -> Call:
        ignores_exec = self.step.instruction.matrix
        return Call(
            _PROBES[probe], *arguments, lanes="all" if ignores_exec else "active", result=result
        )


class NanCheck(Tool):
    """Find the first instruction that makes a NaN or an infinity."""

    name = "nan-check"

    def instrument(self, kernel: KernelCode) -> object:
        checks = [check for block in kernel.blocks for check in _checks(block)]
        tallies = kernel.variable("nan_tallies", len(checks), _TALLY)
        clock, masks = (
            kernel.variable("clock"),
            _Masks(kernel.wave_variable(), kernel.wave_variable()),
        )
        for number, check in enumerate(checks):
            kernel.insert(check.step.before, *check.noting_sources(masks))
            kernel.insert(check.step.after, *check.judging_results(masks, tallies[number], clock))
        return [
            (s.pc, kernel.locate(s), kernel.source_line(s), str(s.instruction)) for s, *_ in checks
        ]

    def report(self, results: Results) -> NanReport:
        rows = zip(results.variables["nan_tallies"].tolist(), results.facts, strict=True)
        made = sorted((row for row in rows if row[0][0]), key=lambda row: -row[0][0])
        return NanReport.of(
            results, [NanOrigin(*[*facts, *counts]) for (_, *counts), facts in made]
        )


def _patterns(number: isa.Float) -> tuple[int, int]:
    """Return the mask of its bits without the sign, and the bits of infinity."""
    exponent, fraction = _WIDTHS[number.format]
    magnitude, infinity = (1 << exponent + fraction) - 1, (1 << exponent) - 1 << fraction
    return magnitude << number.first_bit, infinity << number.first_bit


def _checks(block: Block) -> Iterator[_Check]:
    """List a block's results, but not the steps by which a quotient or a square root is refined.

    For a zero or an infinity those steps are NaNs, which the last of them discards.
    """
    instructions = [step.instruction for step in block.steps]
    classified = {each.operands["src0"] for each in instructions if "_class_" in each.semantic}
    refining: set[isa.Register] = set()
    for step in block.steps:
        instruction = step.instruction
        name, results = instruction.semantic.rpartition("_")[0], instruction.float_results
        is_root = name in ("v_rsq", "v_sqrt") and instruction.operands["src0"] in classified
        is_step = name == "v_div_scale" or bool(results and refining & instruction.reads)
        if name == "v_div_fixup":  # its first source is the refined quotient
            is_step = False
            yield _Check(step, instruction.float_sources[1:])
        elif results and not is_step:
            yield _Check(step, instruction.float_sources, expects_infinity=is_root)
        is_copy = isa.Trait.MOVE in instruction.traits and name != "v_cndmask"
        goes_on = is_step or is_root or (is_copy and refining & instruction.reads)
        refining -= instruction.writes
        refining |= {each for each in instruction.writes if goes_on and each.file == "v"}
