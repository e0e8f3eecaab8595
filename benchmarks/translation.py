"""Time a checked launch of one wave of a fresh kernel, each of whose instructions runs once.

python benchmarks/translation.py --beside ../another-checkout
"""

import contextlib
import itertools
import random
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from rounds import ROUNDS, in_rounds, print_table, seconds_of
from sides import Side, beside_option, serve

import gcnsim

STATEMENTS = 1280  # which compile to about 5,000 instructions
WARM_UPS = 2  # kernels that meet the handlers first


def source(seed):
    rng = random.Random(seed)

    def statement(n):
        a, b, c = (f"v[{rng.randrange(16)}]" for _ in range(3))
        return rng.choice(
            [
                f"{a} = {b} * {rng.random():.4f}f + {c};",
                f"{a} = {b} > {c} ? {a} : {b} * {rng.random():.3f}f;",
                f"u = (u ^ as_uint({b})) * {rng.randrange(9999)} + (u >> {rng.randrange(1, 17)});",
                f"{a} += x[(u & 255) + {rng.randrange(700)}];",
                f"out[i + {64 * (n + 1)}] = {a} - {b};",
            ]
        )

    return f"""kernel void k(global float *out, global const float *x) {{
        uint i = get_global_id(0), u = i;
        float v[16] = {{{", ".join(f"x[i + {64 * n}]" for n in range(16))}}};
        {" ".join(map(statement, range(STATEMENTS)))}
        out[i] = as_float(u) + {" + ".join(f"v[{n}]" for n in range(16))};
    }}"""


def launch_once(path):
    kernel, runs = gcnsim.load(path)["k"], []
    arguments = np.zeros(64 * (STATEMENTS + 1), np.float32), np.ones(1024, np.float32)
    seconds = seconds_of(
        lambda: runs.append(kernel.launch(*arguments, grid=1, block=64, check=True))
    )
    assert not runs[0].findings
    return seconds / runs[0].instructions


@click.command(help=__doc__)
@beside_option
def main(beside):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        paths = [Path(folder, f"{seed}.hsaco") for seed in range(WARM_UPS + ROUNDS)]
        for seed, path in enumerate(paths):
            path.with_suffix(".cl").write_text(source(seed))
            gcnsim.load(path.with_suffix(".cl")).save(path)

        def measurement(checkout):
            side = stack.enter_context(Side("translation.py", "serve", checkout=checkout))
            answers = map(side.ask, paths)
            list(itertools.islice(answers, WARM_UPS))
            return answers.__next__

        ours, *others = in_rounds(*map(measurement, [None, beside] if beside else [None]))
    titles = ["µs an instruction", "The other checkout / this one"][: 1 + len(others)]
    print_table(titles, [[f"{ours / 1e-6:.0f}", *(f"{each / ours:.2f}" for each in others)]])


if __name__ == "__main__":
    serve(launch_once) if sys.argv[1:] == ["serve"] else main()
