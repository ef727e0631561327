"""Finding the recordings in folders."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from streamguard.audio.files import HEADERLESS
from streamguard.errors import AudioError

SOUND = ".aac .aif .aifc .aiff .amr .au .awb .caf .flac .m4a .m4b .mka .mp2 .mp3 .oga .ogg .opus"
MORE_SOUND = ".rf64 .sph .spx .w64 .wav .wav49 .wave .weba .wma .wv"
VIDEO = ".3gp .avi .m4v .mkv .mov .mp4 .mpg .webm .wmv"
EXTENSIONS = frozenset([*f"{SOUND} {MORE_SOUND} {VIDEO}".split(), *HEADERLESS])


def find_recordings(path: str, on_error: Callable[[str, AudioError], None]) -> Iterator[str]:
    """`path` itself, or for a folder its recordings at any depth, in order of name.

    Hidden files and folders, such as the `._` files of macOS, are passed over.
    """
    if not Path(path).is_dir():
        yield path
        return

    def unreadable(error: OSError) -> None:
        message = f"{error.filename}: {error.strerror}; check its permissions"
        on_error(error.filename, AudioError(message))

    found = False
    for folder, folders, names in os.walk(path, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if Path(name).suffix.lower() in EXTENSIONS and not name.startswith("."):
                found = True
                yield str(Path(folder, name))
    if not found:
        message = f"{path}: no recordings in this folder; name files with other extensions directly"
        on_error(path, AudioError(message))
