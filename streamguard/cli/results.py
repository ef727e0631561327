"""Where the results of `scan` go: standard output or a file, a report, and a progress bar."""

import sys
import uuid
from dataclasses import astuple, dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from streamguard.audio.recording import file_of, size_of
from streamguard.cli.options import check_outputs
from streamguard.engine.core import Engine
from streamguard.errors import StreamguardError
from streamguard.output.text import printable
from streamguard.recordings.channels import Selection
from streamguard.recordings.findings import Findings
from streamguard.recordings.formats import Format
from streamguard.recordings.journal import REMEDY, Entry, ResultsFile, journal_of
from streamguard.recordings.report.destination import Destination
from streamguard.recordings.report.gather import Report
from streamguard.recordings.resume import plan_resuming
from streamguard.recordings.scan import Scan
from streamguard.results import Verdict


@dataclass(frozen=True, slots=True)
class Outputs:
    """The files that a scan was asked to write."""

    results: Path | None
    report: Destination | None
    resume: bool
    overwrite: bool

    def check(self, sources: list[str]) -> None:
        """Before any work is done. A resumed scan's report is checked once its journal is read."""
        check_outputs([self.results], self.resume or self.overwrite, "--resume or --overwrite")
        reports = self.report.paths if self.report else []
        check_outputs(reports, self.resume or self.overwrite)
        for path in filter(None, (self.results, *reports[:1])):
            if path.is_dir():
                raise StreamguardError(f"{path} is a folder; give the name of a file")
            if path.is_file() and any(size_of(s) and path.samefile(file_of(s)) for s in sources):
                raise StreamguardError(f"{path} is one of the recordings; choose another name")

    def includes(self, path: Path) -> bool:
        own = [self.results, journal_of(self.results)] if self.results else []
        own += self.report.paths if self.report else []
        return any(path.absolute().is_relative_to(each.absolute()) for each in own)


class Results:
    def __init__(
        self, engine: Engine, selection: Selection, style: Format, outputs: Outputs
    ) -> None:
        self.outcomes: set[str] = set()  # the summaries' labels, and "error"
        self.wants_fingerprints = bool(outputs.results or outputs.report)
        self._style = style
        self._outputs = outputs
        self._model = engine.version
        self._file = self._report = None
        if outputs.results:
            settings = {"selection": str(astuple(selection)), "spoof_at": engine.spoof_at}
            self._file = ResultsFile(outputs.results, style, settings, outputs.resume)
        self._scan_id = self._file.scan_id if self._file else uuid.uuid4().hex
        if outputs.report:
            self._report = Report(outputs.report, engine, selection, self._scan_id)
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
        self._header = "" if self._file else style.header

    def begin(
        self, sources: list[str], problems: dict[str, str], model_was_named: bool
    ) -> list[str]:
        """Take over an earlier run's results, and return the sources that are still to do."""
        report, pending = self._outputs.report, sources
        if report and self._outputs.resume and not report.belongs_to(self._scan_id):
            check_outputs(report.paths, self._outputs.overwrite)
        if self._file:
            plan = plan_resuming(self._file.entries, [*sources, *problems])
            self._check_model(list(plan.kept), model_was_named)
            earlier = self._file.findings(list(plan.kept))
            for findings, place in zip(earlier, plan.kept.values(), strict=True):
                self._conclude(findings, place)
            self._file.begin(list(plan.kept))
            pending = [source for source in plan.pending if source not in problems]
        self._files = len(pending)
        # Verdicts that scroll by on the same terminal are progress enough.
        scrolling = self._style.wants_verdicts and not self._file and sys.stdout.isatty()
        if "-" not in sources and self._console.is_terminal and not scrolling:
            self._bar.update(self._task, total=sum(map(size_of, pending)) or 1)
            self._show_progress(0)
            self._bar.start()
        for source, problem in problems.items():
            self.add(source, Findings(source, error=problem))
        return pending

    def watch(self, scan: Scan) -> None:
        """Let the bar move within this recording."""
        self._watched = scan

    def add(self, source: str, item: Verdict | Findings) -> None:
        if isinstance(item, Verdict):
            self._write(self._style.verdict(source, item))
            if self._watched and self._bar.live.is_started and item.end_s % 8 == 0:
                self._show_progress(self._watched.progress * size_of(self._watched.name))
        else:
            self._write(self._style.findings(item))
            if self._file:
                self._file.commit(item)
            self._conclude(item, Path(source))
            if item.error or item.damage:
                message = (
                    f"error: {item.error}" if item.error else f"warning: {source}: {item.damage}"
                )
                self.tell(message)
            self._files_done += 1
            self._bytes_done += size_of(source)
            self._show_progress(0)

    def tell(self, message: str) -> None:
        self._console.print(Text(printable(message)))

    def finish(self) -> None:
        if self._report:
            self._bar.update(self._task, description="Writing the report")
            self._report.write()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if self._file:
            self._file.close()

    def _check_model(self, entries: list[Entry], was_named: bool) -> None:
        used = [entry.model for entry in entries if entry.model]
        if not used or used[-1] == self._model:
            return
        if was_named and _names(used[-1]) != _names(self._model):
            raise StreamguardError(
                f"{self._outputs.results} was begun with the model {used[-1]}; name that one, "
                f"leave out --model, {REMEDY}"
            )
        self.tell(
            f"note: the results so far are from the model {used[-1]}; going on with {self._model}"
        )

    def _conclude(self, findings: Findings, place: Path) -> None:
        self.outcomes |= {summary.label for summary in findings.summaries} or {"error"}
        if self._report:
            self._report.add(findings, place)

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


def _names(version: str) -> list[str]:
    """Without the checksums, which change from one release to the next."""
    return [member.rpartition(" ")[0] for member in version.split(" + ")]
