"""A results file that can be resumed after a kill, with no recording lost or doubled.

Beside FILE, FILE.progress has a line of settings and then one for each finished recording, with
FILE's length and checksum at that point. Whatever follows the last is cut off on resuming.
"""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from streamguard.errors import StreamguardError
from streamguard.recordings.findings import Findings, Fingerprint
from streamguard.recordings.formats import Format

FORMAT_VERSION = 2
REMEDY = "choose another --output, or start again with --overwrite"

Line = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A recording that an earlier run finished."""

    source: str  # as it was typed
    places: tuple[Path, ...]  # where it was, and where it is if it moved with the results
    fingerprint: Fingerprint | None
    failed: bool
    model: str
    offset: int  # of its line in the journal
    rows: range  # its bytes in the results


class ResultsFile:
    """Nothing is changed until `begin`."""

    def __init__(self, path: Path, style: Format, settings: Line, resume: bool) -> None:
        self.entries: list[Entry] = []
        self._path = path.resolve()
        self._journal_path = journal_of(path)
        self._style = style
        settings = {"format": type(style).__name__} | settings
        self._opening: Line = {"format": FORMAT_VERSION, "settings": settings}
        self._opening["scan"] = uuid.uuid4().hex
        self._saved: Line = {}
        self._end: _Mark | None = None  # of a journal that can be added to as it is
        self._writer: _Writer | None = None
        self._lock = FileLock(path.with_name(f".{path.name}.lock"))
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise StreamguardError(f"another scan is writing {path}; let it finish") from None
        try:
            if resume and path.exists():
                self._finish_replacing()
                self._recover()
        except BaseException:
            self.close()
            raise

    @property
    def scan_id(self) -> str:
        """The same through every resumption."""
        return str(self._opening["scan"])

    def findings(self, entries: Sequence[Entry]) -> Iterator[Findings]:
        for entry, line in zip(entries, self._lines(entries), strict=True):
            yield Findings.from_events(line["events"], entry.model, entry.fingerprint)

    def begin(self, kept: Sequence[Entry]) -> None:
        """Go on after the `kept` entries. The rows of the others are removed."""
        if not self._saved:
            for path in (self._journal_path, self._path):
                _draft_of(path).unlink(missing_ok=True)
        elif self._end is None or len(kept) < len(self.entries):
            self._end = self._rewrite(kept)
        self._writer = _Writer(self._path, self._journal_path, self._end or _Mark())
        if self._end is None:
            self._writer.write(self._style.header)
            self._writer.commit(self._opening)
        self.entries = []

    def write(self, text: str) -> None:
        assert self._writer
        self._writer.write(text)

    def commit(self, findings: Findings) -> None:
        assert self._writer
        path = Path(findings.source).absolute()
        line = {
            "source": str(path),
            "model": findings.model,
            "file": findings.fingerprint and astuple(findings.fingerprint),
            "events": findings.events(),
        }
        if path.drive == self._path.drive:
            line["relative"] = os.path.relpath(path, self._journal_path.parent)
        self._writer.commit(line)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)

    def _recover(self) -> None:
        """Take over the journal's whole lines, if the file bears them out."""
        try:
            with self._journal_path.open("rb") as journal, self._path.open("rb") as results:
                self._saved = json.loads(journal.readline())
                self._check_settings()
                self._opening["scan"] = self._saved.get("scan", self.scan_id)
                end = _Mark(journal.tell())
                header = (
                    self._verified(results, self._saved, end) if "length" in self._saved else None
                )
                while (text := journal.readline()).endswith(b"\n"):
                    line, start = self._upgraded(json.loads(text)), end.length
                    self._verified(results, line, end)
                    self.entries.append(self._entry(line, end.journal, range(start, end.length)))
                    end.journal = journal.tell()
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise StreamguardError(
                f"{self._journal_path} is missing or damaged; {REMEDY}"
            ) from error
        self._end = end if header == self._style.header.encode() else None

    def _check_settings(self) -> None:
        if self._saved["format"] > FORMAT_VERSION:
            raise StreamguardError(
                f"{self._path} was begun by a later release; upgrade streamguard"
            )
        wanted = self._opening["settings"]
        if (saved := {key: self._saved["settings"].get(key) for key in wanted}) != wanted:
            raise StreamguardError(
                f"{self._path} was begun with {json.dumps(saved)}; repeat those settings, {REMEDY}"
            )

    def _verified(self, results: BinaryIO, line: Line, end: _Mark) -> bytes:
        """The next bytes of the results, over which `end` is moved."""
        end.add(data := results.read(line["length"] - end.length))
        if (end.length, end.crc32) != (line["length"], line["crc32"]):
            raise StreamguardError(f"{self._path} was edited after the scan; {REMEDY}")
        return data

    def _upgraded(self, line: Line) -> Line:
        """Format 1 had one model for the whole scan, and kept neither segments nor fingerprints."""
        if self._saved["format"] == 1:
            line |= {"events": line.pop("conclusions"), "model": self._saved["settings"]["model"]}
        return line

    def _entry(self, line: Line, offset: int, rows: range) -> Entry:
        places = [Path(line["source"])]
        if "relative" in line:
            places.append(self._journal_path.parent / line["relative"])
        last = line["events"][-1]
        fingerprint = Fingerprint(*line["file"]) if line.get("file") else None
        failed = last["type"] == "error"
        where = tuple(dict.fromkeys(map(place_of, places)))
        return Entry(last["source"], where, fingerprint, failed, line["model"], offset, rows)

    def _lines(self, entries: Sequence[Entry]) -> Iterator[Line]:
        if not entries:
            return
        with self._journal_path.open("rb") as journal:
            for entry in entries:
                journal.seek(entry.offset)
                yield self._upgraded(json.loads(journal.readline()))

    def _rewrite(self, kept: Sequence[Entry]) -> _Mark:
        """Write both files anew in today's format, and only then put them in place."""
        drafts = _draft_of(self._path), _draft_of(self._journal_path)
        writer = _Writer(*drafts, _Mark())
        try:
            shutil.copymode(self._path, drafts[0])
            shutil.copymode(self._journal_path, drafts[1])
            writer.write(self._style.header)
            writer.commit(self._opening)
            with self._path.open("rb") as results:
                for entry, line in zip(kept, self._lines(kept), strict=True):
                    results.seek(entry.rows.start)
                    writer.write(self._style.upgraded(results.read(len(entry.rows)).decode()))
                    writer.commit(line)
        finally:
            writer.close()
        drafts[0].replace(self._path)
        self._finish_replacing()
        return writer.end

    def _finish_replacing(self) -> None:
        """A draft of the journal alone means that the results have already been replaced."""
        draft = _draft_of(self._journal_path)
        if draft.exists() and not _draft_of(self._path).exists():
            draft.replace(self._journal_path)


@dataclass(slots=True)
class _Mark:
    journal: int = 0
    length: int = 0
    crc32: int = 0

    def add(self, data: bytes) -> None:
        self.length += len(data)
        self.crc32 = zlib.crc32(data, self.crc32)


class _Writer:
    """Both files, cut off at `end` and added to from there."""

    def __init__(self, results: Path, journal: Path, end: _Mark) -> None:
        self.end = end
        self._results = _open_cut(results, end.length)
        self._journal = _open_cut(journal, end.journal)

    def write(self, text: str) -> None:
        self._results.write(data := text.encode(errors="backslashreplace"))
        self.end.add(data)

    def commit(self, line: Line) -> None:
        self._results.flush()
        mark = {"length": self.end.length, "crc32": self.end.crc32}
        self.end.journal += self._journal.write(f"{json.dumps(line | mark)}\n".encode())
        self._journal.flush()

    def close(self) -> None:
        self._results.close()
        self._journal.close()


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.progress")


def place_of(path: str | Path) -> Path:
    """The same for a recording however the way to its folder was typed."""
    return Path(path).parent.resolve() / Path(path).name


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def _open_cut(path: Path, length: int) -> BinaryIO:
    file = path.open("ab")
    os.ftruncate(file.fileno(), length)
    return file
