"""A recording as a whole: every sound track that a name stands for.

The name is a path or, for one call in a packet capture, PATH#CALL.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from streamguard.audio.captures.calls import read_capture
from streamguard.audio.captures.frames import is_capture
from streamguard.audio.containers.opening import Origin
from streamguard.audio.files import AudioFile
from streamguard.audio.source import Source
from streamguard.errors import AudioError

MOST_TRACKS = 64
LISTED_CALLS = 5


@dataclass(frozen=True, slots=True)
class Recording:
    """Its channels are numbered through the tracks, each of which has its own rate and length."""

    tracks: Sequence[Source]

    @property
    def channels(self) -> int:
        return sum(track.channels for track in self.tracks)

    @property
    def expected_s(self) -> float | None:
        return max(track.expected_s or 0 for track in self.tracks) or None

    @property
    def damage(self) -> str | None:
        return next((track.damage for track in self.tracks if track.damage), None)


def open_recordings(name: str, content: bytes | None = None) -> dict[str, Recording]:
    """The one in a sound file, or each call in a capture, by their names.

    With `content`, nothing is read from disk and `name` only gives the extension.
    """
    origin = Origin(Path(name), content)
    if is_capture(origin.head):
        calls = _calls(origin) if content or not origin.repeatable else _calls_on_disk(Path(name))
        return {f"{name}#{call}": _afresh(legs) for call, legs in calls.items()}
    first = AudioFile(origin)
    if first.tracks > MOST_TRACKS:
        raise AudioError(f"it has {first.tracks} sound tracks; export at most {MOST_TRACKS}")
    return {name: Recording([first, *(AudioFile(origin, n) for n in range(1, first.tracks))])}


def open_recording(name: str, content: bytes | None = None) -> Recording:
    """For a name that stands for exactly one."""
    if content is None and (call := call_of(name)):
        if not (legs := _calls_on_disk(file_of(name)).get(call)):
            raise AudioError("the capture holds no such call; scan the whole file to list them")
        return _afresh(legs)
    if len(found := open_recordings(name, content)) > 1:
        names = ", ".join(list(found)[:LISTED_CALLS]) + ", ..." * (len(found) > LISTED_CALLS)
        raise AudioError(f"it holds {len(found)} calls; name one of them: {names}")
    return next(iter(found.values()))


def names_in(name: str) -> list[str]:
    """Those of a capture's calls. Any other name stands for itself, as does one that will fail."""
    try:
        return (
            [f"{name}#{call}" for call in _calls_on_disk(Path(name))]
            if _is_capture(name)
            else [name]
        )
    except AudioError:
        return [name]


def call_of(name: str) -> str:
    """Empty for the name of a whole file."""
    file, _, call = name.rpartition("#")
    return call if file and not os.path.lexists(name) and _is_capture(file) else ""


def file_of(name: str) -> Path:
    """The file that holds the recording with this name."""
    return Path(name.rpartition("#")[0] if call_of(name) else name)


def size_of(name: str) -> int:
    try:
        return file_of(name).stat().st_size
    except OSError:
        return 0  # the scan will say what is wrong


def _is_capture(name: str) -> bool:
    try:
        if not Path(name).is_file():
            return False
        with Path(name).open("rb") as file:
            return is_capture(file.read(4))
    except OSError:
        return False


def _calls_on_disk(path: Path) -> dict[str, list[Source]]:
    status = path.stat()
    return _latest_calls(path.absolute(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=1)  # its calls are opened one after another
def _latest_calls(path: Path, size: int, changed_ns: int) -> dict[str, list[Source]]:
    return _calls(Origin(path))


def _calls(origin: Origin) -> dict[str, list[Source]]:
    """A call's name is a stranger's text, so it is quoted to be harmless in a path."""
    with origin.bytes() as file:
        calls = read_capture(file)
    return {
        quote(call.name, safe="/:@[]", errors="backslashreplace").replace("/", ","): call.legs
        for call in calls
    }


def _afresh(legs: list[Source]) -> Recording:
    return Recording([leg.reopened() or leg for leg in legs])
