"""Finding the recordings in folders."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamguard.audio.files import HEADERLESS

SOUND = ".aac .aif .aifc .aiff .amr .au .awb .caf .flac .m4a .m4b .mka .mp2 .mp3 .oga .ogg .opus"
MORE_SOUND = ".rf64 .sph .spx .w64 .wav .wav49 .wave .weba .wma .wv"
VIDEO = ".3gp .avi .m4v .mkv .mov .mp4 .mpg .webm .wmv"
EXTENSIONS = frozenset([*f"{SOUND} {MORE_SOUND} {VIDEO}".split(), *HEADERLESS])


def find_all(paths: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Each file and each folder's recordings, once; and a message for each folder at fault."""
    sources: dict[Path, str] = {}
    problems = {}

    def unreadable(error: OSError) -> None:
        problems[error.filename] = f"{error.filename}: {error.strerror}; check its permissions"

    for path in paths:
        found = list(_walk(path, unreadable)) if Path(path).is_dir() else [path]
        if not found:
            message = "no recordings in this folder; name files with other extensions directly"
            problems.setdefault(path, f"{path}: {message}")
        for source in found:
            sources.setdefault(Path(source).absolute(), source)
    return list(sources.values()), problems


def _walk(top: str, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """In order of name, without hidden files and folders such as the `._` files of macOS."""
    for folder, folders, names in os.walk(top, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if Path(name).suffix.lower() in EXTENSIONS and not name.startswith("."):
                yield str(Path(folder, name))
