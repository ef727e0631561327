"""A report's recordings, gathered as they finish and written out riskiest first."""

import hashlib
import heapq
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path, PurePath
from urllib.parse import quote

from streamguard.audio.recording import file_of
from streamguard.engine.core import Engine
from streamguard.output.pages import templates
from streamguard.output.text import REASONS, signed
from streamguard.recordings.channels import Selection
from streamguard.recordings.findings import Findings, Fingerprint
from streamguard.recordings.report import page, wording
from streamguard.recordings.report.destination import Destination
from streamguard.recordings.report.page import Page
from streamguard.recordings.scan import Scan, scan_together

MOST_PAGES = 100
RISK = {"spoof": 3, "uncertain": 2, "error": 1, "genuine": 0, "no_speech": -1}

TEMPLATES = templates(__package__)
TEMPLATES.trim_blocks = TEMPLATES.lstrip_blocks = True
TEMPLATES.filters.update(
    moment=wording.moment, duration=wording.duration, listed=wording.listed, signed=signed
)
TEMPLATES.globals.update(
    share=wording.share,
    path=PurePath,
    LABELS=wording.LABELS | {"error": "not examined"},
    REASONS=REASONS,
    MOST_PAGES=MOST_PAGES,
    MOST_PLAYED_S=page.MOST_PLAYED_S,
    MOST_SAMPLES=page.MOST_SAMPLES,
    SAMPLE_S=page.SAMPLE_S,
    COLUMNS=page.COLUMNS,
)


@dataclass(frozen=True, slots=True)
class Row:
    """A recording's line in the index."""

    source: str
    label: str
    score: float
    finding: str
    duration_s: float | None = None
    lost_audio: bool = False
    model: str = ""
    link: str | None = None

    @property
    def risk(self) -> tuple[int, float]:
        return RISK[self.label], self.score


class Report:
    """Keeps a row for every recording, and the details only of the riskiest."""

    def __init__(
        self, destination: Destination, engine: Engine, selection: Selection, scan_id: str
    ) -> None:
        self._destination = destination
        self._engine = engine
        self._selection = selection
        self._scan_id = scan_id
        self._rows: list[Row] = []
        self._details: list[tuple[tuple[int, float], int, Findings, Path]] = []

    def add(self, findings: Findings, place: Path) -> None:
        """`place` is where the recording is now."""
        self._rows.append(row := self._row(findings))
        if not findings.error:
            heapq.heappush(self._details, (row.risk, len(self._rows) - 1, findings, place))
            if len(self._details) > MOST_PAGES:
                heapq.heappop(self._details)

    def write(self) -> None:
        index, folder = self._destination.index, self._destination.folder
        with self._destination.replacing(self._scan_id) as draft:
            if len(self._rows) == len(self._details) == 1:
                alone = self._page(*self._details[0][2:])
                return self._render(draft / index, "recording.html", page=alone, index=None)
            (draft / folder).mkdir()
            for _, number, findings, place in self._details:
                key = f"{number} {findings.source}".encode(errors="backslashreplace")
                link = f"{folder}/{hashlib.sha256(key).hexdigest()[:16]}.html"
                shown = self._page(findings, place)
                self._render(draft / link, "recording.html", page=shown, index=f"../{_url(index)}")
                self._rows[number] = self._row(shown.findings, shown.headline, _url(link))
            self._render(
                draft / index,
                "index.html",
                rows=sorted(self._rows, key=lambda row: row.risk, reverse=True),
                limits=wording.limits(self._selection),
                destination=self._destination,
            )

    def _page(self, findings: Findings, place: Path) -> Page:
        if not findings.segments:  # an earlier release kept only the summaries
            fingerprint = Fingerprint.of(file_of(str(place)))
            for _ in scan_together([scan := Scan(self._engine, str(place), self._selection)]):
                pass
            findings = findings if scan.error else Findings.of(scan, findings.source, fingerprint)
        return Page(findings, place, self._selection)

    def _row(self, findings: Findings, headline: str = "", link: str | None = None) -> Row:
        if findings.error:
            cause = findings.error.removeprefix(f"{findings.source}: ")
            return Row(findings.source, "error", 0, f"Not examined: {cause}")
        summary, several = wording.gravest(findings.summaries), len(findings.summaries) > 1
        headline = headline or wording.headline(
            findings, lambda n: f"channel {n}" * several, bool(wording.limits(self._selection))
        )
        return Row(
            findings.source,
            summary.label,
            summary.spoof_score or 0,
            headline,
            max(each.duration_s for each in findings.summaries),
            bool(wording.lossy(findings)),
            findings.model,
            link,
        )

    def _render(self, path: Path, template: str, **values: object) -> None:
        TEMPLATES.get_template(template).stream(
            engine=self._engine,
            scan_id=self._scan_id,
            release=version("streamguard"),
            written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            **values,
        ).dump(str(path), "utf-8", "backslashreplace")


def _url(path: str) -> str:
    return quote(path, errors="surrogateescape")
