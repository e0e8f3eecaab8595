"""Works out how often some points of a kernel are reached, from how often the fewest others are.

When a wave ends, as much has flowed out of each block as into it. So the arcs of a spanning tree
follow from those outside it, and the tree is given the busiest (Knuth and Stevenson, 1973).
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from functools import cached_property

from gcnsim.analysis.graph import Block, Function, Point, When
from gcnsim.analysis.loops import nested_cycles

Frequency = frozenset[tuple[Point, int]]  # a sum of arcs, each with a factor of 1 or -1
_OUTSIDE = None  # the node from which a function is entered, and to which it returns


class Frequencies:
    """The frequencies at some `points` of one function. It may not end a wave in a callee.

    An *arc* is a block, an edge or the function's entry, and is named by its point.
    """

    def __init__(self, function: Function, is_kernel: bool, points: Collection[Point]) -> None:
        self._function, self._blocks = function, {block.pc: block for block in function.blocks}
        self._once = function.entry if is_kernel else None
        self._ends, self._depths = dict(self._arcs()), Counter[int]()
        successors = {pc: block.successors for pc, block in self._blocks.items()}
        for cycle in nested_cycles(successors, function.pc):
            self._depths.update(cycle.nodes)
        wanted = dict.fromkeys(map(self.arc_of, points))
        for taken in [arc for arc in wanted if arc.when is When.TAKEN]:
            # A count on such an edge needs a detour, which these two can save.
            block = self._block_of(taken)
            wanted |= dict.fromkeys([block.entry, *(edge.point for edge in block.edges)])
        self.sums = self._solved(sorted(wanted, key=self.cost, reverse=True))

    def arc_of(self, point: Point) -> Point:
        return point if point in self._ends else self._block_of(point).entry

    def depth(self, point: Point) -> int:
        """Return how many loops are around a point. With none, a wave passes it at most once."""
        ends = self._ends[self.arc_of(point)]
        return min(self._depths[end[0]] if end else 0 for end in ends) + (not self._once)

    def cost(self, arc: Point) -> tuple[int, bool]:
        return self.depth(arc), arc.when is When.TAKEN

    def _arcs(self) -> Iterator[tuple[Point, tuple[tuple[int, str] | None, ...]]]:
        def start_of(pc: int) -> tuple[int, str] | None:
            return (pc, "start") if pc in self._blocks else _OUTSIDE

        yield self._function.entry, (_OUTSIDE, start_of(self._function.pc))
        for pc, block in self._blocks.items():
            yield block.entry, (start_of(pc), (pc, "end") if block.successors else _OUTSIDE)
            yield from ((edge.point, ((pc, "end"), start_of(edge.target))) for edge in block.edges)

    def _block_of(self, point: Point) -> Block:
        return self._blocks.get(point.pc) or self._by_step[point.pc]

    @cached_property
    def _by_step(self) -> dict[int, Block]:
        return {step.pc: block for block in self._function.blocks for step in block.steps}

    def _solved(self, wanted: list[Point]) -> dict[Point, Frequency]:
        # An arc that nobody asks about is shrunk to nothing, so no sum has it.
        parts = _DisjointSets()
        for arc in self._ends.keys() - {*wanted, self._once}:
            parts.join(*self._ends[arc])
        ends = {arc: [*map(parts.find, self._ends[arc])] for arc in (*wanted, self._once) if arc}

        sums: dict[Point, Frequency] = {}
        tree: defaultdict[Hashable, set[Point]] = defaultdict(set)
        inflow: defaultdict[Hashable, Counter[Point]] = defaultdict(Counter)
        for arc, (tail, head) in ends.items():
            if arc != self._once and parts.join(tail, head):
                tree[tail].add(arc)
                tree[head].add(arc)
            else:
                sums[arc] = frozenset({(arc, 1)})
                inflow[tail][arc] -= 1
                inflow[head][arc] += 1

        leaves = [node for node, arcs in tree.items() if len(arcs) == 1]
        for leaf in leaves:  # which grows as the tree is pruned
            if tree[leaf]:
                tail, head = ends[arc := tree[leaf].pop()]
                parent, sign = (head, 1) if leaf == tail else (tail, -1)
                surplus = {term: n for term, n in inflow.pop(leaf, Counter()).items() if n}
                sums[arc] = frozenset((term, sign * n) for term, n in surplus.items())
                inflow[parent].update(surplus)
                tree[parent].remove(arc)
                leaves += [parent] * (len(tree[parent]) == 1)
        return sums


class _DisjointSets:
    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def find(self, node: Hashable) -> Hashable:
        parents = self._parents
        while (parent := parents.get(node, node)) != node:
            parents[node] = node = parents.get(parent, parent)
        return node

    def join(self, first: Hashable, second: Hashable) -> bool:
        """Join the sets of two nodes, and say whether they were apart."""
        first, second = self.find(first), self.find(second)
        self._parents[first] = second
        return first != second
