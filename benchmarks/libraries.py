"""Instruments every kernel of some libraries, and checks the control flow of each result.

python -m benchmarks.libraries librocrand.so.1 librocsparse.so.0
"""

import functools
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click

import gcnsim
import instrument
from tests.instrument.same_graph import differences


@functools.lru_cache(1)
def objects_of(library):
    return gcnsim.load(library).objects


def measure(library, number, tool):
    original = gcnsim.codeobject.CodeObject(objects_of(library)[number].data, str(number))
    if not original.kernels:
        return Counter()
    started = time.process_time()
    patched = instrument.apply(gcnsim.Module([original]), tool)
    figures = Counter({"CPU seconds": time.process_time() - started})
    for name, kernel in patched.kernels.items():
        before, after = instrument.footprints(kernel)
        figures.update(
            {
                "kernels": 1,
                "with a larger grant": (after.sgprs, after.vgprs) != (before.sgprs, before.vgprs),
                "with more scratch": after.scratch > before.scratch,
                "lose occupancy": after.occupancy < before.occupancy,
                "bytes of code before": original.kernels[name].size,
                "bytes of code after": kernel.info.size,
            }
        )
    wrong = [*differences(original, patched.objects[0])]
    for each in wrong[:3]:
        click.echo(each)
    figures["differences in control flow"] = len(wrong)
    return figures


@click.command(help=__doc__)
@click.argument("libraries", nargs=-1, type=click.Path(exists=True))
@click.option("--tool", default="block-count", show_default=True)
@click.option("--processes", default=2, show_default=True)
def main(libraries, tool, processes):
    started, total = time.monotonic(), Counter({"differences in control flow": 0})
    with ProcessPoolExecutor(processes) as pool:
        jobs = [(path, n, tool) for path in libraries for n in range(len(objects_of(path)))]
        for figures in pool.map(measure, *zip(*jobs, strict=True)):
            total.update(figures)
    for name, figure in total.items():
        click.echo(f"{figure:>14,.0f}  {name}")
    click.echo(f"{time.monotonic() - started:>14,.0f}  seconds in all, with loading and checking")
    raise SystemExit(bool(total["differences in control flow"]))


if __name__ == "__main__":
    main()
