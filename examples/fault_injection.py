"""Flip one bit in each of 1,000 launches of a kernel, and sort the outcomes.

Each flip is drawn evenly from all the results that the kernel computes.
"""

from collections import Counter
from pathlib import Path

import click
import numpy as np

import gcnsim
import instrument

SOURCE = Path(__file__).with_name("divergent.s")
N = 256


def outcome_of(result):
    if result["status"] == "passed":
        return "masked"
    if result["status"] != "failed":
        raise click.ClickException(result["message"])
    kind = result["report"]["divergence"]["kind"]
    return {"memory": "wrong output", "hang": "hang"}.get(kind, "fault")


@click.command(help=__doc__)
@click.option("--count", default=1000, show_default=True, help="Injections to make.")
@click.option("-o", "--output", default="injections.jsonl", show_default=True)
def main(count, output):
    random = np.random.default_rng(0)
    arguments = *random.random((2, N), np.float32), np.zeros(N, np.float32), N
    shape = {"grid": N // 64, "block": 64}

    # With no site chosen, the tool counts each instruction's results.
    counting = instrument.apply(gcnsim.load(SOURCE), "fault-inject")["divergent"]
    run = counting.launch(*map(np.copy, arguments[:3]), N, **shape)
    sites = instrument.report(counting, run).sites
    bits = np.array([site.results * site.bits for site in sites])
    starts = np.cumsum(bits) - bits

    jobs = []
    for drawn in random.choice(bits.sum(), count, replace=False):
        number = np.searchsorted(starts, drawn, "right") - 1
        instance, bit = divmod(drawn - starts[number], sites[number].bits)
        flip = [f"pc={sites[number].pc}", f"instance={instance}", f"bit={bit}"]
        job = {"command": "verify", "file": str(SOURCE), "tool": "fault-inject", "set": flip}
        # As on a GPU, only the results count, and a launch that takes too long has hung.
        judging = {"lockstep": False, "check": False, "max_instructions": 100 * run.instructions}
        jobs.append(job | judging | shape | {"args": arguments})

    outcomes = Counter(map(outcome_of, instrument.run_campaign(jobs, output)))
    for name in "masked", "wrong output", "fault", "hang":
        click.echo(f"{outcomes[name]:>6,}  {name}")


if __name__ == "__main__":
    main()
