"""Convert runs, faults and verdicts to JSON."""

from collections.abc import Mapping
from typing import Any

from gcnsim.compare.verdict import Coverage, Verdict
from gcnsim.device.run import Run
from gcnsim.errors import KernelFault
from gcnsim.lint import LintReport
from gcnsim.timing import Timing


def fault_json(fault: KernelFault) -> dict[str, Any]:
    return {
        "fault": {"kind": fault.kind, "pc": fault.pc, "message": fault.args[1]},
        "stdout": fault.stdout,
        "findings": [vars(finding) for finding in fault.findings],
        "ignored": [vars(finding) for finding in fault.ignored],
    }


def run_json(run: Run) -> dict[str, Any]:
    return {
        "instructions": run.instructions,
        "stdout": run.stdout,
        "checked": list(run.checked),
        "findings": [vars(finding) for finding in run.findings],
        "ignored": [vars(finding) for finding in run.ignored],
        "cycles": run.cycles,
        "timing": run.timing and timing_json(run.timing),
    }


def lint_json(report: LintReport) -> dict[str, Any]:
    return {
        "kernels": report.kernels,
        "instructions": report.instructions,
        "findings": [vars(finding) for finding in report],
        "ignored": [vars(finding) for finding in report.ignored],
        "unfollowed": {reason: list(places) for reason, places in report.unfollowed.items()},
    }


def timing_json(timing: Timing) -> dict[str, Any]:
    machine = timing.machine
    return vars(timing) | {
        "machine": {
            "name": machine.name,
            "processor": machine.processor,
            "parameters": dict(machine.parameters),
            "peak_flops": machine.peak_flops,
            "peak_bandwidth": machine.peak_bandwidth,
        },
        "occupancy": vars(timing.occupancy),
        "instructions": [{"pc": pc, **vars(cost)} for pc, cost in timing.instructions.items()],
        "waves": [wave._asdict() for wave in timing.waves],
        "activity": timing.activity._asdict(),
    }


def verdict_json(verdict: Verdict) -> Mapping[str, Any]:
    found = verdict.divergence
    # Values are text because JSON has no NaN, and many of its readers no 64-bit integers.
    divergence = found and vars(found) | {"values": found.values and list(map(str, found.values))}
    return {
        "equivalent": verdict.equivalent,
        "inconclusive": verdict.inconclusive,
        "lockstep": verdict.lockstep,
        "method": verdict.method,
        "remarks": list(verdict.remarks),
        "coverage": verdict.coverage and _coverage_json(verdict.coverage),
        "divergence": divergence,
        "original": run_json(verdict.original),
        "other": verdict.other and run_json(verdict.other),
    }


def _coverage_json(coverage: Coverage) -> dict[str, Any]:
    parts = {name: getattr(coverage, name) for name in ("original", "other", "inserted")}
    return {
        name: part and {what: share._asdict() for what, share in vars(part).items()}
        for name, part in parts.items()
    } | {"never_ran": [vars(each) for each in coverage.never_ran]}
