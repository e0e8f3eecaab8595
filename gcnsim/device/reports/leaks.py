"""List the blocks from malloc that are still live when a launch ends."""

import numpy as np

from gcnsim.check.allocator.blocks import BlockTable
from gcnsim.device.checking import Checking
from gcnsim.device.ignoring import is_ignored
from gcnsim.device.reports.findings import Findings
from gcnsim.device.reports.places import Places
from gcnsim.device.run import Finding


def leaks_in(table: BlockTable, places: Places, checking: Checking) -> Findings:
    """Make a finding of each call of malloc that has live blocks, from this launch or another."""
    live, reported, ignored = table.live(), list[Finding](), list[Finding]()
    for pc in filter(places.images.fetch, np.unique(live["allocated"]).tolist()):
        sizes = live["size"][live["allocated"] == pc]
        blocks = "1 block" if sizes.size == 1 else f"{sizes.size:,} blocks"
        summary = f"{sizes.sum(dtype=np.int64):,} bytes from malloc, in {blocks}, were not freed"
        (ignored if is_ignored(checking.ignores, "leak", pc, places.images) else reported).append(
            Finding(
                kind="leak",
                pc=places.relative(pc),
                related_pc=None,
                count=sizes.size,
                message=f"{summary}\n{places.line('at', pc)}",
            )
        )
    return Findings(tuple(reported), tuple(ignored))
