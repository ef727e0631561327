"""Where the results of `scan` go: standard output or a file, a report, and a progress bar."""

import sys
from dataclasses import astuple
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from streamguard.cli.options import check_outputs
from streamguard.engine.core import Engine
from streamguard.errors import StreamguardError
from streamguard.models.store import shipped_models
from streamguard.output.events import Event
from streamguard.output.text import printable
from streamguard.recordings.findings import Findings
from streamguard.recordings.formats import Format
from streamguard.recordings.jobs import size_of
from streamguard.recordings.journal import ResultsFile, settings_of
from streamguard.recordings.report import Report, pages_of
from streamguard.recordings.scan import Scan, Selection
from streamguard.results import Verdict


def refuse_to_overwrite(
    output: Path | None, report: Path | None, sources: list[str], allowed: bool
) -> None:
    paths = list(filter(None, (output, report, report and pages_of(report))))
    check_outputs(paths, allowed, "--resume or --overwrite")
    for path in paths:
        if path.is_file() and any(size_of(source) and path.samefile(source) for source in sources):
            raise StreamguardError(f"{path} is one of the recordings; choose another name")


def model_to_resume(output: Path) -> str:
    """The shipped model that a scan began with, since the default may have changed."""
    name = str(settings_of(output).get("model")).rpartition(" ")[0]
    return name if name in shipped_models() else "default"


class Results:
    def __init__(
        self,
        detector: Engine,
        selection: Selection,
        style: Format,
        output: Path | None,
        report: Path | None,
        resume: bool,
    ) -> None:
        self.outcomes: set[str] = set()  # the summaries' labels, and "error"
        self._style = style
        settings = {
            "model": detector.version,
            "format": type(style).__name__,
            "selection": str(astuple(selection)),
        }
        self._file = ResultsFile(output, settings, resume) if output else None
        self._finished = self._file.finished if self._file else {}
        self._report = Report(report, detector, selection) if report else None
        self._console = Console(stderr=True, soft_wrap=True)
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        self._bar = Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("")
        self._watched: Scan | None = None
        self._files = self._files_done = self._bytes_done = 0
        self._header = "" if self._file and self._file.length else style.header

    def begin(self, sources: list[str], show_progress: bool) -> list[str]:
        """Take over an earlier run's results, and return the sources that are still to do."""
        for conclusions in self._finished.values():
            self._conclude(conclusions, None)
        pending = [source for source in sources if _key(source) not in self._finished]
        self._files = len(pending)
        # Verdicts that scroll by on the same terminal are progress enough.
        scrolling = self._style.wants_verdicts and not self._file and sys.stdout.isatty()
        if show_progress and self._console.is_terminal and not scrolling:
            self._bar.update(self._task, total=sum(map(size_of, pending)) or 1)
            self._show_progress(0)
            self._bar.start()
        return pending

    def watch(self, scan: Scan) -> None:
        """Let the bar move within this recording."""
        self._watched = scan

    def add(self, source: str, item: Verdict | Findings) -> None:
        if isinstance(item, Verdict):
            self._write(self._style.verdict(source, item))
            if self._watched and self._bar.live.is_started and item.end_s % 8 == 0:
                self._show_progress(self._watched.progress * size_of(self._watched.name))
        elif _key(source) not in self._finished:
            self._write(self._style.findings(item))
            if self._file:
                self._file.commit(_key(source), item.conclusions())
            self._conclude(item.conclusions(), item)
            if item.error or item.damage:
                message = (
                    f"error: {item.error}" if item.error else f"warning: {source}: {item.damage}"
                )
                self._console.print(Text(printable(message)))
            self._files_done += 1
            self._bytes_done += size_of(source)
            self._show_progress(0)

    def finish(self) -> None:
        if self._report:
            self._bar.update(self._task, description="Writing the report")
            self._report.write()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if self._file:
            self._file.close()

    def _conclude(self, conclusions: list[Event], findings: Findings | None) -> None:
        self.outcomes |= {event.get("label", "error") for event in conclusions}
        if self._report:
            self._report.add(conclusions, findings)

    def _show_progress(self, partial_bytes: float) -> None:
        files = f"{min(self._files_done, self._files):,} of {self._files:,} files"
        self._bar.update(self._task, completed=self._bytes_done + partial_bytes, description=files)

    def _write(self, text: str) -> None:
        if not text:
            return
        text, self._header = self._header + text, ""
        if self._file:
            self._file.write(text)
        elif self._bar.live.is_started and sys.stdout.isatty():
            self._console.print(Text.from_ansi(text.removesuffix("\n")))
        else:
            encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
            sys.stdout.buffer.write(text.encode(encoding, "backslashreplace"))
            sys.stdout.buffer.flush()


def _key(source: str) -> str:
    """The same for a recording however its path was typed."""
    return str(Path(source).absolute())
