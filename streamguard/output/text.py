"""Values as people read them."""

import re

from streamguard.audio.timing import clock
from streamguard.results import Reason, Summary, Verdict

# Why a result is uncertain, worded to follow "because".
REASONS: dict[Reason, str] = {
    "lost_audio": "some of the audio was lost",
    "suspect_stretch": "a stretch sounds synthetic, but not clearly enough to flag",
    "loudspeaker": "the voice seems to come from a loudspeaker",
}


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


def signed(score: float | None) -> str:
    return "-" if score is None else f"{score:z.1f}" if abs(score) < 0.05 else f"{score:+.1f}"


def parse_time(text: str) -> float:
    """Seconds, from such as 90, 1:30 or 1:02:30.5."""
    if not re.fullmatch(r"(\d+:){0,2}\d+(\.\d+)?", text):
        raise ValueError(text)
    return float(sum(float(part) * 60**n for n, part in enumerate(reversed(text.split(":")))))


def verdict_line(verdict: Verdict) -> str:
    channel = f"  channel {verdict.channel}" if verdict.channel else ""
    note = "  ALERT" if verdict.alert else f"  {REASONS[verdict.reason]}" if verdict.reason else ""
    return f"{clock(verdict.end_s):>9}  {_judged(verdict)}{channel}{note}"


def summary_line(summary: Summary, source: str) -> str:
    notes = [f"{summary.speech_s:.1f} s of speech in {summary.duration_s:.1f} s", *remarks(summary)]
    return f"summary    {_judged(summary)}  {', '.join(notes)}  {printable(source)}"


def remarks(summary: Summary, name_channel: bool = False) -> list[str]:
    notes = [f"channel {summary.channel}"] if name_channel or summary.channel else []
    if summary.reason and summary.reason != "lost_audio":
        notes.append(REASONS[summary.reason])
    if summary.loss_cause:
        share = 1 - summary.heard_fraction
        amount = f"{100 * share:.1f} %" if share >= 0.0005 else "some"
        notes.append(f"{amount} of the audio lost: {printable(summary.loss_cause)}")
    return notes


def _judged(result: Verdict | Summary) -> str:
    return f"{result.label:9}  spoof probability {percent(result.spoof_probability):>5}"
