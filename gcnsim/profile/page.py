"""Render a profile as one page of HTML. The markup in templates/ escapes all that it is given."""

from collections.abc import Mapping

import jinja2

from gcnsim.codeobject.names import short_name
from gcnsim.profile import charts, figures, sections
from gcnsim.profile.summary import LaunchSummary

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gcnsim.profile"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"charts": charts, "figures": figures, "sections": sections}
TEMPLATES.filters |= {
    "address": "{:#x}".format,
    "number": "{:,}".format,
    "signed": "{:+,}".format,
    "percent": "{:.1%}".format,
    "position": "{:.2%}".format,
    "short_name": short_name,
}


def page_of(report: object, sides: Mapping[str, LaunchSummary]) -> str:
    pair = report if len(sides) > 1 else None
    return TEMPLATES.get_template("page.html").render(sides=sides, pair=pair)
