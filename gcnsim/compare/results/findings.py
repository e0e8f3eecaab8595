"""Match two kernels' findings one by one where no map says which instructions correspond."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from gcnsim import isa
from gcnsim.compare.results.failures import Mentioned, identity, mentioned, of_finding
from gcnsim.compare.results.final_state import Difference
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.reports.places import labelled
from gcnsim.device.run import Finding, Run

# These are mistakes of the source, which a compiler may spread over any number of instructions.
_OF_THE_SOURCE = ("race", "lds-race", "coherence", "uninitialized", "barrier", "lds-bounds", "heap")
_SPREAD = "the original has findings of this kind too, and only lines (-g) could tell them apart"
_Key = TypeVar("_Key")


class _Seen(NamedTuple):
    finding: Finding
    instructions: list[Mentioned]

    @property
    def lines(self) -> frozenset[str]:
        """The source lines at fault. Both of a race's are."""
        at_fault = (
            self.instructions if self.finding.kind.endswith("race") else self.instructions[:1]
        )
        return frozenset(each.line for each in at_fault)

    @property
    def buffer(self) -> str:
        """The array or the variable that the finding names, if it names one."""
        line = self.finding.message.partition(labelled("memory", ""))[2].partition("\n")[0]
        return line.partition(" of ")[2]


class _Listing:
    """Marks each instruction of a kernel so that a lightly edited copy of it has the same mark."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self._kernel = kernel

    def mark(self, instruction: Mentioned) -> object:
        """Return an instruction's text, which of those with that text it is, and of how many."""
        text, number = self._numbers.get(instruction.pc, ("", 0))
        return (text, number, self._totals[text]) if text == instruction.text else instruction[1:]

    def has_all(self, seen: _Seen, other: "_Listing") -> bool:
        """Say whether this kernel has each instruction that a finding of the other names."""
        return all(other.mark(each) in self._marks for each in seen.instructions)

    @cached_property
    def _numbers(self) -> dict[int, tuple[str, int]]:
        (info, target, image), counts, numbers = self._kernel, Counter[str](), {}
        code = image.initial[info.entry : info.entry + info.size]
        for pc, instruction, _ in isa.disassemble(code, info.entry, target.processor):
            counts[text := str(instruction)] += 1
            numbers[pc] = text, counts[text]
        return numbers

    @cached_property
    def _totals(self) -> Counter[str]:
        return Counter(text for text, _ in self._numbers.values())

    @cached_property
    def _marks(self) -> set[object]:
        return {(text, number, self._totals[text]) for text, number in self._numbers.values()}


class FindingMatcher:
    """Finds a finding that only the second kernel has, in linear time."""

    def __init__(self, original: LoadedKernel, other: LoadedKernel) -> None:
        self._images = original.image, other.image
        self._ours, self._theirs = _Listing(original), _Listing(other)

    def new(self, original: Run, findings: Sequence[Finding]) -> Difference | None:
        """Return the first new finding, or else the first that may be new."""
        olds, news = (
            _grouped((_Seen(each, mentioned(each)) for each in side), lambda s: s.finding.kind)
            for side in ((*original.findings, *original.ignored), findings)
        )
        found = (each for kind in news for each in self._of_kind(olds[kind], news[kind]))
        best = min(found, key=lambda each: each[1] is not None, default=None)
        return best and Difference(of_finding(best[0]), doubt=best[1])

    def _of_kind(
        self, olds: list[_Seen], news: list[_Seen]
    ) -> Iterator[tuple[Finding, str | None]]:
        if not olds:
            yield news[0].finding, None
        elif all(map(self._has_comparable_lines, olds)):
            lines = {line for each in olds for line in each.lines}
            ours, theirs = (_grouped(side, lambda each: each.lines) for side in (olds, news))
            for key, group in theirs.items():
                if not self._has_comparable_lines(group[0]):
                    yield from self._by_instruction(olds, group)
                elif not key <= lines:
                    yield group[0].finding, None
                elif group[0].finding.kind not in _OF_THE_SOURCE:
                    yield from self._by_instruction(ours[key], group)
        else:
            yield from self._by_instruction(olds, news)

    def _has_comparable_lines(self, seen: _Seen) -> bool:
        """Say whether a finding's files end at one line in both objects, as one source's do."""
        ours, theirs = (image.last_lines for image in self._images)
        files = (line.rpartition(":")[0] for line in seen.lines)
        return all(file in ours and ours[file] == theirs.get(file) for file in files)

    def _by_instruction(
        self, olds: list[_Seen], news: list[_Seen]
    ) -> Iterator[tuple[Finding, str | None]]:
        gone, added = _unmatched(olds, news, self._ours.mark, self._theirs.mark)
        if all(self._theirs.has_all(each, self._ours) for each in gone):
            # The code is much the same, so an instruction that was sound has a finding of its own.
            yield from ((e.finding, None) for e in added if self._ours.has_all(e, self._theirs))
        buffers = {each.buffer for each in olds}
        yield from ((each.finding, _SPREAD) for each in added if each.buffer not in buffers)
        # Unrolling puts a finding at more instructions, but waves meet it no more often.
        if _places(news) > _places(olds) and _occurrences(news) > _occurrences(olds):
            for mark in (lambda each: each.text, lambda each: each.text.partition(" ")[0]):
                gone, added = _unmatched(gone, added, mark, mark)
            for finding, _ in added[-1:]:
                yield finding, _SPREAD if finding.kind in _OF_THE_SOURCE else None


def _grouped(seen: Iterable[_Seen], key: Callable[[_Seen], _Key]) -> dict[_Key, list[_Seen]]:
    groups = defaultdict[_Key, list[_Seen]](list)
    for each in seen:
        groups[key(each)].append(each)
    return groups


def _unmatched(
    olds: list[_Seen], news: list[_Seen], *marks: Callable[[Mentioned], object]
) -> tuple[list[_Seen], list[_Seen]]:
    """Pair findings whose instructions have the same marks, and return the rest of each side."""
    waiting = _grouped(olds, lambda old: identity(old.finding, map(marks[0], old.instructions)))
    added = []
    for new in news:
        if twins := waiting[identity(new.finding, map(marks[1], new.instructions))]:
            twins.pop()
        else:
            added.append(new)
    return [old for twins in waiting.values() for old in twins], added


def _places(seen: list[_Seen]) -> int:
    """Count findings. Those of the source count once for each line, if they have lines."""
    by_line = seen[0].finding.kind in _OF_THE_SOURCE and all("" not in each.lines for each in seen)
    return len({each.lines for each in seen}) if by_line else len(seen)


def _occurrences(seen: list[_Seen]) -> int:
    return sum(each.finding.count for each in seen)
