"""Self-contained HTML reports: a page for a recording, and an index for many."""

import base64
import hashlib
import heapq
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import numpy as np

from streamguard.audio.timing import BLOCK_S
from streamguard.engine.core import Engine
from streamguard.engine.segments import Timeline
from streamguard.output.events import Event
from streamguard.recordings.excerpts import EXCERPT_S, excerpts
from streamguard.recordings.findings import Findings
from streamguard.recordings.scan import Scan, Selection, scan_together
from streamguard.web import TEMPLATES

MOST_PAGES = 100
MOST_EXCERPTS = 60
COLUMNS = 960  # of a chart
SCORE_RANGE = 8
RISK = {"spoof": 3, "uncertain": 2, None: 1, "genuine": 0, "no_speech": -1}  # None: an error


@dataclass(frozen=True, slots=True)
class Chart:
    """SVG paths over COLUMNS by 100 units."""

    waveform: str
    scores: str


class Report:
    """Gathers findings, keeping the details only of the riskiest recordings."""

    def __init__(self, path: Path, detector: Engine, selection: Selection) -> None:
        self._path = path
        self._detector = detector
        self._selection = selection
        self._worst: dict[str, Event] = {}
        self._details: list[tuple[tuple[int, float], str, Findings | None]] = []

    def add(self, conclusions: list[Event], findings: Findings | None = None) -> None:
        """Without `findings`, as after resuming, a recording that gets a page is scanned again."""
        worst = max(conclusions, key=_risk)
        self._worst[source := worst["source"]] = worst
        if worst["type"] == "summary":
            heapq.heappush(self._details, (_risk(worst), source, findings))
            if len(self._details) > MOST_PAGES:
                heapq.heappop(self._details)

    def write(self) -> None:
        if len(self._worst) == len(self._details) == 1:
            return self._write_page(self._path, *self._details[0][1:], index=None)
        folder, links = pages_of(self._path), {}
        folder.mkdir(exist_ok=True)
        for _, source, findings in self._details:
            name = (
                f"{hashlib.sha256(source.encode(errors='backslashreplace')).hexdigest()[:16]}.html"
            )
            self._write_page(folder / name, source, findings, index=f"../{quote(self._path.name)}")
            links[source] = quote(f"{folder.name}/{name}")
        rows = sorted(self._worst.values(), key=_risk, reverse=True)
        self._render(self._path, "index.html", rows=rows, links=links, most_pages=MOST_PAGES)

    def _write_page(
        self, path: Path, source: str, findings: Findings | None, index: str | None
    ) -> None:
        if findings is None:
            scan = Scan(self._detector, source, self._selection)
            for _ in scan_together([scan]):
                pass
            findings = Findings.of(scan, source)
        with Path(source).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        spoken = [part for part in findings.segments if part.spoof_score is not None]
        riskiest = heapq.nlargest(MOST_EXCERPTS, spoken, key=lambda part: part.spoof_score or 0)
        sounds = excerpts(Path(source), riskiest, mixed := self._selection.channels == "mix")
        calibration = self._detector.calibration
        self._render(
            path,
            "recording.html",
            findings=findings,
            channels=[
                (s, t, _chart(t))
                for s, t in zip(findings.summaries, findings.timelines, strict=True)
            ],
            sounds={part: base64.b64encode(sound).decode() for part, sound in sounds.items()},
            spoof_line=_height(calibration.spoof_at),
            genuine_line=_height(calibration.genuine_at),
            sha256=digest,
            mixed=mixed,
            index=index,
            columns=COLUMNS,
            block_s=BLOCK_S,
            excerpt_s=EXCERPT_S,
        )

    def _render(self, path: Path, template: str, **values: object) -> None:
        TEMPLATES.get_template(template).stream(
            detector=self._detector,
            release=version("streamguard"),
            written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            **values,
        ).dump(str(path), "utf-8", "backslashreplace")


def pages_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}-pages")


def _risk(event: Event) -> tuple[int, float]:
    return RISK[event.get("label")], event.get("spoof_score") or 0


def _height(score: float) -> float:
    return round(50 - 48 * min(max(score / SCORE_RANGE, -1), 1), 1)


def _chart(timeline: Timeline) -> Chart:
    """Each column shows its highest peak and score, so that a short fake stays visible."""
    count = len(timeline.peaks)
    if not count:
        return Chart("", "")
    starts = np.unique(np.arange(COLUMNS) * count // COLUMNS)
    peaks = np.maximum.reduceat(np.asarray(timeline.peaks), starts)
    scores = np.fmax.reduceat(np.asarray(timeline.scores), starts)
    edges = np.r_[starts, count] * COLUMNS / count
    waveform, line, pen = [], [], "M"
    for left, right, peak, score in zip(
        edges, edges[1:], 48 * peaks / (peaks.max() or 1), scores, strict=False
    ):
        waveform.append(f"M{left:.1f} {50 - peak:.0f}H{right:.1f}V{50 + peak:.0f}H{left:.1f}z")
        if not math.isnan(score):
            line.append(f"{pen}{left:.1f} {_height(float(score))}H{right:.1f}")
        pen = "M" if math.isnan(score) else "L"
    return Chart("".join(waveform), "".join(line))
