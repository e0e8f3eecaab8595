"""The commands that a job can run. Each reports what its command-line namesake does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gcnsim.campaign.inputs import Inputs, chosen_kernel
from gcnsim.campaign.jobs import LAUNCH_KEYS, SOURCE_KEYS, Keys
from gcnsim.compare import Verdict, compare
from gcnsim.device.run import Run, ignored_in_words
from gcnsim.formats.reports import lint_json, run_json, verdict_json
from gcnsim.formats.values import array_digest
from gcnsim.lint import LintReport, lint

Status = Literal["passed", "failed", "refused", "crashed"]


class JobOutcome(NamedTuple):
    """How a job ended, and its report."""

    status: Status
    message: str = ""
    report: Mapping[str, Any] | None = None

    def as_result(self, seconds: float | None = None, inputs: str | None = None) -> dict[str, Any]:
        """Build a result's fields. Only passes and failures keep `inputs`, and so can be reused."""
        is_verdict = self.status in ("passed", "failed")
        return {**self._asdict(), "seconds": seconds, "inputs": inputs if is_verdict else None}


Work = Callable[[], JobOutcome]


@dataclass(frozen=True)
class Command:
    """A kind of job, such as `run`, and the keys that it takes."""

    name: str
    prepare: Callable[[Inputs], Work]  # reads all inputs; its work is skipped if they have a result
    keys: Keys
    required: Sequence[str] = ("file",)


def outcome_of(kernel: str, verdict: Verdict, **extra: Any) -> JobOutcome:
    report = {"kernel": kernel, "fault": None, **verdict_json(verdict), **extra}
    if not verdict or verdict.other is None:
        return JobOutcome("failed", str(verdict), report)
    return _outcome_of_run(verdict.other, report)


def _outcome_of_run(run: Run | LintReport, report: Mapping[str, Any]) -> JobOutcome:
    status: Status = "failed" if run.findings else "passed"
    ignored = [ignored_in_words(run.ignored)] if run.ignored else []
    return JobOutcome(status, "\n".join([*map(str, run.findings), *ignored]), report)


def _run(inputs: Inputs) -> Work:
    request = inputs.launch()
    kernel = chosen_kernel(inputs.module(), request.kernel)

    def digests() -> list[str | None]:
        return [array_digest(a) if isinstance(a, np.ndarray) else None for a in request.arguments]

    def symbols() -> dict[str, str]:
        return {name: array_digest(array) for name, array in request.symbols.items()}

    def work() -> JobOutcome:
        before, defined = digests(), symbols()
        run = kernel.launch_and_unload(request.arguments, request.options)
        after = digests()
        changed = [n for n, each in enumerate(after) if each != before[n]]
        report = {"kernel": kernel.name, "fault": None, **run_json(run)}
        report["changed_symbols"] = [n for n, each in symbols().items() if each != defined[n]]
        return _outcome_of_run(run, report | {"changed": changed, "sha256": after})

    return work


def _compare(inputs: Inputs) -> Work:
    request = inputs.launch()
    first, module = chosen_kernel(inputs.module(), request.kernel), inputs.module("other")
    namesake = first.name if first.name in module.kernels else request.kernel
    second = chosen_kernel(module, inputs.settings.get("other_kernel", namesake))
    options: dict[str, Any] = {**request.options, "lockstep": inputs.settings.get("lockstep")}
    if "map" in inputs.settings:
        options["map"] = path = inputs.path(inputs.settings["map"])
        inputs.depend_on(path.is_file() and path.read_bytes())
    return lambda: outcome_of(first.name, compare(first, second, *request.arguments, **options))


def _lint(inputs: Inputs) -> Work:
    module, name = inputs.module(), inputs.settings.get("kernel")
    subject = module if name is None else module[name]

    def work() -> JobOutcome:
        report = lint(subject, ignore=inputs.settings.get("ignore", ()), workers=1)
        return _outcome_of_run(report, lint_json(report))

    return work


_PAIR_KEYS: Keys = {"other": (str,), "other_kernel": (str,), "map": (str,), "lockstep": (bool,)}
COMMANDS = (
    Command("run", _run, {**SOURCE_KEYS, **LAUNCH_KEYS}),
    Command("compare", _compare, {**SOURCE_KEYS, **LAUNCH_KEYS, **_PAIR_KEYS}, ("file", "other")),
    Command("lint", _lint, {**SOURCE_KEYS, "with": (list,), "ignore": (list,)}),
)
