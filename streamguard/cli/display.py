"""The live terminal display of `listen`."""

import math
from collections import deque
from itertools import chain, groupby
from typing import Self

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from streamguard.audio.timing import clock
from streamguard.cli.output import Output
from streamguard.output.text import REASONS, percent, printable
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
LEVEL_FALL = 0.6  # per packet, so that the meter does not jitter
PACKETS_A_DRAWING = 2
WIDEST = 80
MARGINS = 26  # columns taken by the frame, the captions and the figures

Marks = tuple[str, str]  # text and its style


class LiveDisplay(Output):
    """Level, probability, history and verdict, redrawn in place inside a `with` statement."""

    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._peak = 0.0
        self._history: deque[Verdict] = deque(maxlen=WIDEST)
        self._packets_to_wait = 0
        self._frames: dict[tuple[object, ...], list[list[Segment]]] = {}
        self._live = Live(self, console=Console(), auto_refresh=False, redirect_stderr=False)

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def level(self, peak: float) -> None:
        self._peak = max(peak, self._peak * LEVEL_FALL)
        self._packets_to_wait -= 1
        if self._packets_to_wait <= 0:
            self._packets_to_wait = PACKETS_A_DRAWING
            self._live.refresh()

    def result(self, source: str, result: Judgement) -> None:
        if not isinstance(result, Verdict):
            return super().result(source, result)
        self._history.append(result)
        self._packets_to_wait = 0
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
        probability, level = latest.spoof_probability, 1 - decibels / QUIETEST_DB
        bars = [(" " * (cells - len(history)), "none"), *_bars(history)]
        if (look := (latest.label, latest.reason, width)) not in self._frames:
            self._frames[look] = console.render_lines(
                self._panel(latest), options.update(width=width, height=None), new_lines=True
            )
        *top, bottom = self._frames[look]
        yield from chain(*top)
        yield from _row(
            "Spoof", _meter(probability or 0, cells, colour), percent(probability), colour
        )
        yield from _row("Level", _meter(level, cells, "cyan"), f"{decibels:.0f} dB", colour)
        yield from top[-1]  # an empty row
        yield from _row("History", bars, clock(latest.end_s), colour)
        yield from bottom

    def _panel(self, latest: Verdict) -> Panel:
        colour = COLOURS[latest.label]
        name = (f" {latest.label.replace('_', ' ').upper()} ", f"bold reverse {colour}")
        meaning = REASONS[latest.reason] if latest.reason else MEANINGS[latest.label]
        return Panel(
            Text.assemble(("Verdict  ", "dim"), name, "  ", meaning, "\n"),
            box.ROUNDED,
            title=Text(f"streamguard · {self._title}"),
            subtitle=Text("Ctrl+C to stop"),
            border_style=colour,
        )


def _row(caption: str, marks: list[Marks], figure: str, colour: str) -> list[Segment]:
    """Laid out by hand, since a table in a panel costs more to draw than the audio to score."""
    side = (box.ROUNDED.mid_left, colour)
    parts = [side, (f" {caption:9}", "dim"), *marks, (f"{figure:>10}    ", "none"), side]
    return [*(Segment(text, Style.parse(style)) for text, style in parts), Segment.line()]


def _meter(share: float, cells: int, colour: str) -> list[Marks]:
    filled = round(min(share, 1) * cells)
    return [("━" * filled, colour), ("┄" * (cells - filled), "bright_black")]


def _bars(history: list[Verdict]) -> list[Marks]:
    runs = groupby(history, lambda verdict: COLOURS[verdict.label])
    return [("".join(map(_bar, run)), colour) for colour, run in runs]


def _bar(verdict: Verdict) -> str:
    probability = verdict.spoof_probability
    return "·" if probability is None else HEIGHTS[round(probability * (len(HEIGHTS) - 1))]
