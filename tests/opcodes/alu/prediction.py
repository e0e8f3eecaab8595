"""From a model of an opcode to what one instruction may leave in each lane.

This is what the manual's chapter 6 says for all opcodes: how sources are selected and modified,
and how results are rounded, scaled, clamped and placed.
"""

import itertools
import math
from fractions import Fraction

from gcnsim.isa import Constant
from tests.opcodes.alu import float_models, ieee, integer_models  # noqa: F401
from tests.opcodes.alu.operation import OPERATIONS, Type, fields, joined, saturated, signed
from tests.support.wave import LANES

ROW_MIRROR, BROADCAST_0 = 0x140, 0x150  # the DPP controls that are modelled here
SELECTIONS = [(0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32)]  # first bit, width
PAD, SIGN_EXTEND, PRESERVE = range(3)
_OMOD_POWERS = {1: 1, 2: 2, 3: -1}
# Relative error before rounding. With rounding it comes to the manual's 0.51 ULP for f16 and 1 ULP
# for f32. For f64 the manual allows 2**29 ULP.
_SLACK = {16: Fraction(1, 100 * 2**11), 32: Fraction(1, 2**25), 64: Fraction(1, 2**52)}


def lane_values(wave, operand):
    if isinstance(operand, Constant):
        return [operand.bits] * LANES
    if operand.file == "v":
        rows = wave.v[operand.index : operand.index + operand.count].tolist()
        return rows[0] if len(rows) == 1 else [joined(lane, 32) for lane in zip(*rows, strict=True)]
    if operand.file == "s":
        return [joined(wave.s[operand.index :][: operand.count].tolist(), 32)] * LANES
    return [getattr(wave, operand.file)] * LANES


def source_roles(mnemonic):
    if "mk_" in mnemonic:
        return ["src0", "literal", "src1"]
    return ["src0", "src1", "literal" if "ak_" in mnemonic else "src2"]


class Prediction:
    """`results` has, for each lane, the values that the destination may hold; `mask` is exact."""

    def __init__(self, wave, instruction):
        self._name, self._mode = instruction.mnemonic, wave.mode
        self._operation = operation = OPERATIONS[self._name]
        self._modifiers, operands = instruction.modifiers, instruction.operands
        self._is_packed = instruction.encoding == "VOP3P"
        old = lane_values(wave, operands["vdst"]) if operation.result else [0] * LANES

        self.sources = [
            lane_values(wave, operands[role])
            for role in source_roles(self._name)[: len(operation.sources)]
        ]
        if "dpp_ctrl" in self._modifiers:
            move = {ROW_MIRROR: lambda lane: lane ^ 15, BROADCAST_0: lambda lane: lane & ~15}
            lanes = map(move[self._modifiers["dpp_ctrl"]], range(LANES))
            self.sources[0] = [self.sources[0][lane] for lane in lanes]
        columns = [self._source(n, column) for n, column in enumerate(self.sources)]
        columns += [self._extra(name, wave, operands, old) for name in operation.extras]

        self.results, self.mask = [{bits} for bits in old], 0
        for lane, arguments in enumerate(zip(*columns, strict=True)):
            if not wave.exec >> lane & 1:
                continue
            exact = operation.function(*arguments)
            if operation.mask_out:
                exact, bit = exact if operation.result else (None, exact)
                self.mask |= bit << lane
            if operation.result:
                candidates = self._finished(exact, arguments)
                self.results[lane] = {self._placed(bits, old[lane]) for bits in candidates}

    def _flag(self, name, n=0):
        return self._modifiers.get(name, 0) >> n & 1

    def _extra(self, name, wave, operands, old):
        if name == "old":
            return self._numbers(old, self._operation.result, None)
        if name in ("mask", "vcc"):
            mask = wave.vcc if name == "vcc" else lane_values(wave, operands["src2"])[0]
            return fields(mask, 1, LANES)
        return range(LANES) if name == "lane" else [self._mode] * LANES

    def _source(self, n, column):
        type = self._operation.sources[n]
        negate, absolute = self._flag("neg", n), self._flag("abs", n)
        if "_mix" in self._name:
            negate, absolute = self._flag("neg_lo", n), self._flag("neg_hi", n)
            type = Type.named("f16" if self._flag("op_sel_hi", n) else "f32")
        if self._is_packed and type.count == 2:
            width = type.width
            low, high = (width * self._flag(name, n) for name in ("op_sel", "op_sel_hi"))
            signs = joined(
                [self._flag(name, n) << width - 1 for name in ("neg_lo", "neg_hi")], width
            )
            column = [joined([bits >> low, bits >> high], width) ^ signs for bits in column]
        elif self._is_packed and "dot" in self._name:
            negate = self._flag("neg_lo", n)
        elif type.size == 16:
            column = [bits >> 16 * self._flag("op_sel", n) for bits in column]
        if f"src{n}_sel" in self._modifiers:
            first, width = SELECTIONS[self._modifiers[f"src{n}_sel"]]
            column = [(bits >> first) % (1 << width) for bits in column]
            if self._flag("sext", n):
                column = [signed(bits, width) for bits in column]
        for sign in (1 << type.width * (k + 1) - 1 for k in range(type.count)):
            column = [bits & ~(sign * absolute) ^ sign * negate for bits in column]
        return self._numbers(column, type, n)

    def _numbers(self, column, type, n):
        operation, format = self._operation, type.format

        def number(bits):
            if format:
                return format.flushed(format.value(bits)) if flushes else format.value(bits)
            return signed(bits, type.width) if type.kind == "i" else bits

        flushes = (format and n not in operation.raw) and (
            not format.denormals(self._mode) & ieee.KEEP_INPUTS
            or (operation.flushes and type == operation.result)
        )
        if type.count == 1:
            return [number(bits % (1 << type.width)) for bits in column]
        return [list(map(number, fields(bits, type.width, type.count))) for bits in column]

    def _finished(self, exact, arguments):
        type = self._operation.result
        elements = exact if type.count > 1 else [exact]
        if type.format:
            choices = [self._float_results(element, arguments) for element in elements]
        else:
            saturates = self._flag("clamp") and type.kind != "b"
            choices = [[saturated(x, type.kind, type.width) if saturates else x] for x in elements]
        return [joined(choice, type.width) for choice in itertools.product(*choices)]

    def _float_results(self, exact, arguments):
        operation, format, mode = self._operation, self._operation.result.format, self._mode
        rounding = format.rounding(mode) if operation.rounding is None else operation.rounding
        values = [exact]
        if isinstance(exact, ieee.Near):
            rounding, values = ieee.NEAREST, [exact.value]
            if isinstance(exact.value, Fraction) or 0 < abs(exact.value) < math.inf:
                slack = _SLACK[format.width]
                values += [Fraction(exact.value) * (1 + error) for error in (-slack, slack)]
        if isinstance(values[0], float) and math.isnan(values[0]):
            return {0} if self._flag("clamp") and mode & ieee.DX10_CLAMP else self._nans(arguments)

        saturate = format is ieee.F16 and bool(mode & ieee.FP16_OVFL)
        keeps = format.denormals(mode) & ieee.KEEP_OUTPUTS
        scales = not keeps and not mode & ieee.IEEE and operation.result.count == 1
        power = scales and _OMOD_POWERS.get(self._modifiers.get("omod"))

        def rounded(x):
            x = format.value(format.bits(x, rounding, saturate))
            return x if keeps and not operation.flushes else format.flushed(x)

        def modified(x):
            if power:
                x = rounded(ieee.scale(x, power)) if x else 0.0
            return (min(x, 1.0) if x > 0 else 0.0) if self._flag("clamp") else x

        return {format.bits(modified(rounded(value))) for value in values}

    def _nans(self, arguments):
        """The default one, or else that of any source, with either sign."""
        format = self._operation.result.format
        numbers = (
            x for source in arguments for x in (source if type(source) is list else [source])
        )
        nans = {format.bits(x) for x in numbers if type(x) is float and math.isnan(x)}
        quieted = {bits | format.quiet for bits in nans}
        quiets = self._mode & ieee.IEEE and not self._operation.copies_nans
        passed = quieted if quiets else quieted | nans - {format.infinity}
        default = format.sign | format.infinity | format.quiet
        return {default, *passed, *(bits ^ format.sign for bits in passed)}

    def _placed(self, bits, old):
        if "dst_sel" in self._modifiers:
            first, width = SELECTIONS[self._modifiers["dst_sel"]]
            unused = self._modifiers["dst_unused"]
        elif self._operation.keeps_other_half:
            first = 16 * ("mixhi" in self._name or self._flag("op_sel", 3))
            width, unused = 16, PRESERVE
        else:
            return bits
        part = signed(bits, width) if unused == SIGN_EXTEND else bits % (1 << width)
        kept = old & ~((1 << width) - 1 << first) if unused == PRESERVE else 0
        return (part << first | kept) % 2**32
