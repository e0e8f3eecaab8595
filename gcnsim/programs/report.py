"""Collects what a program's run has shown. A finding is told once, when it is first made."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from gcnsim.codeobject.names import short_name
from gcnsim.device.run import Run
from gcnsim.programs.settings import ToolReport


@dataclass
class ProgramFinding:
    """A finding or a fault of a kernel, or a mistake of the host, with all its repeats."""

    kind: str
    message: str
    kernel: str | None
    pc: int | None
    count: int = 0  # of the launches or calls that had it
    launches: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass
class _KernelTotals:
    launches: int = 0
    instructions: int = 0
    cycles: int = 0
    microseconds: float = 0


class ProgramReport:
    """The findings, errors and measurements of one run. `tell` is given each as it comes."""

    def __init__(self, tell: Callable[[str], None], keeps_launches: bool) -> None:
        self._tell, self._lock = tell, threading.RLock()
        self._findings: dict[Hashable, ProgramFinding] = {}
        self._launches: list[dict[str, Any]] | None = [] if keeps_launches else None
        self._timed: dict[str, _KernelTotals] = {}
        self.errors: list[str] = []  # bad input, which came to light only as the program ran
        self.ignored: Counter[str] = Counter()
        self.tools: list[ToolReport] = []
        self.launch_count = self.checked_count = self.verified_count = 0

    @property
    def findings(self) -> list[ProgramFinding]:
        return [*self._findings.values()]

    def add(
        self,
        kind: str,
        identity: Hashable,
        message: Callable[[], str],
        launch: int | None = None,
        kernel: str | None = None,
        pc: int | None = None,
    ) -> None:
        """Count a finding. Only the first with its kind and `identity` is put into words."""
        with self._lock:
            if not (finding := self._findings.get((kind, identity))):
                finding = ProgramFinding(kind, message(), kernel, pc)
                self._findings[kind, identity] = finding
                self._tell(str(finding))
            finding.count += 1
            finding.launches += [] if launch is None else [launch]

    def add_error(self, message: str) -> None:
        with self._lock:
            if message not in self.errors:
                self.errors.append(message)
                self._tell(f"error: {message}")

    def remark(self, text: str) -> None:
        self._tell(text)

    def add_launch(self, facts: dict[str, Any], run: Run | None, is_checked: bool) -> None:
        """Note a launch. One that faulted has no run."""
        with self._lock:
            self.launch_count += 1
            self.checked_count += is_checked
            if self._launches is not None:
                costs = {name: run and getattr(run, name) for name in ("instructions", "cycles")}
                self._launches.append(facts | {"checked": is_checked} | costs)
            if run and run.timing:
                totals = self._timed.setdefault(facts["kernel"], _KernelTotals())
                totals.launches += 1
                totals.instructions += run.instructions
                totals.cycles += run.cycles or 0
                totals.microseconds += run.timing.seconds * 1e6

    def timing_table(self) -> str:
        from tabulate import tabulate  # which is slow to import

        whole = sum(each.cycles for each in self._timed.values()) or 1
        rows = [
            (short_name(name), *vars(each).values(), 100 * each.cycles / whole)
            for name, each in sorted(self._timed.items(), key=lambda item: -item[1].cycles)
        ]
        headings = "kernel", "launches", "instructions", "cycles", "microseconds", "%"
        return tabulate(rows, headings, "plain", floatfmt=",.1f", intfmt=",")

    def repeats(self) -> Iterator[str]:
        for each in self.findings:
            if each.count > 1:
                yield f"{each.count:,} times: {str(each).splitlines()[0]}"

    def summary(self, target: object) -> str:
        launches, findings = self.launch_count, len(self._findings)
        parts = [f"{launches:,} launch{'es' * (launches != 1)}" + f" on {target}" * bool(target)]
        if self.checked_count < launches:
            parts.append(f"{self.checked_count:,} checked")
        if self.verified_count:
            parts.append(f"{self.verified_count:,} equivalent when instrumented")
        parts.append(f"{findings or 'no'} finding{'s' * (findings != 1)}")
        parts += [f"{count:,} {kind} ignored" for kind, count in self.ignored.items()]
        return ", ".join(parts)

    def to_json(self) -> dict[str, Any]:
        return {
            "launches": sorted(self._launches or (), key=lambda each: each["number"]),
            "findings": [*map(asdict, self.findings)],
            "ignored": dict(self.ignored),
            "errors": self.errors,
            "kernels": [{"kernel": name, **vars(each)} for name, each in self._timed.items()],
            "reports": [each.to_json() for each in self.tools],
        }
