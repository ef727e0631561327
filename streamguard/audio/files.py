"""Recordings, decoded piece by piece in constant memory."""

import io
from collections.abc import Generator, Iterator
from pathlib import Path

import av
import numpy as np

from streamguard.audio.samples import check_rate
from streamguard.audio.source import NO_AUDIO, Piece
from streamguard.audio.timing import clock
from streamguard.errors import AudioError

STANDARD_INPUT = "-"
FILE_PIECE_S, PIPE_PIECE_S = 8, 0.25
SHORTEST_LOSS_S = 0.25  # less is a broken last frame, codec delay or clock jitter
LONGEST_GAP_S = 3600  # a greater jump is a broken timestamp
# These state their length exactly; other formats estimate it from the bit rate.
EXACT_LENGTH = {"flac", "mov", "aiff"}

# Asterisk's headerless recordings: the extension is all that names the coding and the rate.
HEADERLESS = {
    ".ulaw": ("mulaw", 8000),
    ".alaw": ("alaw", 8000),
    ".sln": ("s16le", 8000),
    ".sln16": ("s16le", 16000),
    ".gsm": ("gsm", 8000),
    ".g722": ("g722", 16000),
}


class AudioFile:
    """The first sound track of a file, as a source. Damaged parts come as lost pieces."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        """With `content`, nothing is read from disk and `path` only gives the extension."""
        self._path, self._content = path, content
        self._container = _open(path, content)
        self._repeatable = content is not None or (str(path) != STANDARD_INPUT and path.is_file())
        tracks = self._container.streams.audio
        if not tracks or not tracks[0].codec_context or not tracks[0].channels:
            raise AudioError("it has no readable sound track; export it again as WAV or FLAC")
        self._track = track = tracks[0]
        self.sample_rate = check_rate(track.rate)
        self.channels: int = track.channels
        self.expected_s = float((track.duration or 0) * (track.time_base or 0)) or None
        self.damage: str | None = None
        self._piece = round(self.sample_rate * (FILE_PIECE_S if self._repeatable else PIPE_PIECE_S))
        self._position_s = self._undecoded_s = 0.0
        self._queue = av.AudioFifo()

    def reopened(self) -> "AudioFile | None":
        return AudioFile(self._path, self._content) if self._repeatable else None

    def pieces(self) -> Generator[Piece]:
        layout, form, converter = self._track.layout, None, av.AudioResampler()
        next_s: float | None = None
        with self._container:
            for frame in self._frames():
                gap_s = 0.0 if next_s is None or frame.time is None else frame.time - next_s
                gap_s = max(
                    self._undecoded_s, gap_s if SHORTEST_LOSS_S < gap_s < LONGEST_GAP_S else 0
                )
                # Joined recordings can change their rate or layout part-way.
                current = (frame.format.name, frame.layout.name, frame.sample_rate)
                if gap_s or form != current:
                    yield from self._converted(converter, None)
                    yield from self._lose(gap_s)
                    form, self._queue = current, av.AudioFifo()
                    # Only the garbage collector frees it, so it must hold no threads or pieces.
                    converter = av.AudioResampler("flt", layout, self.sample_rate, threads=1)
                length_s = frame.samples / frame.sample_rate
                next_s = None if frame.time is None else frame.time + length_s
                self._position_s += length_s
                yield from self._converted(converter, frame)
            if not self._position_s:
                raise AudioError(self.damage or NO_AUDIO)
            yield from self._converted(converter, None)
            if self.expected_s and self._container.format.name.split(",")[0] in EXACT_LENGTH:
                self._undecoded_s = min(self.expected_s - self._position_s, LONGEST_GAP_S)
            if self._undecoded_s > SHORTEST_LOSS_S:
                yield from self._lose(self._undecoded_s)

    def _converted(
        self, converter: av.AudioResampler, frame: av.AudioFrame | None
    ) -> Iterator[Piece]:
        """Whole pieces, and without a frame also the rest."""
        for converted in converter.resample(frame):
            converted.pts = None  # or the queue would refuse a jump in time
            self._queue.write(converted)
        while part := self._queue.read(self._piece, partial=frame is None):
            yield Piece(np.asarray(part.to_ndarray(), np.float32).reshape(-1, self.channels).T)

    def _lose(self, seconds: float) -> Iterator[Piece]:
        if seconds > SHORTEST_LOSS_S:
            self._note_damage(f"{seconds:.1f} s of audio are missing or damaged")
        self._position_s += seconds
        self._undecoded_s = 0.0
        count = round(seconds * self.sample_rate)
        for start in range(0, count, self._piece):
            yield Piece(
                np.zeros((self.channels, min(self._piece, count - start)), np.float32),
                "the file is damaged",
            )

    def _frames(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self._container.demux(self._track):
                try:
                    yield from self._track.decode(packet)
                except av.FFmpegError:
                    self._undecoded_s += float((packet.duration or 0) * (packet.time_base or 0))
        except av.FFmpegError as error:
            self._note_damage(f"reading failed ({error.strerror})")

    def _note_damage(self, what: str) -> None:
        place = clock(self._position_s)
        self.damage = (
            self.damage or f"{what}, at or before {place}; copy or export the recording again"
        )


def _open(path: Path, content: bytes | None) -> av.container.InputContainer:
    url = "pipe:0" if str(path) == STANDARD_INPUT else f"file:{path}"
    # A playlist must not reach the network, nor an uploaded one the disk.
    options = {"protocol_whitelist": url.partition(":")[0] if content is None else "none"}
    coding, rate = HEADERLESS.get(path.suffix.lower(), (None, None))
    if rate:
        options["sample_rate"] = str(rate)
    try:
        if content == b"" or (content is None and path.is_file() and not path.stat().st_size):
            raise AudioError("the file is empty (0 bytes); record or copy it again")
        file = url if content is None else io.BytesIO(content)
        return av.open(
            file, "r", format=coding, container_options=options, metadata_errors="replace"
        )
    except OSError as error:
        raise AudioError(f"{error.strerror}; check the path and its permissions") from error
    except av.FFmpegError as error:
        raise AudioError(
            f"not readable as audio ({error.strerror}); export it as WAV or FLAC, or pipe raw PCM "
            "to `scan - --rate HZ`"
        ) from error
