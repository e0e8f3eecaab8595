"""Measured against simulated, as an SVG file."""

import re

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.calibration.points import COUNTERS

# A panel's axes, and a pattern that splits the names of its points into a series and an x.
CURVES = {
    "Pointer chase": ("footprint, KiB", "ns a hop", r"(\w+)/pchase_([\d.]+)KiB"),
    "Rereading": ("footprint, KiB", "GB/s", r"(\w+/(?:cache_f4|l2cache))_(\d+)KiB"),
    "Streams": ("work-items in a workgroup", "GB/s", r"(\w+/stream_(?:read|scale))_b(\d+)(?:x\d)?"),
}


def dot(axes, x, y, point, colour):
    axes.plot(x, y, "o", markersize=4, color=colour, fillstyle="none" if point.held_out else "full")


def curves(axes, results, x_label, y_label, pattern):
    series = {}
    for point, value in results:
        if match := re.fullmatch(pattern, f"{point.machine}/{point.name}"):
            series.setdefault(match[1], []).append((float(match[2]), point, value))
    for name, members in series.items():
        xs, points, _ = zip(*sorted(members), strict=True)
        [line] = axes.plot(xs, [point.measured for point in points], linewidth=1, label=name)
        for x, point, value in members:
            dot(axes, x, value, point, line.get_color())
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    axes.legend(frameon=False, fontsize=7)


def errors(axes, results):
    axes.axvspan(-10, 10, color="0.92")
    for point, value in results:
        if point.family != COUNTERS:
            dot(axes, 100 * point.error(value), point.machine, point, "black")
    axes.set(title="Every point", xlabel="error, %")
    axes.invert_yaxis()


def plot(results, path):
    with mpl.rc_context({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "gcnsim"}):
        figure = Figure(figsize=(10, 7), layout="constrained")
        figure.suptitle("Lines are measured, and dots are gcnsim. Hollow dots were held out.")
        *panels, last = figure.subplots(2, 2).flat
        for axes, (title, curve) in zip(panels, CURVES.items(), strict=True):
            axes.set_title(title)
            curves(axes, results, *curve)
        errors(last, results)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
