"""Write an instrumentation tool, verify it, and measure its overhead in simulated cycles."""

from pathlib import Path

import numpy as np

import gcnsim
import instrument


class Traffic(instrument.Tool):
    """Counts the loads and the stores that lanes make in global memory."""

    name = "traffic"

    def instrument(self, kernel):
        counters = {kind: kernel.variable(f"{kind}s") for kind in ("load", "store")}
        for step in kernel.steps:
            if step.access and step.access.space == "global" and step.access.kind in counters:
                kernel.insert(step.before, instrument.Count(counters[step.access.kind], by="lanes"))


if __name__ == "__main__":
    module = gcnsim.load(Path(__file__).with_name("divergent.s"))
    original, patched = module["divergent"], instrument.apply(module, Traffic())["divergent"]
    n = 10_000
    arguments, shape = (*np.ones((3, n), np.float32), n), {"grid": 40, "block": 256}

    verdict = gcnsim.compare(original, patched, *arguments, **shape)
    print(verdict, instrument.report(patched, verdict.other), sep="\n")
    print(gcnsim.profile_pair(original, patched, *arguments, **shape))
