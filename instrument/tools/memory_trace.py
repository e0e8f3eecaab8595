"""The memory-trace tool, which calls a probe that records the addresses before each access."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim import isa
from gcnsim.isa.processors import processor_named
from gcnsim.isa.processors.description import ComputeUnit
from instrument.interface import Address, Call, KernelCode, Probes, Report, Results, Tool
from instrument.tools import memory_costs
from instrument.tools.common import WORKITEM, checked_capacity

_PROBES = Probes(Path(__file__).with_suffix(".cl"))
_ONCE_A_WAVE = ("ds_append", "ds_consume")
_RECORD = np.dtype(
    [
        *((name, "<u4") for name in ("kernel_pc", "site")),
        ("workgroup", "<u4", (3,)),
        ("wave", "<u4"),
        *((name, "<u8") for name in ("lanes", "lds_lanes", "private_lanes")),
        ("addresses", "<u8", (64,)),
    ]
)


@dataclass
class AccessSite:
    """A memory instruction, or one of the two accesses of an instruction such as ds_read2_b32."""

    pc: int
    location: str
    source: str | None
    instruction: str
    space: str
    kind: str
    size: int
    executed: int
    recorded: int = 0  # the fields below are sums over the recorded accesses
    lines: int = 0
    fewest_lines: int = 0
    bank_conflicts: int = 0


@dataclass(frozen=True)
class MemoryReport(Report):
    """The report of memory-trace."""

    sites: Sequence[AccessSite]
    dropped: int  # accesses for which the buffer had no room
    records: np.ndarray  # `site` (a position in `sites`), `workgroup`, `wave`, `lanes`, `addresses`

    def summary(self) -> str:
        return f"{len(self.records):,} accesses recorded, {self.dropped:,} dropped"

    def table(self) -> Iterator[Sequence[object]]:
        yield "at", "source", "opcode", "executed", "lines each", "coalescing %", "conflicts each"
        for site in (each for each in self.sites if each.executed):
            where = self.short(site.location), site.source, site.instruction.split()[0]
            lines = site.lines / site.recorded if site.lines else None
            coalescing = 100 * site.fewest_lines / site.lines if site.lines else None
            conflicts = site.bank_conflicts / site.recorded if site.recorded and not lines else None
            yield *where, site.executed, lines, coalescing, conflicts

    def to_json(self) -> dict[str, Any]:
        records = [
            {"site": site, "workgroup": group.tolist(), "wave": wave, "lanes": hex(lanes)}
            | {"addresses": [*map(hex, _of_lanes(addresses, lanes).values())]}
            for _, site, group, wave, lanes, _, _, addresses in self.records.tolist()
        ]
        return asdict(replace(self, records=self.records[:0])) | {"records": records}


class MemoryTrace(Tool):
    """Record the addresses of each access, with its coalescing and its LDS bank conflicts."""

    name = "memory-trace"

    def __init__(self, capacity: int = 16384) -> None:
        self._capacity = checked_capacity(capacity)

    def instrument(self, kernel: KernelCode) -> object:
        accesses = [(step, step.access) for step in kernel.steps]
        sites = [(step, a, second) for step, a in accesses if a for second in range(a.addresses)]
        records = kernel.variable("memory_records", self._capacity, _RECORD, shared=True)
        used = kernel.variable("memory_records_used", shared=True)
        made, kernel_pc = kernel.variable("access_counts", len(sites)), kernel.functions[0].pc
        for number, (step, access, second) in enumerate(sites):
            lanes = 1 if access.space == "scalar" else isa.EXEC
            what = lanes, Address(step, bool(second)), *WORKITEM
            where = records, self._capacity, used, made[number], kernel_pc, number
            kernel.insert(step.before, Call(_PROBES["record"], *where, *what, lanes="all"))
        return kernel_pc, [
            (s.pc, kernel.locate(s), kernel.source_line(s), str(s.instruction), *access[:3])
            for s, access, _ in sites
        ]

    def report(self, results: Results) -> MemoryReport:
        (kernel_pc, facts), variables = results.facts, results.variables
        counts = variables["access_counts"].tolist()
        sites = [
            AccessSite(*[*each, executed]) for each, executed in zip(facts, counts, strict=True)
        ]
        records = variables["memory_records"][: variables["memory_records_used"][0]]
        records = records[records["kernel_pc"] == kernel_pc]
        unit = processor_named(results.target).compute_unit
        for _, number, _, _, lanes, lds, private, addresses in records.tolist():
            _add_costs(sites[number], addresses, lanes, lds, private, unit)
        return MemoryReport.of(results, sites, sum(counts) - len(records), records)


def _of_lanes(addresses: np.ndarray, mask: int) -> dict[int, int]:
    return {lane: at for lane, at in enumerate(addresses.tolist()) if mask >> lane & 1}


def _add_costs(
    site: AccessSite, addresses: np.ndarray, lanes: int, lds: int, private: int, unit: ComputeUnit
) -> None:
    """Add one record's costs to its site. A flat access may reach memory, scratch and LDS."""
    lds = lanes if site.space == "lds" else lds
    scratch = memory_costs.in_scratch(_of_lanes(addresses, private))
    memory = _of_lanes(addresses, lanes & ~lds & ~private)
    for part, is_scratch in (memory, site.space == "scratch"), (scratch, True):
        touched, fewest = memory_costs.lines(part, site.size, is_scratch, unit.cache_line)
        site.lines += touched
        site.fewest_lines += fewest
    take_turns = site.kind == "atomic" and site.instruction.split()[0] not in _ONCE_A_WAVE
    in_lds = _of_lanes(addresses, lds)
    site.bank_conflicts += memory_costs.bank_conflicts(
        in_lds, site.size, take_turns, unit.lds_banks
    )
    site.recorded += 1
