"""Finding the recordings in folders."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamguard.audio.captures.frames import CAPTURE_EXTENSIONS
from streamguard.audio.containers.opening import HEADERLESS
from streamguard.audio.recording import open_recordings
from streamguard.errors import AudioError

SOUND = ".aac .ac3 .aif .aifc .aiff .amr .au .awb .caf .flac .m4a .m4b .mka .mp2 .mp3 .mp4a .oga"
MORE_SOUND = ".ogg .opus .rf64 .sph .spx .w64 .wav .wav49 .wave .weba .wma .wv"
VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpg .mts .ts .webm .wmv"
# A file with one of these is a recording, and an error if it cannot be read.
EXTENSIONS = frozenset([*f"{SOUND} {MORE_SOUND} {VIDEO}".split(), *HEADERLESS, *CAPTURE_EXTENSIONS])
# Not worth opening, or archives in which FFmpeg may come upon part of a recording.
OTHER = ".7z .csv .gz .html .jpg .json .jsonl .pdf .png .progress .rar .tar .tsv .txt .xml .zip"


def find_all(
    paths: Iterable[str], left_out: Callable[[str], object] = lambda _: None
) -> tuple[list[str], dict[str, str]]:
    """Each file and each folder's recordings, once; and a message for each folder at fault.

    `left_out` is told of whatever else the folders hold, unless it is hidden.
    """
    sources: dict[Path, str] = {}
    problems = {}

    def unreadable(error: OSError) -> None:
        problems[error.filename] = f"{error.filename}: {error.strerror}; check its permissions"

    for path in paths:
        found = list(_walk(path, unreadable, left_out)) if Path(path).is_dir() else [path]
        if not found:
            problems.setdefault(path, f"{path}: no recordings in this folder; check the path")
        for source in found:
            sources.setdefault(Path(source).absolute(), source)
    return list(sources.values()), problems


def _walk(
    top: str, on_error: Callable[[OSError], None], left_out: Callable[[str], object]
) -> Iterator[str]:
    """In order of name, without hidden files and folders such as the `._` files of macOS."""
    for folder, folders, names in os.walk(top, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        links = [name for name in folders if Path(folder, name).is_symlink()]
        for path in (Path(folder, n) for n in sorted(names + links) if not n.startswith(".")):
            if path.name not in links and _is_recording(path):
                yield str(path)
            else:
                left_out(str(path))


def _is_recording(path: Path) -> bool:
    if (extension := path.suffix.lower()) in EXTENSIONS:
        return True
    if extension in OTHER.split() or not path.is_file():
        return False
    try:
        open_recordings(str(path))
    except AudioError:
        return False
    return True
