"""Turn the faults and findings that only the second kernel has into divergences."""

from collections.abc import Sequence

from gcnsim.compare.address_map import AddressMap
from gcnsim.compare.verdict import Divergence, extended
from gcnsim.device.run import Finding, Run
from gcnsim.errors import KernelFault


def new_finding(
    original: Run, findings: Sequence[Finding], address_map: AddressMap | None = None
) -> Divergence | None:
    """Return the first finding that the original lacks. Without a map, only kinds count."""

    def is_at(old: int | None, new: int | None) -> bool:
        """Say whether two pcs correspond. A callee in another object has not moved."""
        if address_map is None or old == new:
            return True
        return old is not None and new is not None and old == address_map.original_pc(new)

    def is_same(old: Finding, new: Finding) -> bool:
        pcs = new.pc, new.related_pc
        orders = [pcs, pcs[::-1]] if new.kind.endswith("race") else [pcs]  # either may come second
        is_there = any(all(map(is_at, (old.pc, old.related_pc), each)) for each in orders)
        return old.kind == new.kind and is_there

    for finding in findings:
        if not any(is_same(each, finding) for each in (*original.findings, *original.ignored)):
            return Divergence(
                kind=finding.kind,
                message=f"only in the second kernel, {finding.message}",
                pc=finding.pc,
                original_pc=address_map.original_pc(finding.pc) if address_map else None,
            )
    return None


def of_fault(fault: KernelFault) -> Divergence:
    message = f"only the second kernel fails: {fault.args[1]}"
    return Divergence(kind=fault.kind, message=message, pc=fault.pc)


def with_finding(divergence: Divergence, finding: Divergence | None) -> Divergence:
    """Append a finding, which is often the cause of whatever else went wrong."""
    return extended(divergence, str(finding)) if finding else divergence
