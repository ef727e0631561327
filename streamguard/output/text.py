"""Values as people read them."""

import re

from streamguard.audio.timing import clock
from streamguard.results import Summary, Verdict


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name cannot drive a terminal or log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def percent(probability: float | None) -> str:
    """Never 0 or 100: the detector is not that sure."""
    if probability is None:
        return "-"
    return (
        "<1 %"
        if probability < 0.01
        else ">99 %"
        if probability > 0.99
        else f"{100 * probability:.0f} %"
    )


def parse_time(text: str) -> float:
    """Seconds, from such as 90, 1:30 or 1:02:30.5."""
    if not re.fullmatch(r"(\d+:){0,2}\d+(\.\d+)?", text):
        raise ValueError(text)
    return float(sum(float(part) * 60**n for n, part in enumerate(reversed(text.split(":")))))


def verdict_line(verdict: Verdict) -> str:
    channel = f"  channel {verdict.channel}" if verdict.channel else ""
    return f"{clock(verdict.end_s):>9}  {_judged(verdict)}{channel}{'  ALERT' * verdict.alert}"


def summary_line(summary: Summary, source: str) -> str:
    notes = [f"{summary.speech_s:.1f} s of speech in {summary.duration_s:.1f} s", *remarks(summary)]
    return f"summary    {_judged(summary)}  {', '.join(notes)}  {printable(source)}"


def remarks(summary: Summary, name_channel: bool = False) -> list[str]:
    notes = [f"channel {summary.channel}"] if name_channel or summary.channel else []
    if summary.heard_fraction < 1:
        notes.append(f"{100 * (1 - summary.heard_fraction):.1f} % of the audio lost")
    return notes


def _judged(result: Verdict | Summary) -> str:
    return f"{result.label:9}  spoof probability {percent(result.spoof_probability):>5}"
