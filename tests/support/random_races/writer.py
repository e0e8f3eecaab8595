"""Collects a kernel's arrays, its lines, and the faults that could be seeded in them.

In a kernel, `l` is a work-item's number in its workgroup, `g` is the workgroup's, and `i` is the
work-item's in the grid. Whatever a work-item reads goes into `v`, which it stores at the end.
"""

import math
import re
from contextlib import contextmanager
from typing import NamedTuple

BARRIER = "removed barrier"
BLOCKS = [(48,), (64,), (96,), (100,), (128,), (128,), (160,), (192,), (256,)]
BLOCKS += [(16, 8), (8, 24), (16, 16), (10, 13), (32, 3)]
SIZES = {"uchar": 1, "ushort": 2, "uint": 4, "ulong": 8}
TYPES = [*SIZES, "uint", "uint", "uchar4", "ushort2", "uint2", "uint4"]


class Fault(NamedTuple):
    kind: str
    site: int
    text: str  # which replaces the site's


class Array(NamedTuple):
    """An array of which each workgroup has `length` elements."""

    name: str
    space: str
    type: str
    length: int
    layout: str  # an element's place, from its `index` and its `group`

    def at(self, index, group="g"):
        return f"{self.name}[{self.layout.format(index=f'({index})', group=group)}]"

    def load(self, index, group="g"):
        """An element, folded into a uint."""
        element, width = self.at(index, group), _parts(self.type)[1]
        if width > 1:
            return "(" + " + ".join(f"{element}.s{n}" for n in range(width)) + ")"
        return f"(uint)({element} % 4294967291)" if self.type == "ulong" else element

    def value(self, uint):
        """An element that is made from a uint."""
        scalar, width = _parts(self.type)
        if scalar == "ulong":
            return f"({uint}) * 0x100000003ul"
        parts = (
            f"({scalar})(({uint}) >> {n})" if n else f"({scalar})({uint})" for n in range(width)
        )
        return f"({self.type})({', '.join(parts)})" if width > 1 else next(parts)


def _parts(type):
    scalar = type.rstrip("24")
    return scalar, int(type.removeprefix(scalar) or 1)


class Writer:
    def __init__(self, chance):
        self.chance, self.block = chance, chance.choice(BLOCKS)
        self.items, self.groups = math.prod(self.block), chance.randint(2, 4)
        # Oclgrind 21.10 takes a workgroup's global ids to be consecutive, so the grid is a column.
        grid = (1, self.groups) if len(self.block) == 2 else (self.groups,)
        self.shape = {"grid": grid, "block": self.block}
        self.faults, self.buffers, self.filled = [], [], []
        self._parameters, self._locals, self._lines, self._sites = [], [], [], []
        self._depth = 1
        self._output = self.buffer("uint", self.items * self.groups)
        self.input = self.buffer("uint", self.items * self.groups, qualifier="const ")

    def buffer(self, type, length, zeros=False, qualifier=""):
        """Add a parameter, and return its name."""
        name, (scalar, width) = f"a{len(self.buffers)}", _parts(type)
        restrict = self.chance.choice(["", "restrict "])
        self._parameters.append(f"global {qualifier}{type} *{restrict}{name}")
        self.buffers.append((-(-length * width * SIZES[scalar] // 4), zeros))
        return name

    def array(self, length, types=TYPES):
        """A new array in local or global memory."""
        type = self.chance.choice(types)
        if self.chance.random() < 0.5 and len(self._locals) < 2:
            name = f"t{len(self._locals)}"
            self._locals.append(f"    local {type} {name}[{length}];")
            return Array(name, "local", type, length, "{index}")
        layouts = [f"{{group}} * {length} + {{index}}"] * 2
        layouts += [f"({self.groups - 1} - {{group}}) * {length} + {{index}}"]
        layouts += [f"{{index}} * {self.groups} + {{group}}"]
        name = self.buffer(type, length * self.groups)
        return Array(name, "global", type, length, self.chance.choice(layouts))

    def site(self, sound, *faults):
        """Return a mark for the text `sound`. Each fault is a kind, and the text to put instead."""
        self.faults += [Fault(kind, len(self._sites), text) for kind, text in faults]
        self._sites.append(str(sound))
        return f"@{len(self._sites) - 1}@"

    def line(self, text):
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def inside(self, header):
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def barrier(self, array):
        flags = f"CLK_{array.space.upper()}_MEM_FENCE"
        flags = self.chance.choice([flags, "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"])
        self.line(self.site(f"barrier({flags});", (BARRIER, "")))

    def mix(self, value):
        self.line(f"v = v * {self.chance.randrange(3, 999, 2)} + {value};")

    def condition(self):
        """One that parts lanes or waves, and holds for many."""
        limit = self.chance.randrange(self.items // 2, self.items)
        return self.chance.choice(["v & 48", "v % 3", "l & 1", "l % 5", f"l < {limit}"])

    def permutation(self):
        """A one-to-one map of `l`."""
        n, pick = self.items, self.chance.choice
        factor = pick([each for each in range(3, 40) if math.gcd(each, n) == 1])
        width = pick([each for each in range(2, 33) if n % each == 0])
        mask = pick([each for each in (1, 2, 8, 16, 32, 64) if n % (2 * each) == 0])
        shifted = f"(l + {pick([1, 2, 32, n // 2, n - 1])}) % {n}"
        transposed = f"l % {width} * {n // width} + l / {width}"
        return pick(
            ["l", f"{n - 1} - l", shifted, f"l * {factor} % {n}", transposed, f"l ^ {mask}"]
        )

    def kernel(self, name, fault):
        """The source, with one of `faults` or with None."""
        flat = len(self.block) == 1
        local_id = "" if flat else " + get_local_size(0) * get_local_id(1)"
        lines = [
            f"kernel void {name}({', '.join(self._parameters)}) {{",
            *self._locals,
            f"    uint l = get_local_id(0){local_id}, g = get_group_id({0 if flat else 1});",
            f"    uint i = g * {self.items} + l, v = {self.input}[i];",
            *self._lines,
            f"    {self._output}[i] = v;",
            "}\n",
        ]
        sites = dict(enumerate(self._sites))
        if fault:
            sites[fault.site] = f"/* {fault.kind}: */ {fault.text}"
        return re.sub(r"@(\d+)@", lambda mark: sites[int(mark[1])], "\n".join(lines))
