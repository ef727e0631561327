"""Opening a file, bytes or a pipe with FFmpeg, so that nothing else is ever read."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import av

from streamguard.audio.codecs.table import CODECS, Codec
from streamguard.audio.containers.parts import WAVES, Part, ends_with_its_sound, find_parts
from streamguard.audio.source import read_live
from streamguard.errors import AudioError

STANDARD_INPUT = "-"
HEAD_BYTES = 4096

VOX = Codec("adpcm_ima_oki", 8000)
# Asterisk's headerless recordings: the extension is all that names the coding and the rate.
HEADERLESS = {
    **dict.fromkeys((".ulaw", ".ul", ".ulw", ".mu"), CODECS["ulaw"]),
    **dict.fromkeys((".alaw", ".al", ".alw"), CODECS["alaw"]),
    **{f".sln{name[4:]}": codec for name, codec in CODECS.items() if name.startswith("slin")},
    **{f".{name}": CODECS[name] for name in ("gsm", "g722", "g729")},
    ".vox": VOX,
}

LIST_MARKS = (b"ffconcat", b"#EXTM3U")
# Demuxers that read other files or addresses, and those that would have to guess a rate.
_BARRED = r"concat|hls|dash|imf|sdp|rtp|rtsp|sap|lavfi|vobsub|image2|[suf]\d+([lb]e)?|(mu|a)law|sln"
DEMUXERS = ",".join(name for name in av.formats_available if not re.fullmatch(_BARRED, name))


class Origin:
    """Where a recording's bytes come from. With `content`, `path` only gives the extension."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.headerless = HEADERLESS.get(path.suffix.lower())
        self._path, self._content = path, content
        self._pipe: _Pipe | None = None
        with _explained():
            if content is None and (str(path) == STANDARD_INPUT or not path.is_file()):
                self._pipe = _Pipe(path)
                self.head = self._pipe.head()
                self.parts = [Part(0, 0, ends_with_its_sound(self.head))]
            else:
                with self.bytes() as file:
                    self.head, self.parts = file.read(HEAD_BYTES), find_parts(file)
        if not self.head:
            raise AudioError("the file is empty (0 bytes); record or copy it again")
        if self.head.startswith(LIST_MARKS):
            raise AudioError("it is a list of other files, not a recording; scan those files")

    @property
    def repeatable(self) -> bool:
        return self._pipe is None

    def bytes(self) -> BinaryIO:
        """The whole file, from its start."""
        if self._pipe:
            return self._pipe.file
        return self._path.open("rb") if self._content is None else io.BytesIO(self._content)

    def open(self, part: Part) -> av.container.InputContainer:
        options = {"protocol_whitelist": "none"}
        if self.head.startswith(WAVES):
            options["ignore_length"] = str(int(part.stale))
            # FFmpeg's search for DTS among PCM would take a fifth of a short file's scan.
            options["max_probe_packets"] = "4"
        file: Any = self._pipe
        if self._content is not None:
            file = io.BytesIO(self._content[part.start : part.end])
        elif not self._pipe:
            # Not a Python file: an interrupt during its read would look like the end of the audio.
            options["protocol_whitelist"] = "file,subfile"
            file = f"file:{self._path}"
            if len(self.parts) > 1:
                file = f"subfile,,start,{part.start},end,{part.end},,:{file}"
        demuxer = None
        if self.headerless == VOX:  # FFmpeg has only its decoder; a byte holds two samples
            demuxer, options["sample_rate"] = "u8", str(VOX.rate // 2)
        elif self.headerless:
            demuxer = str(self.headerless.coding)
            if self.headerless.is_pcm:
                options["sample_rate"] = str(self.headerless.rate)
        else:
            options["format_whitelist"] = DEMUXERS
        with _explained():
            opened = av.open(file, "r", format=demuxer, container_options=options)
        return cast(av.container.InputContainer, opened)


class _Pipe:
    """Gives FFmpeg whatever has arrived, so that verdicts are live."""

    def __init__(self, path: Path) -> None:
        file = sys.stdin.buffer if str(path) == STANDARD_INPUT else path.open("rb")
        self.file = cast(io.BufferedReader, file)

    def head(self) -> bytes:
        return self.file.peek(HEAD_BYTES)

    def read(self, count: int) -> bytes:
        return read_live(self.file, count)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AudioError(f"{error.strerror}; check the path and its permissions") from error
    except av.FFmpegError as error:
        raise AudioError(
            f"not readable as audio ({error.strerror}); export it as WAV or FLAC, or pipe raw PCM "
            "to `scan - --rate HZ`"
        ) from error
