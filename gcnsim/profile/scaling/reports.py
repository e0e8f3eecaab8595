"""Show a `Scaling` as a table, as JSON and as a plot."""

from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from gcnsim.formats.reports import run_json
from gcnsim.profile.page import TEMPLATES
from gcnsim.profile.scaling.growth import Growth, Scaling

_IN_WORDS = {"linear": "linearly", "sublinear": "slower than N", "superlinear": "faster than N"}


def scaling_table(scaling: Scaling) -> str:
    rows = scaling.rows
    columns: dict[str, list[Any]] = {
        "N": [row.n for row in rows],
        "waves": [row.waves for row in rows],
        "calls": [row.calls for row in rows],
        "cycles": [row.cycles for row in rows],
        "cycles a call": [round(row.cycles / row.calls) if row.calls else None for row in rows],
        "original's cycles": [row.original_cycles for row in rows],
        "runs": [
            f"differ in {', '.join(r.differences)}" if r.differences else "agree" for r in rows
        ],
    }
    if len(rows[0].cycles_of_runs) == 1:
        del columns["runs"]
    shown = {
        heading: cells for heading, cells in columns.items() if any(cells) or heading == "calls"
    }
    return tabulate(shown, "keys", "plain", intfmt=",")


def conclusions(scaling: Scaling) -> Iterator[str]:
    for name in "calls", "cycles":
        yield f"{name} {_growing(scaling.growth[name], len(scaling.rows))}"
    if not scaling.scales:
        yield "the cost does not scale: it outgrows N, the calls and the original"
    if (runs := len(scaling.rows[0].cycles_of_runs)) > 1:
        yield f"the {runs} runs " + ("agree at each size" if scaling.runs_agree else "do not agree")


def _growing(growth: Growth | None, sizes: int) -> str:
    if growth:
        return f"grow {_IN_WORDS[growth.kind]}, as N^{growth.exponent:.2f}"
    return "have no trend: " + ("there are none" if sizes > 1 else "that takes two sizes")


def scaling_json(scaling: Scaling) -> dict[str, Any]:
    rows = []
    for row in scaling.rows:
        fields = dict(vars(row))
        first = run_json(fields.pop("first"))
        rows.append(fields | {key: first[key] for key in ("instructions", "findings", "ignored")})
    return {
        "kernel": scaling.kernel,
        "fault": None,
        "sizes": rows,
        "growth": {
            name: each and {"exponent": each.exponent, "kind": each.kind}
            for name, each in scaling.growth.items()
        },
        "scales": scaling.scales,
        "runs_agree": scaling.runs_agree,
    }


def scaling_plot(scaling: Scaling) -> str:
    """Return an SVG with a panel for the calls and one for the cycles, on logarithmic axes."""

    def points(name: str) -> list[tuple[int, int]]:
        return [(row.n, value) for row in scaling.rows if (value := getattr(row, name))]

    panels = {
        "calls": (points("calls"), []),
        "simulated cycles": (points("cycles"), points("original_cycles")),
    }
    return TEMPLATES.get_template("scaling.svg").render(kernel=scaling.kernel, panels=panels)
