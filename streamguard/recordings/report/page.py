"""What the page of one recording shows."""

import base64
import math
import os
from pathlib import Path

import numpy as np

from streamguard.audio.recording import file_of
from streamguard.errors import AudioError
from streamguard.models.rates import CALL_FROM_S, Length, Line
from streamguard.recordings.channels import Selection
from streamguard.recordings.findings import Findings
from streamguard.recordings.report import wording
from streamguard.recordings.report.sound import Sound, read_sound
from streamguard.results import Segment, Summary

MOST_PLAYED_S = 1800  # of flagged and doubtful stretches, on one page
MOST_SAMPLES, SAMPLE_S = 60, 20  # of other speech, for comparison
COLUMNS = 960  # of a chart, which is 100 units high
TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
MOST_TICKS = 6


class Page:
    """The findings come from the scan. The file adds sound, if it is still the one examined."""

    def __init__(self, findings: Findings, place: Path, selection: Selection) -> None:
        self.findings = findings
        self.selection = selection
        self.summary = wording.gravest(findings.summaries)
        self.spoken = [part for part in findings.segments if part.label != "no_speech"]
        self.flagged = wording.flagged(findings)
        self.doubtful = [part for part in self.spoken if part.reason == "suspect_stretch"]
        self.start_s = selection.start_s
        ends = [self.start_s + summary.duration_s for summary in findings.summaries]
        self.end_s = max(ends + [part.end_s for part in findings.segments])
        self.played_s = self._allot()
        self.sound: Sound | None = None
        self.silent_because = self._why_silent(place)
        if not self.silent_because:
            try:
                self.sound = read_sound(str(place), selection, self.played_s)
            except AudioError:
                self.silent_because = "the file could no longer be read"

    @property
    def headline(self) -> str:
        return wording.headline(self.findings, self.channel_name, bool(self.omissions))

    @property
    def omissions(self) -> list[str]:
        """What the options left unexamined."""
        if not self.sound:
            limits = wording.limits(self.selection)
            return [f"Only {limits} was examined."] if limits else []
        notes, length_s = [], self.sound.length_s
        if not self.covers_all_times:
            start, end, whole = map(wording.moment, (self.start_s, self.end_s, length_s))
            notes.append(f"Only {start} to {end} was examined, of a recording that lasts {whole}.")
        if self.selection.channels and (names := self.unscored_channels):
            notes.append(f"Not examined: {wording.listed(names)}.")
        return notes

    @property
    def covers_all_times(self) -> bool:
        length_s = self.sound.length_s if self.sound else math.inf
        return not self.start_s and self.selection.end_s >= length_s

    @property
    def losses(self) -> list[Summary]:
        return wording.lossy(self.findings)

    @property
    def scored_channels(self) -> list[str]:
        return [self.full_name(summary.channel) for summary in self.findings.summaries]

    @property
    def unscored_channels(self) -> list[str]:
        if not self.sound or self.selection.channels == "mix":
            return []
        scored = {summary.channel for summary in self.findings.summaries}
        return [self.full_name(n) for n in range(self.sound.channels) if n not in scored]

    def channel_name(self, channel: int) -> str:
        """Empty if there is no other to tell it from."""
        chosen = self.selection.channels not in ((), "mix")
        is_mono = self.sound and self.sound.channels == 1
        several = len(self.findings.summaries) > 1 or (chosen and not is_mono)
        return self.full_name(channel) if several else ""

    def full_name(self, channel: int) -> str:
        if self.selection.channels == "mix":
            return f"sound track {channel}"
        if self.sound and self.sound.is_stereo:
            return ("left channel", "right channel")[channel]
        return f"channel {channel}"

    @property
    def kind(self) -> tuple[Line | None, Length]:
        """That of the channel which decides the finding."""
        outline = self.sound.outlines.get(self.summary.channel) if self.sound else None
        length: Length = "call" if self.end_s - self.start_s >= CALL_FROM_S else "clip"
        return outline.line if outline else None, length

    def plays(self, segment: Segment) -> bool:
        return self.sound is not None and segment in self.sound.excerpts

    def excerpt(self, segment: Segment) -> str:
        return base64.b64encode(self.sound.excerpts[segment]).decode() if self.sound else ""

    def column(self, time_s: float) -> float:
        return round(COLUMNS * (time_s - self.start_s) / (self.end_s - self.start_s), 1)

    @property
    def ticks(self) -> list[int]:
        least_s = (self.end_s - self.start_s) / MOST_TICKS
        step = next((s for s in TICKS_S if s >= least_s), math.ceil(least_s / 3600) * 3600)
        last_s = self.end_s - step / 2  # a label starts at its tick, and needs room
        return list(range(math.ceil(self.start_s / step) * step, math.floor(last_s) + 1, step))

    def waveform(self, channel: int) -> str:
        """An SVG path, in which each column shows its highest peak."""
        if not (outline := self.sound.outlines.get(channel) if self.sound else None):
            return ""
        times_s, peaks = np.concatenate(outline.times_s), np.concatenate(outline.peaks)
        columns = np.floor(COLUMNS * (times_s - self.start_s) / (self.end_s - self.start_s))
        shown, tops = (columns >= 0) & (columns < COLUMNS), np.full(COLUMNS, -1.0)
        np.maximum.at(tops, columns[shown].astype(int), peaks[shown])
        known = np.flatnonzero(tops >= 0)
        points = list(zip(known, 0.5 + 42 * tops[known] / max(tops.max(), 1e-9), strict=True))
        upper = [f"{x} {50 - height:.1f}" for x, height in points]
        lower = [f"{x} {50 + height:.1f}" for x, height in reversed(points)]
        return f"M{'L'.join(upper + lower)}z" if points else ""

    def _allot(self) -> dict[Segment, float]:
        """Seconds to play. Where they do not all fit, the longest stretches are cut."""
        played, left_s = {}, float(MOST_PLAYED_S)
        stretches = sorted(self.flagged + self.doubtful, key=lambda part: part.end_s - part.start_s)
        for index, part in enumerate(stretches):
            played[part] = min(part.end_s - part.start_s, left_s / (len(stretches) - index))
            left_s -= played[part]
        others = [part for part in self.spoken if part not in played]
        others.sort(key=lambda part: part.spoof_score or 0, reverse=True)
        return played | {p: min(p.end_s - p.start_s, SAMPLE_S) for p in others[:MOST_SAMPLES]}

    def _why_silent(self, place: Path) -> str | None:
        file = file_of(str(place))
        if not os.path.lexists(file):
            return "the file had been moved or deleted when this report was written"
        if not self.findings.fingerprint:
            return "the recording could not be read a second time"
        if not self.findings.fingerprint.matches(file):
            return "the file has changed since it was examined"
        return None
