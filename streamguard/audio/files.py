"""Recordings, decoded piece by piece in constant memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import av
import numpy as np
from numpy.typing import NDArray

from streamguard.errors import AudioError

PIECE_SAMPLES = 1 << 16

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
    """The first sound track of a file. Use it in a `with` statement."""

    def __init__(self, path: Path) -> None:
        options = {"protocol_whitelist": "file"}  # a playlist must not make us open a URL
        coding, rate = HEADERLESS.get(path.suffix.lower(), (None, None))
        if rate:
            options["sample_rate"] = str(rate)
        try:
            if path.is_file() and path.stat().st_size == 0:
                raise AudioError("the file is empty (0 bytes); record or copy it again")
            self._container = av.open(
                f"file:{path}", format=coding, container_options=options, metadata_errors="replace"
            )
        except OSError as error:
            raise AudioError(f"{error.strerror}; check the path and its permissions") from error
        except av.FFmpegError as error:
            raise AudioError(
                f"not readable as audio ({error.strerror}); export it again as WAV or FLAC"
            ) from error
        tracks = self._container.streams.audio
        if not tracks or not tracks[0].codec_context or not tracks[0].rate:
            self._container.close()
            raise AudioError("the file has no readable sound track; export it again as WAV or FLAC")
        self._track = tracks[0]
        self.sample_rate: int = self._track.rate
        self.channels: int = self._track.channels
        self.lost_s = 0.0
        """Seconds of packets so far that were too damaged to decode."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def pieces(self) -> Iterator[NDArray[np.float32]]:
        """Yield (channels, samples) arrays from start to end."""
        layout, source, converter = self._track.layout, None, av.AudioResampler()
        empty = True
        for frame in self._frames():
            # Joined recordings can change their rate or layout part-way.
            if source != (current := (frame.format.name, frame.layout.name, frame.sample_rate)):
                if source:
                    yield from self._arrays(converter.resample(None))
                source = current
                converter = av.AudioResampler("flt", layout, self.sample_rate, PIECE_SAMPLES)
            empty = empty and not frame.samples
            yield from self._arrays(converter.resample(frame))
        if empty:
            raise AudioError("the file holds no audio (0 samples); record or copy it again")
        yield from self._arrays(converter.resample(None))

    def _arrays(self, frames: list[av.AudioFrame]) -> Iterator[NDArray[np.float32]]:
        for frame in frames:
            yield np.asarray(frame.to_ndarray(), np.float32).reshape(-1, self.channels).T

    def _frames(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self._container.demux(self._track):
                try:
                    yield from self._track.decode(packet)
                except av.InvalidDataError:
                    self.lost_s += float((packet.duration or 0) * (packet.time_base or 0))
        except av.FFmpegError as error:
            raise AudioError(
                f"the file is damaged part-way ({error.strerror}); copy or export it again"
            ) from error
