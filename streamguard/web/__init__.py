"""Templates of the reports and of the live page. Values are escaped unless marked otherwise."""

import jinja2

from streamguard.audio.timing import clock
from streamguard.output.text import percent, printable

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.filters.update(clock=clock, percent=percent, printable=printable)
