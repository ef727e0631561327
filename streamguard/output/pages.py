"""HTML from templates. Values are escaped unless marked otherwise."""

import jinja2

from streamguard.audio.timing import clock
from streamguard.output.text import percent, printable


def templates(package: str, folder: str = "templates") -> jinja2.Environment:
    """The templates in a folder of `package`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(clock=clock, percent=percent, printable=printable)
    return environment
