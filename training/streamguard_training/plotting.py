"""What all pictures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


@contextmanager
def picture(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure in inches, saved at the end. A name with dollar signs stays text."""
    with rc_context({"text.parse_math": False, "font.size": 9}):
        yield (figure := Figure((width, height), dpi=120, layout="constrained"))
        figure.savefig(path)
