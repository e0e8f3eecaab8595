"""Checks some of the kernels and functions of one code object."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gcnsim.analysis.flow import FlowGraph
from gcnsim.codeobject import CodeObject, KernelInfo, Target
from gcnsim.codeobject.names import short_name
from gcnsim.codeobject.relocations import Relocation
from gcnsim.device.geometry import MOST_WORK_ITEMS
from gcnsim.device.ignoring import Ignore, is_ignored
from gcnsim.device.loader import Image, Images
from gcnsim.device.reports.messages import finding_at
from gcnsim.device.reports.places import Places
from gcnsim.device.resources import DEFAULT_STACK
from gcnsim.device.run import Finding
from gcnsim.errors import CodeObjectError
from gcnsim.garbage import without_collection
from gcnsim.isa.processors import processor_named
from gcnsim.isa.registers import LANES
from gcnsim.lint.control import Strays
from gcnsim.lint.feasibility.approaches import Approaches
from gcnsim.lint.feasibility.footprints import Footprints
from gcnsim.lint.loading import kernel_defects, object_defects
from gcnsim.lint.routes import Routes, whole_file
from gcnsim.lint.search import search
from gcnsim.lint.watches import watches_in
from gcnsim.rules.explanations import Explanation
from gcnsim.rules.grants import AGPRS, explain_grant, reserved_by_hardware, suspects
from gcnsim.rules.metadata import explain_metadata
from gcnsim.rules.registers import WaveRegisters, counts_in

Key = tuple[int, int, str, int | None, str]  # a finding's object, pc, kind, related pc and summary


class Batch(NamedTuple):
    """Work for one process: kernels by name, and functions by address, of the first object."""

    objects: Sequence[CodeObject]  # the others define what it imports
    numbers: Sequence[int]  # by which the objects are known in every batch
    kernels: Sequence[str]
    functions: Sequence[int]
    is_first: bool  # of its object, so that it checks what concerns the object as a whole
    device: Target | None
    ignores: Sequence[Ignore]


@dataclass
class Harvest:
    """What was found in a batch."""

    findings: dict[Key, Finding] = field(default_factory=dict)
    ignored: set[Key] = field(default_factory=set)
    unfollowed: dict[tuple[int, int, str], str] = field(
        default_factory=dict
    )  # by object, pc, reason
    instructions: int = 0


class _LenientImages(Images):
    """Loads an object even without its library. Calls into that are then not followed."""

    def _import(self, importer: Image, name: str) -> int | None:
        return super()._import(importer, name) or 0


def is_import(relocation: Relocation) -> bool:
    return bool(relocation.symbol) and relocation.symbol_address is None


def lint_batch(batch: Batch) -> Harvest:
    with without_collection():
        return _Linter(batch).run()


class _Linter:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._code, self._harvest = batch, batch.objects[0], Harvest()
        self._numbers = dict(zip(batch.objects, batch.numbers, strict=True))
        self._target = self._code.target.on(batch.device)
        self._processor = processor_named(self._target.processor)
        self._images = _LenientImages(batch.objects)
        self._base = self._images.load(self._code).base
        self._places = Places(self._images, ())
        self._pointers = {
            address: value
            for image in self._images.loaded
            for address, value in _offset_table(image)
        }
        self._entries: dict[int, str] = {}
        self._broken: dict[str, str] = {}
        for name in self._code.kernels:
            try:
                self._entries[self._base + self._code.kernels[name].entry] = name
            except CodeObjectError as error:
                self._broken[name] = str(error)

    def run(self) -> Harvest:
        batch, origin = self._batch, self._code.origin
        for defect in object_defects(self._code) if batch.is_first else ():
            self._report_of_object(f"{origin}: {defect}")
        for name in batch.kernels:
            if name in self._broken:
                self._report_of_object(self._broken[name])
            else:
                self._check_kernel(name)
        for address in batch.functions:
            self._check_code(self._base + address, whole_file(self._grant(0, 0, 0)), None)
        return self._harvest

    def _grant(self, *counts: int) -> WaveRegisters:
        return WaveRegisters(self._processor, self._target.sramecc is not False, *counts)

    def _check_kernel(self, name: str) -> None:
        kernel = self._code.kernels[name]
        entry, descriptor = self._base + kernel.entry, kernel.descriptor
        for defect in kernel_defects(kernel, self._processor):
            self._report(entry, Explanation("code-object", f"{short_name(name)}: {defect}"))
        for explanation in explain_metadata(kernel, DEFAULT_STACK):
            self._report(entry, explanation)
        self._check_code(entry, self._grant(*counts_in(descriptor)), kernel)

    def _check_code(self, entry: int, grant: WaveRegisters, info: KernelInfo | None) -> None:
        kernel = info.name if info else None
        graph = FlowGraph(self._images.fetch, self._code, self._base, self._pointers)
        routes = Routes(graph, entry, grant, kernel is not None)
        approaches = Approaches(routes)
        self._harvest.instructions += len(routes.instructions)
        for edge, pc, explanation in Strays(routes, self._places, self._entries):
            if explanation is None:
                self._note("function-end", pc)
            elif edge is None or approaches.can_take(*edge):
                self._report(pc, explanation, kernel)
            else:
                self._note("unproved", pc)
        alone = [*_illegal_operands(routes), *(self._grants(routes, info) if info else ())]
        proved = [(pc, explanation if approaches.before(pc) else None) for pc, explanation in alone]
        footprints = Footprints(routes, approaches, size) if (size := _workgroup(info)) else None
        watches = watches_in(routes, self._target.xnack, footprints)
        for pc, explanation in (*proved, *search(watches, approaches)):
            if explanation:
                self._report(pc, explanation, kernel)
            else:
                self._note("unproved", pc)
        for reason, pc in _gaps(routes):
            self._note(reason, pc)

    def _grants(self, routes: Routes, kernel: KernelInfo) -> Iterator[tuple[int, Explanation]]:
        grant = routes.grant
        users = reserved_by_hardware(self._target.xnack, kernel.descriptor.starts_with_flat_scratch)
        reserved = {*users, *(special for each in routes.kinds for special in each.specials)}
        sgprs = min(map(grant.number_of, reserved), default=grant.sgpr_count)
        beyond = {
            each
            for each in routes.kinds
            if each.sgprs > sgprs or each.vgprs > grant.vgpr_count or each.agprs > grant.agpr_count
        }
        code = sorted(routes.facts.items()) if beyond else []
        for pc, facts in code:
            for special in facts.specials:
                users.setdefault(special, routes.site(pc))
            if facts.agprs:
                users.setdefault(AGPRS, routes.site(pc))
        for pc, facts in code:
            instruction = routes.instructions[pc]
            for register in suspects(instruction, grant) if facts in beyond else ():
                is_write = register in instruction.destinations
                explanation = explain_grant(instruction, register, is_write, grant, users)
                if explanation and facts.displaced.isdisjoint(register.dwords()):
                    yield pc, explanation

    def _report(self, pc: int, explanation: Explanation, kernel: str | None = None) -> None:
        code, address = self._places.in_object(pc)
        is_elsewhere = kernel and not code.locate(address).startswith(f"{kernel}+")
        who = f"kernel {short_name(kernel)}" if kernel and is_elsewhere else ""
        finding = finding_at(pc, explanation, self._places, who=who)
        key = self._numbers[code], address, finding.kind, finding.related_pc, explanation.summary
        self._harvest.findings.setdefault(key, finding)
        if is_ignored(self._batch.ignores, finding.kind, pc, self._images):
            self._harvest.ignored.add(key)

    def _report_of_object(self, message: str) -> None:
        kind, key = "code-object", (self._numbers[self._code], 0, "code-object", None, message)
        self._harvest.findings[key] = Finding(
            kind=kind, pc=0, related_pc=None, count=1, message=message
        )
        if Ignore(kind, "") in self._batch.ignores:
            self._harvest.ignored.add(key)

    def _note(self, reason: str, pc: int) -> None:
        code, address = self._places.in_object(pc)
        self._harvest.unfollowed[self._numbers[code], address, reason] = self._places.name(pc)


def _offset_table(image: Image) -> Iterator[tuple[int, int]]:
    """Yield the address and value of each pointer to an import, or in the global offset table."""
    elf = image.code.elf
    tables = [range(s.address, s.address + s.size) for s in elf.sections if elf.name(s) == ".got"]
    tables += [range(s.address, s.end) for s in image.code.segments if not s.writable]
    for each in image.code.relocations:
        is_fixed = is_import(each) or any(each.address in table for table in tables)
        if each.kind.endswith(("ABS64", "RELATIVE64")) and is_fixed:
            value = int.from_bytes(image.initial[each.address :][:8], "little")
            if value != each.addend:  # or its symbol is undefined
                yield image.base + each.address, value


def _workgroup(kernel: KernelInfo | None) -> tuple[int, ...]:
    """Return the size of a workgroup of several waves that the kernel surely allows, if any."""
    if kernel is None:
        return ()
    if size := kernel.required_workgroup_size:
        is_valid = LANES < math.prod(size) <= MOST_WORK_ITEMS and min(size) > 0
        return size if is_valid else ()
    allows_two = (kernel.max_workgroup_size or MOST_WORK_ITEMS) >= 2 * LANES
    return (2 * LANES,) if allows_two and kernel.descriptor.workitem_id_dimensions == 1 else ()


def _illegal_operands(routes: Routes) -> Iterator[tuple[int, Explanation]]:
    if any(each.is_illegal for each in routes.kinds):
        for pc, each in routes.instructions.items():
            if routes.facts[pc].is_illegal:
                summary = f"{each.mnemonic}{each.form.suffix}: {each.violation}"
                yield pc, Explanation("illegal-instruction", summary)


def _gaps(routes: Routes) -> Iterator[tuple[str, int]]:
    yield from (("indirect-jump", pc) for pc, _ in routes.dead_ends())
    yield from (("indirect-call", pc) for pc, callee in routes.calls.items() if callee is None)
    if odd := {each for each in routes.kinds if each.is_uncertain or each.loads_into_lds}:
        for pc, facts in routes.facts.items():
            if facts in odd:
                yield "indexing" if facts.is_uncertain else "lds-load", pc
