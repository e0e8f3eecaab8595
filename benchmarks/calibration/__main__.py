"""Simulate published measurements, and print the error of each.

    python -m benchmarks.calibration [PATTERN] [--fitted] [--plot docs/calibration.svg]

The plot needs matplotlib. The exit status is 1 if the mean error of a generation's held-out points
is above its bound, or that of one of the MI100's families above 20%.
"""

import argparse
import re
import statistics
import sys

from benchmarks.calibration.points import COUNTERS, GENERATIONS, POINTS

MOST_ERROR = {"MI100": 0.10, "MI200": 0.12, "MI300": 0.12}


def mean_error(results):
    return statistics.fmean(abs(point.error(value)) for point, value in results)


def cell(results):
    return f"{mean_error(results):.1%} of {len(results)}" if results else ""


def summarise(generation, results):
    """Print a generation's errors, and say whether those that were held out are in bounds."""
    timed = [(point, value) for point, value in results if point.family != COUNTERS]
    families = {point.family: [] for point, _ in timed}
    for point, value in timed:
        families[point.family].append((point, value))
    print(f"\n| {generation} | Fitted | Held out | All |\n|---|---|---|---|")
    for name, members in (families | {"all": timed}).items():
        parts = [[each for each in members if each[0].held_out == side] for side in (False, True)]
        print(f"| {name} | {' | '.join(map(cell, [*parts, members]))} |")
    if generation == "MI100" and any(mean_error(each) > 0.2 for each in families.values()):
        return False
    return not parts[1] or mean_error(parts[1]) <= MOST_ERROR[generation]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="such as mi300x/pchase")
    parser.add_argument("--fitted", action="store_true", help="leave out the held-out points")
    parser.add_argument("--plot", help="an SVG file to write")
    options = parser.parse_args()
    if options.plot:
        from benchmarks.calibration.plot import plot

    results = []
    print("| Point | Unit | Measured | Simulated | Error | |\n|---|---|---|---|---|---|")
    for name, point in POINTS.items():
        if re.search(options.pattern, name) and not (options.fitted and point.held_out):
            results.append((point, value := point.simulate()))
            figures = f"{point.measured:,.1f} | {value:,.1f} | {point.error(value):+.1%}"
            side = "held out" if point.held_out else "fitted"
            print(f"| {name} | {point.unit} | {figures} | {side} |", flush=True)
    are_close = [
        summarise(generation, own)
        for generation, machines in GENERATIONS.items()
        if (own := [each for each in results if each[0].machine in machines])
    ]
    if options.plot:
        plot(results, options.plot)
    sys.exit(not all(are_close))


if __name__ == "__main__":
    main()
