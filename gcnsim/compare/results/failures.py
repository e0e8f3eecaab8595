"""Turn the faults and findings that only the second kernel has into divergences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gcnsim.compare.maps.address_map import AddressMap
from gcnsim.compare.verdict import Divergence, extended
from gcnsim.device.run import Finding, Run
from gcnsim.errors import KernelFault

_INSERTED = -1  # in place of an original pc


class Mentioned(NamedTuple):
    """An instruction as a finding names it, which holds in whichever object it lies."""

    pc: int
    place: str  # such as "vadd+0x2c"
    line: str  # such as "vadd.cl:14", or empty
    text: str


def mentioned(finding: Finding) -> list[Mentioned]:
    """Return a finding's instruction, and its related one if it has one."""
    found = []
    for pc in (finding.pc, finding.related_pc):
        if pc is not None:
            before, _, after = finding.message.partition(f" (pc {pc:#x})  ")
            line, _, text = after.partition("\n")[0].rpartition("  ")
            found.append(Mentioned(pc, before.rpartition(" ")[2], line, text))
    return found


def identity(finding: Finding, marks: Iterable[object]) -> tuple[object, ...]:
    """Identify a finding by a mark for each instruction. A race's two may come in either order."""
    return finding.kind, frozenset(marks) if finding.kind.endswith("race") else tuple(marks)


def new_finding(
    original: Run, findings: Sequence[Finding], address_map: AddressMap
) -> Divergence | None:
    """Return the first finding that the original does not have at the same instructions."""
    known = Counter[object]()
    unmoved = set[Mentioned]()  # a callee in another object is outside the map
    for old in (*original.findings, *original.ignored):
        unmoved.update(instructions := mentioned(old))
        known[identity(old, (each.pc for each in instructions))] += 1

    def mapped(pc: int) -> int:
        return _INSERTED if (found := address_map.original_pc(pc)) is None else found

    # Copies of one instruction may each have its findings, but none may have more than it had.
    seen = Counter[object]()
    for finding in findings:
        instructions = mentioned(finding)
        seen[own := identity(finding, (each.pc for each in instructions))] += 1
        through_map = identity(finding, (mapped(each.pc) for each in instructions))
        as_named = identity(finding, (e.pc if e in unmoved else mapped(e.pc) for e in instructions))
        if seen[own] > max(known[through_map], known[as_named]):
            return of_finding(finding, address_map.original_pc(finding.pc))
    return None


def of_finding(finding: Finding, original_pc: int | None = None) -> Divergence:
    message = f"only in the second kernel, {finding.message}"
    return Divergence(kind=finding.kind, message=message, pc=finding.pc, original_pc=original_pc)


def of_fault(fault: KernelFault) -> Divergence:
    message = f"only the second kernel fails: {fault.args[1]}"
    return Divergence(kind=fault.kind, message=message, pc=fault.pc)


def with_finding(divergence: Divergence, finding: Divergence | None) -> Divergence:
    """Append a finding, which is often the cause of whatever else went wrong."""
    return extended(divergence, str(finding)) if finding else divergence
