"""Lint and instrument every kernel of some libraries, and check the control flow of each result.

\b
    python -m benchmarks.libraries librocrand.so.1 librocsparse.so.0
    python -m benchmarks.libraries --target gfx942 --no-graphs FOLDER/*.co

Each refusal, finding and difference is printed.
"""

import functools
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

import gcnsim
import instrument
from tests.instrument.same_graph import differences


@functools.lru_cache(1)
def objects_of(library, target):
    return gcnsim.load(library, target=target).objects


def linted(module):
    report = gcnsim.lint(module)
    for finding in report[:2]:
        click.echo(f"{module.objects[0].origin}: {finding.message}")
    return Counter(f"{finding.kind} findings" for finding in report)


def instrumented(module, tool, graphs):
    (original,), started = module.objects, time.process_time()
    try:
        patched = instrument.apply(module, tool)
    except gcnsim.CodeObjectError as error:
        click.echo(error)
        return Counter({"in objects that were refused": len(original.kernels)})
    figures = Counter({"CPU seconds of instrumenting": time.process_time() - started})
    for name, kernel in patched.kernels.items():
        before, after = instrument.footprints(kernel)
        figures.update(
            {
                "with a larger grant": (after.sgprs, after.vgprs) != (before.sgprs, before.vgprs),
                "with more scratch": after.scratch > before.scratch,
                "lose occupancy": after.occupancy < before.occupancy,
                "bytes of code before": original.kernels[name].size,
                "bytes of code after": kernel.info.size,
            }
        )
    wrong = [*differences(original, patched.objects[0])] if graphs else []
    for each in wrong[:3]:
        click.echo(each)
    figures["differences in control flow"] = len(wrong)
    return figures


def measure(library, number, target, tool, lint, graphs):
    data = objects_of(library, target)[number].data
    original = gcnsim.codeobject.CodeObject(data, f"{Path(library).name} #{number}")
    figures, module = Counter(kernels=len(original.kernels)), gcnsim.Module([original])
    if original.kernels:
        figures.update(linted(module) if lint else {})
        figures.update(instrumented(module, tool, graphs))
    return figures


@click.command(help=__doc__)
@click.argument("libraries", nargs=-1, type=click.Path(exists=True))
@click.option("--target", help="The processor whose code to take.")
@click.option("--tool", default="block-count", show_default=True)
@click.option("--lint/--no-lint", default=True)
@click.option(
    "--graphs/--no-graphs", default=True, help="Check control flow, in kernels without calls."
)
@click.option("--processes", default=2, show_default=True)
def main(libraries, processes, **options):
    started, total = time.monotonic(), Counter()
    with ProcessPoolExecutor(processes) as pool:
        counts = {path: len(objects_of(path, options["target"])) for path in libraries}
        jobs = [(path, n) for path, count in counts.items() for n in range(count)]
        for figures in pool.map(functools.partial(measure, **options), *zip(*jobs, strict=True)):
            total.update(figures)
    for name, figure in total.items():
        click.echo(f"{figure:>14,.0f}  {name}")
    click.echo(f"{time.monotonic() - started:>14,.0f}  seconds in all, with loading and checking")
    raise SystemExit(bool(total["differences in control flow"]))


if __name__ == "__main__":
    main()
