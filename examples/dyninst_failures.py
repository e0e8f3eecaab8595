"""Find two bugs that Dyninst's AMDGPU port had, from the two binaries alone.

On a GPU the first was a hang and the second a bare fault. Neither rewritten kernel carries a map.
"""

from pathlib import Path

import numpy as np

import gcnsim


def triangle(*options):
    return gcnsim.load(Path(__file__).with_name("triangle.S"), options=options)["triangle"]


def verdict_on(rewritten):
    return gcnsim.compare(triangle(), rewritten, np.zeros(64, np.uint32), grid=1, block=64)


REWRITES = {
    # A grant of 48 ends with FLAT_SCRATCH, XNACK_MASK and VCC, so four SGPRs fit from s38 on.
    "sound": triangle("-DBLOCK=38"),
    # A displacement counts from the next instruction. Without that, the decrement is skipped.
    "the back edge is a dword late": triangle("-DBLOCK=38", "-DLATE=4"),
    # The last four SGPRs of the grant look free, but s46 is the low half of VCC.
    "the block is among the special SGPRs": triangle("-DBLOCK=44"),
}

if __name__ == "__main__":
    for title, rewritten in REWRITES.items():
        print(f"{title}: {verdict_on(rewritten)}\n")
