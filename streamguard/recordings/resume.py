"""Which of today's recordings an earlier run has finished, wherever they have moved since."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streamguard.audio.recording import call_of, file_of, size_of
from streamguard.recordings.findings import Fingerprint
from streamguard.recordings.journal import Entry, place_of


@dataclass(frozen=True, slots=True)
class Plan:
    kept: dict[Entry, Path]  # with where each recording is now, or was last
    pending: list[str]


def plan_resuming(entries: Sequence[Entry], sources: Sequence[str]) -> Plan:
    """A recording that failed or has changed is scanned again, and its entry is dropped."""
    if not entries:
        return Plan({}, list(sources))
    unclaimed = dict.fromkeys(entries)
    claims: dict[str, Entry] = {}

    def claim(source: str, entry: Entry | None) -> None:
        if entry in unclaimed and source not in claims:
            claims[source] = entry
            del unclaimed[entry]

    places = {source: place_of(source) for source in sources}
    beside_results = {entry.places[-1]: entry for entry in entries}
    for source, place in places.items():
        entry = beside_results.get(place)
        # If the original is still there and this differs, only the results were moved.
        if entry and (entry.failed or not _exists(entry.places[0]) or _still_holds(entry, source)):
            claim(source, entry)
    originals = {entry.places[0]: entry for entry in unclaimed}
    for source, place in places.items():
        claim(source, originals.get(place))
    moved = _Moved([entry for entry in unclaimed if not any(map(_exists, entry.places))])
    for source in sources:
        if source not in claims:
            claim(source, moved.take(source))
    done = {entry: source for source, entry in claims.items() if _still_holds(entry, source)}
    files = {file_of(str(place)) for place in places.values()}
    kept = {
        entry: places[done[entry]] if entry in done else _last_seen(entry)
        for entry in entries
        if entry in done or (entry in unclaimed and not _is_retried(entry, files))
    }
    return Plan(kept, [source for source in sources if claims.get(source) not in done])


class _Moved:
    """Entries whose files are gone. Without content to go by, the name as typed must do."""

    def __init__(self, entries: list[Entry]) -> None:
        self._by_name = {e.source: e for e in entries if e.failed or not e.fingerprint}
        self._by_content = defaultdict[tuple[str, str], list[Entry]](list)
        self._sizes = set()
        for entry in reversed(entries):
            if entry.fingerprint:
                self._sizes.add(entry.fingerprint.size)
                for call in {"", entry.source.rpartition("#")[2]}:  # it may name one in a capture
                    self._by_content[entry.fingerprint.sha256, call].append(entry)

    def take(self, source: str) -> Entry | None:
        if source in self._by_name or size_of(source) not in self._sizes:
            return self._by_name.get(source)
        now = Fingerprint.of(file_of(source))
        alike = self._by_content.get((now.sha256, call_of(source))) if now else None
        return alike.pop() if alike else None


def _exists(place: Path) -> bool:
    return os.path.lexists(file_of(str(place)))


def _last_seen(entry: Entry) -> Path:
    return next(filter(_exists, reversed(entry.places)), entry.places[0])


def _is_retried(entry: Entry, files: set[Path]) -> bool:
    """For a folder or capture that failed as a whole. If it still does, that is reported again."""
    return entry.failed and ((place := _last_seen(entry)) in files or place.is_dir())


def _still_holds(entry: Entry, source: str) -> bool:
    if entry.failed:
        return False
    return not entry.fingerprint or entry.fingerprint.matches(file_of(source), trust_time=True)
