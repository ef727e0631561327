"""Findings as text, in each of the formats that `scan` writes."""

import csv
import io
import json
import math
from collections.abc import Iterable

from streamguard.audio.timing import clock
from streamguard.output.events import events
from streamguard.output.text import REASONS, printable, remarks, signed, verdict_line
from streamguard.recordings.findings import Findings
from streamguard.results import Segment, Summary, Verdict

TIMELINE_CELLS = 24
LISTED_SEGMENTS = 20
# From the least to the most important: a cell shows the most important label that touches it.
MARKS = {"no_speech": "·", "genuine": "▁", "uncertain": "▄", "spoof": "█"}
ASCII_MARKS = {"no_speech": ".", "genuine": "_", "uncertain": "?", "spoof": "#"}
COLOURS = {"no_speech": 90, "genuine": 32, "uncertain": 33, "spoof": 31}
# New columns go at the end, so that a half-finished file can be given them.
CSV_COLUMNS = (
    "type,source,channel,start_s,end_s,label,spoof_score,spoof_probability,"
    "duration_s,speech_s,heard_fraction,alerts,damage,message,replay_score,reason,loss_cause"
)


class Format:
    header = ""
    wants_verdicts = False

    def verdict(self, source: str, verdict: Verdict) -> str:
        return ""

    def findings(self, findings: Findings) -> str:
        raise NotImplementedError

    def upgraded(self, text: str) -> str:
        """A recording's rows as any release wrote them, fit to stand under today's header."""
        return text


class JsonLines(Format):
    wants_verdicts = True

    def verdict(self, source: str, verdict: Verdict) -> str:
        return _lines(map(json.dumps, events(source, verdict)))

    def findings(self, findings: Findings) -> str:
        return _lines(map(json.dumps, findings.events()))


class Csv(Format):
    header = f"\ufeff{CSV_COLUMNS}\r\n"  # the byte-order mark makes Excel read accents
    _columns = tuple(CSV_COLUMNS.split(","))

    def findings(self, findings: Findings) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(
            text, self._columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC
        )
        for event in findings.events():
            writer.writerow({key: _spreadsheet_safe(value) for key, value in event.items()})
        return text.getvalue()

    def upgraded(self, text: str) -> str:
        rows = [row for row in text.split("\r\n") if row and not row.startswith("\ufeff")]
        counts = (len(self._columns) - len(cells) for cells in csv.reader(rows))
        return "".join(row + ',""' * n + "\r\n" for row, n in zip(rows, counts, strict=True))


class AudacityLabels(Format):
    def findings(self, findings: Findings) -> str:
        several = len(findings.summaries) > 1
        return _lines(
            f"{segment.start_s:.3f}\t{segment.end_s:.3f}\t{segment.label} "
            f"{signed(segment.spoof_score)}{f' (channel {segment.channel})' * several}"
            + (f": {REASONS[segment.reason]}" if segment.reason else "")
            for segment in findings.segments
            if segment.label != "no_speech"
        )


class Table(Format):
    header = f"{'VERDICT':9} {'SCORE':>6} {'LENGTH':>9}  {'TIMELINE':{TIMELINE_CELLS}}  FILE\n"

    def __init__(self, wants_verdicts: bool, colour: bool, unicode: bool) -> None:
        self.wants_verdicts = wants_verdicts
        self._colour = colour
        self._marks = MARKS if unicode else ASCII_MARKS

    def verdict(self, source: str, verdict: Verdict) -> str:
        return _lines([verdict_line(verdict)] if self.wants_verdicts else [])

    def findings(self, findings: Findings) -> str:
        rows = []
        for summary in findings.summaries:
            segments = [part for part in findings.segments if part.channel == summary.channel]
            notes = remarks(summary, name_channel=len(findings.summaries) > 1)
            name = printable(findings.source) + (f"  ({', '.join(notes)})" if notes else "")
            rows.append(
                f"{self._cells(summary, summary.duration_s)}  {self._timeline(segments)}  {name}"
            )
            if {part.label for part in segments} - {"spoof", "no_speech"}:
                rows += self._spoofed_parts([part for part in segments if part.label == "spoof"])
        return _lines(rows)

    def upgraded(self, text: str) -> str:
        return text.partition("\n")[2] if text.startswith("VERDICT") else text

    def _spoofed_parts(self, parts: list[Segment]) -> list[str]:
        rows = [
            f"  spoof from {clock(part.start_s)} to {clock(part.end_s)}"
            for part in parts[:LISTED_SEGMENTS]
        ]
        if more := parts[LISTED_SEGMENTS:]:
            rows.append(f"  and {len(more)} more; --format csv lists them all")
        return rows

    def _cells(self, summary: Summary, length_s: float) -> str:
        label = self._paint(f"{summary.label:9}", summary.label)
        return f"{label} {signed(summary.spoof_score):>6} {clock(length_s):>9}"

    def _timeline(self, segments: list[Segment]) -> str:
        cells = ["no_speech"] * TIMELINE_CELLS
        for segment in sorted(segments, key=lambda part: list(MARKS).index(part.label)):
            start_s, length_s = segments[0].start_s, segments[-1].end_s - segments[0].start_s
            first = math.floor((segment.start_s - start_s) / length_s * TIMELINE_CELLS)
            last = math.ceil((segment.end_s - start_s) / length_s * TIMELINE_CELLS)
            cells[first:last] = [segment.label] * (last - first)
        return "".join(self._paint(self._marks[label], label) for label in cells)

    def _paint(self, text: str, label: str) -> str:
        return f"\x1b[{COLOURS[label]}m{text}\x1b[0m" if self._colour else text


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _spreadsheet_safe(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
