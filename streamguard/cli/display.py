"""The live terminal display of `listen`."""

import math
from collections import deque
from typing import Self

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from streamguard.audio.timing import clock
from streamguard.cli.output import Output
from streamguard.output.text import percent, printable
from streamguard.results import Judgement, Verdict

COLOURS = {"genuine": "green", "spoof": "red", "uncertain": "yellow", "no_speech": "bright_black"}
MEANINGS = {
    "genuine": "sounds like a real person",
    "spoof": "sounds synthetic",
    "uncertain": "not enough evidence either way",
    "no_speech": "waiting for a voice",
}
HEIGHTS = "▁▂▃▄▅▆▇█"
QUIETEST_DB = -70
LEVEL_FALL = 0.8  # per packet, so that the meter does not jitter
WIDEST = 80
MARGINS = 26  # columns taken by the frame, the captions and the figures


class LiveDisplay(Output):
    """Level, probability, history and verdict, redrawn in place inside a `with` statement."""

    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._peak = 0.0
        self._history: deque[Verdict] = deque(maxlen=WIDEST)
        self._live = Live(self, console=Console(), refresh_per_second=8, redirect_stderr=False)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def level(self, peak: float) -> None:
        self._peak = max(peak, self._peak * LEVEL_FALL)

    def result(self, source: str, result: Judgement) -> None:
        if not isinstance(result, Verdict):
            return super().result(source, result)
        self._history.append(result)
        if result.alert:
            alert = f"{clock(result.end_s)}  alert: the voice sounds synthetic"
            self._live.console.print(Text(alert, "bold red"))

    def warning(self, message: str) -> None:
        self._live.console.print(Text(f"warning: {printable(message)}", "yellow"))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, WIDEST)
        cells = max(width - MARGINS, 4)
        history = list(self._history)[-cells:]
        latest = history[-1] if history else Verdict("no_speech", None, 0, 0, 0, False)
        colour = COLOURS[latest.label]
        decibels = max(20 * math.log10(self._peak + 1e-9), QUIETEST_DB)
        name = Text(f" {latest.label.replace('_', ' ').upper()} ", f"bold reverse {colour}")
        rows = Table.grid(padding=(0, 2))
        rows.add_column(style="dim", width=7)
        rows.add_column(width=cells, no_wrap=True)
        rows.add_column(justify="right", width=8)
        rows.add_row("Verdict", Text.assemble(name, "  ", MEANINGS[latest.label]))
        rows.add_row()
        probability = latest.spoof_probability
        rows.add_row("Spoof", _meter(probability or 0, cells, colour), percent(probability))
        rows.add_row(
            "Level", _meter(1 - decibels / QUIETEST_DB, cells, "cyan"), f"{decibels:.0f} dB"
        )
        rows.add_row()
        rows.add_row(
            "History", Text.assemble(*map(_bar, history), justify="right"), clock(latest.end_s)
        )
        title = Text(f"streamguard · {self._title}")
        yield Panel(rows, title=title, subtitle="Ctrl+C to stop", border_style=colour, width=width)


def _meter(share: float, cells: int, colour: str) -> Text:
    filled = round(min(share, 1) * cells)
    return Text.assemble(("━" * filled, colour), ("┄" * (cells - filled), "bright_black"))


def _bar(verdict: Verdict) -> tuple[str, str]:
    probability = verdict.spoof_probability
    mark = "·" if probability is None else HEIGHTS[round(probability * (len(HEIGHTS) - 1))]
    return mark, COLOURS[verdict.label]
