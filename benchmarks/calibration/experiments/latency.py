"""The time of one load, by one lane."""

import numpy as np

import gcnsim
from benchmarks.calibration.experiments.common import experiment, module, nanoseconds


@experiment
def chase(machine, kibibytes):
    """Nodes of 128 bytes in random order. Each lap goes through the next word of every node."""
    nodes = round(kibibytes * 8)
    # The most still overflow the largest cache, if the nodes do.
    hops = min(max(32 * nodes, 100_000), 2_400_000 if machine.parameters["l3.size"] else 2_000_000)
    order = np.insert(1 + np.random.default_rng(0).permutation(nodes - 1), 0, 0)
    steps = np.arange(hops + 1)
    words = 16 * order[steps % nodes] + steps // nodes % 16
    chain, end = np.zeros(16 * nodes, np.int64), np.zeros(1, np.int64)
    addresses = gcnsim.address_of(chain) + 8 * words
    chain[words[:-1]] = addresses[1:]
    for _ in ("to warm up", "to count"):
        run = module(machine, "latency.hip")["chase"].launch(
            chain, end, hops, grid=1, block=1, timing=machine, check=False
        )
    assert end[0] == addresses[-1]
    return nanoseconds(machine, run.cycles) / hops


@experiment
def timed_hop(machine, level):
    """The median difference of s_memtime around one load."""
    if level == "hbm":
        hops, chain = 2048, np.zeros(1 << 28, np.uint32)
        path = 256 * np.insert(1 + np.random.default_rng(0).choice(2**20 - 1, hops, False), 0, 0)
    else:
        hops, chain = 1024, np.zeros(256, np.uint32)
        path = np.arange(hops + 1) % 256
    chain[path[:-1]] = path[1:]
    times = np.zeros(hops + 1, np.uint32)
    module(machine, "latency.hip")[level].launch(
        chain, times, hops, grid=1, block=1, timing=machine, check=False
    )
    assert times[hops] == path[-1]
    return float(np.median(times[:hops]))
