"""A results file that can be resumed after a kill, with no recording lost or doubled."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from streamguard.errors import StreamguardError
from streamguard.output.events import Event

FORMAT_VERSION = 1


class ResultsFile:
    """Beside FILE, FILE.progress has a line of settings and then one for each finished recording,
    with FILE's length and checksum at that point. Whatever follows the last is cut off on resuming.
    """

    def __init__(self, path: Path, settings: dict[str, Any], resume: bool) -> None:
        self.finished: dict[str, list[Event]] = {}
        self.length = self._checksum = 0
        self._path = path
        self._journal_path = _journal_of(path)
        self._lock = FileLock(path.with_name(f".{path.name}.lock"))
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise StreamguardError(f"another scan is writing {path}; let it finish") from None
        header = _line({"format": FORMAT_VERSION, "settings": settings})
        kept = self._recover(json.loads(header)) if resume and path.exists() else 0
        self._journal = _open_cut(self._journal_path, kept)
        if not kept:
            self._journal.write(header)
            self._journal.flush()
        self._file = _open_cut(path, self.length)

    def write(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        self._file.write(data)
        self.length += len(data)
        self._checksum = zlib.crc32(data, self._checksum)

    def commit(self, source: str, conclusions: list[Event]) -> None:
        self._file.flush()
        mark = {"length": self.length, "crc32": self._checksum}
        self._journal.write(_line({"source": source, "conclusions": conclusions} | mark))
        self._journal.flush()

    def close(self) -> None:
        self._file.close()
        self._journal.close()
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)

    def _recover(self, header: dict[str, Any]) -> int:
        """Take over the journal's whole lines, if the file bears them out; return their length."""
        remedy = "choose another --output, or start again with --overwrite"
        try:
            with self._journal_path.open("rb") as journal, self._path.open("rb") as results:
                saved, kept = json.loads(journal.readline()), journal.tell()
                if saved != header:
                    raise StreamguardError(
                        f"{self._path} was begun with {json.dumps(saved)}; "
                        f"repeat those settings, {remedy}"
                    )
                for line in iter(journal.readline, b""):
                    if not line.endswith(b"\n"):
                        break
                    entry = json.loads(line)
                    checksum = zlib.crc32(
                        results.read(entry["length"] - self.length), self._checksum
                    )
                    if checksum != entry["crc32"]:
                        raise StreamguardError(f"{self._path} was edited after the scan; {remedy}")
                    self.length, self._checksum, kept = entry["length"], checksum, journal.tell()
                    self.finished[entry["source"]] = entry["conclusions"]
                return kept
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise StreamguardError(
                f"{self._journal_path} is missing or damaged; {remedy}"
            ) from error


def settings_of(path: Path) -> dict[str, Any]:
    """Those that the results in `path` were begun with. Damage is reported on resuming."""
    with suppress(OSError, ValueError, KeyError, TypeError), _journal_of(path).open("rb") as file:
        return dict(json.loads(file.readline())["settings"])
    return {}


def _journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.progress")


def _line(value: dict[str, Any]) -> bytes:
    return f"{json.dumps(value)}\n".encode()


def _open_cut(path: Path, length: int) -> BinaryIO:
    file = path.open("ab")
    os.ftruncate(file.fileno(), length)
    return file
