"""A profile as one page of HTML. The markup is in templates/, and escapes whatever it is given."""

from typing import TYPE_CHECKING

import jinja2

from gcnsim.codeobject.names import short_name
from gcnsim.profile import charts, figures, sections

if TYPE_CHECKING:
    from gcnsim.profile.results import _Report

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gcnsim.profile"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"charts": charts, "figures": figures, "sections": sections}
_TEMPLATES.filters |= {
    "address": "{:#x}".format,
    "number": "{:,}".format,
    "signed": "{:+,}".format,
    "percent": "{:.1%}".format,
    "position": "{:.2%}".format,
    "short_name": short_name,
}


def page_of(report: "_Report") -> str:
    pair = report if len(report._sides) > 1 else None
    return _TEMPLATES.get_template("page.html").render(sides=report._sides, pair=pair)
