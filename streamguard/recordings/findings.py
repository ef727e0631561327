"""Everything found in one recording, in a form that can be stored or sent between processes."""

import hashlib
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Self

from streamguard.output.events import Event, error_event, events
from streamguard.recordings.scan import Scan
from streamguard.results import Segment, Summary


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Of a file as it was when its scan began."""

    size: int
    modified_ns: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None for a pipe, or a file that cannot be read."""
        try:
            if not path.is_file():
                return None
            status = path.stat()
            digest = _sha256(path.absolute(), status.st_size, status.st_ctime_ns)
        except OSError:
            return None
        return cls(status.st_size, status.st_mtime_ns, digest)

    def matches(self, path: Path, trust_time: bool = False) -> bool:
        """With `trust_time`, a file of the same size and age is not read again."""
        try:
            status = path.stat()
        except OSError:
            return False
        if status.st_size != self.size:
            return False
        if trust_time and status.st_mtime_ns == self.modified_ns:
            return True
        return (now := self.of(path)) is not None and now.sha256 == self.sha256


@lru_cache(maxsize=1)  # a capture is asked about once for each of its calls
def _sha256(path: Path, size: int, changed_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, slots=True)
class Findings:
    source: str
    summaries: tuple[Summary, ...] = ()
    segments: tuple[Segment, ...] = ()
    damage: str | None = None
    error: str | None = None
    model: str = ""
    fingerprint: Fingerprint | None = None

    @classmethod
    def of(cls, scan: Scan, source: str, fingerprint: Fingerprint | None = None) -> Self:
        error = source + str(scan.error).removeprefix(scan.name) if scan.error else None
        results = (*scan.summaries,), (*scan.segments,)
        return cls(source, *results, scan.damage, error, scan.model, fingerprint)

    @classmethod
    def from_events(cls, stored: list[Event], model: str, fingerprint: Fingerprint | None) -> Self:
        last = stored[-1]
        results = _results(Summary, stored), _results(Segment, stored)
        return cls(
            last["source"], *results, last.get("damage"), last.get("message"), model, fingerprint
        )

    def events(self) -> list[Event]:
        """One for each segment and then each summary, or one for the error."""
        if self.error:
            return [error_event(self.source, self.error)]
        damage = {"damage": self.damage} if self.damage else {}
        segments = [events(self.source, segment)[0] for segment in self.segments]
        return segments + [events(self.source, summary)[0] | damage for summary in self.summaries]


def _results[Result: (Segment, Summary)](
    kind: type[Result], stored: list[Event]
) -> tuple[Result, ...]:
    names = {field.name for field in fields(kind) if field.init}
    return tuple(
        kind(**{name: event[name] for name in names & event.keys()})
        for event in stored
        if event["type"] == kind.__name__.lower()
    )
