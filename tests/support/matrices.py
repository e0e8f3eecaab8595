"""Where the elements of an MFMA's matrices lie, by the general formulas of the CDNA3 manual."""

import re

import numpy as np

from gcnsim.isa import build
from tests.support.small_floats import bits_in, codes_of, packed, unpacked, values_of
from tests.support.wave import LANES, v

FORMATS = "fp8", "bf8", "fp6", "bf6", "fp4"  # as cbsz and blgp number them
_NAME = re.compile(
    r"v_(mfma_scale|mfma|smfmac)_(\w+?)_(\d+)x\d+x(\d+)(?:_(\d+)b)?_?([a-z]+\d+|f8f6f4)"
    r"(?:_([bf][fp]8))?(?:_1k)?"
)
_ITEMS = {"f32": 1, "f64": 1, "f16": 4, "i8": 4, "bf16": 2}  # where a name leaves out the blocks
A, B, EXTRA, C, D = 0, 8, 16, 32, 64  # first VGPRs


class Mfma:
    """One opcode. A and B are indexed by block, then A's row or B's column, and then k."""

    def __init__(self, mnemonic, target, formats=FORMATS[:1] * 2):
        kind, self.result, side, depth, blocks, a, b = _NAME.fullmatch(mnemonic).groups()
        self.mnemonic, self.target, self.side, self.depth = mnemonic, target, int(side), int(depth)
        self.is_sparse, self.is_scaled = kind == "smfmac", kind == "mfma_scale"
        self.formats = formats if a == "f8f6f4" else (a, b or a)
        self.modifiers = {}
        if a == "f8f6f4":
            self.modifiers = dict(zip(("cbsz", "blgp"), map(FORMATS.index, formats), strict=True))
        self.blocks = int(blocks or 1)
        if target in ("gfx908", "gfx90a"):
            items = 4 if mnemonic.endswith("_1k") else _ITEMS[a]
            self.blocks = LANES * items // (self.side * self.depth)

    def by_lane(self, matrix, bits):
        """Items by lanes. Eight registers are like two operands, each with half of k."""
        if matrix.size * bits == 8 * 32 * LANES:
            return np.concatenate([self.by_lane(each, bits) for each in np.split(matrix, 2, 2)])
        items = matrix.size // LANES
        groups = matrix.reshape(self.blocks, self.side, -1, items).transpose(2, 0, 1, 3)
        return groups.reshape(LANES, items).T

    def factor_rows(self, matrix, which):
        format = self.formats[which]
        codes = self.by_lane(codes_of(matrix, format, self.target), bits_in(format))
        return packed(codes, bits_in(format))

    def places_in_d(self):
        side, height = self.side, 1 if self.result == "f64" else 4
        block, i, j = np.indices((self.blocks, side, side))
        if self.result == "f64" and self.blocks > 1:
            return 0 * i, 16 * i + 4 * block + j
        blocks_across = -(-LANES * height // side**2)
        groups_across = LANES // blocks_across // side
        groups_down = side // (height * groups_across)
        down = i // (height * groups_across) + groups_down * (block // blocks_across)
        across = i // height % groups_across + groups_across * (block % blocks_across)
        return i % height + height * down, j + side * across

    def run(self, wave, left, right, addend, extras=(), **modifiers):
        """`extras` are rows: a sparse A's indices, or the two scales."""
        wave.target, wave.vgpr_grant, factors = self.target, 96, []
        for first, rows in (A, self.factor_rows(left, 0)), (B, self.factor_rows(right, 1)):
            wave.v[first : first + len(rows)] = rows
            factors.append(v(first, len(rows)))
        codes, bits = np.zeros((addend.size // LANES, LANES), np.uint64), bits_in(self.result)
        codes[self.places_in_d()] = codes_of(addend, self.result)
        rows, others = packed(codes, bits), [v(EXTRA + n) for n in range(len(extras))]
        wave.v[D if self.is_sparse else C :][: len(rows)] = rows
        wave.v[EXTRA : EXTRA + len(extras)] = np.reshape(extras, (-1, LANES))
        operands = v(D, len(rows)), *factors, *[v(C, len(rows))] * (not self.is_sparse), *others
        wave.run(build(self.mnemonic, *operands, target=self.target, **self.modifiers, **modifiers))
        return values_of(unpacked(wave.v[D:][: len(rows)], bits)[self.places_in_d()], self.result)

    def dot(self, wave, left, right, addend):
        """One element's sum, for these values along k. Missing ones are zeros."""
        shape = self.blocks, self.side, 1
        factors = (
            np.tile(np.pad(np.array(x, float), (0, self.depth - len(x))), shape)
            for x in (left, right)
        )
        result = self.run(wave, *factors, np.full((self.blocks, self.side, self.side), addend))
        return result[-1, -1, -1]
