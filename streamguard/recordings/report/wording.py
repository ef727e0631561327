"""Findings in plain words."""

import math
from collections.abc import Callable, Iterable, Sequence

from streamguard.audio.timing import clock
from streamguard.recordings.channels import Selection
from streamguard.recordings.findings import Findings
from streamguard.results import Label, Segment, Summary

# From the gravest down.
LABELS: dict[Label, str] = {
    "spoof": "flagged",
    "uncertain": "uncertain",
    "genuine": "sounds real",
    "no_speech": "no speech",
}


def gravest(summaries: Iterable[Summary]) -> Summary:
    return max(summaries, key=lambda s: (-list(LABELS).index(s.label), s.spoof_score or 0))


def flagged(findings: Findings) -> list[Segment]:
    return sorted((s for s in findings.segments if s.label == "spoof"), key=lambda s: s.start_s)


def lossy(findings: Findings) -> list[Summary]:
    return [s for s in findings.summaries if s.loss_cause or s.heard_fraction < 1]


def headline(findings: Findings, channel_name: Callable[[int], str], partial: bool) -> str:
    """The finding for the whole recording. A channel with an empty name is not mentioned."""
    label, scope = gravest(findings.summaries).label, " in the part examined" * partial
    if label == "no_speech":
        return f"No speech found{scope}"
    if label == "genuine":
        return f"No synthetic voice found{scope}"
    if label == "uncertain":
        return f"Uncertain: nothing was flagged{scope}, but a synthetic voice is not ruled out"
    if not (stretches := flagged(findings)):  # an earlier release kept only its summaries
        return "Flagged as synthetic"
    total = duration(sum(s.end_s - s.start_s for s in stretches))
    start, end = moment(stretches[0].start_s), moment(max(s.end_s for s in stretches))
    where = f"{start} to {end}"
    if len(stretches) > 1:
        where = f"in {len(stretches):,} stretches between {start} and {end}"
    channels = listed([channel_name(n) for n in sorted({s.channel for s in stretches})])
    return ", ".join(filter(None, (f"{total} flagged as synthetic", where, channels)))


def limits(selection: Selection) -> str:
    """What was asked for, if not everything."""
    parts = []
    if selection.start_s or math.isfinite(selection.end_s):
        end = moment(selection.end_s) if math.isfinite(selection.end_s) else "the end"
        parts.append(f"{moment(selection.start_s)} to {end}")
    if selection.channels and selection.channels != "mix":
        parts.append(listed([f"channel {n}" for n in sorted(set(selection.channels))]))
    return " of ".join(parts)


def moment(seconds: float) -> str:
    return clock(seconds).removesuffix(".0")


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    hours, rest = divmod(round(seconds), 3600)
    counts = zip((hours, *divmod(rest, 60)), ("h", "min", "s"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in counts if count)


def share(count: int, total: int) -> str:
    """Such as "6 of 200 (3 %)"."""
    percent = 100 * count / total
    return f"{count:,} of {total:,} ({percent:.{1 if 0 < percent < 1 else 0}f}\u00a0%)"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
