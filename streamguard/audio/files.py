"""A sound track of a file, decoded piece by piece in constant memory."""

import weakref
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np
from numpy.typing import NDArray

from streamguard.audio.containers.frames import Gatherer, form_of
from streamguard.audio.containers.opening import VOX, Origin
from streamguard.audio.samples import check_rate
from streamguard.audio.source import NO_AUDIO, Piece
from streamguard.audio.timing import clock
from streamguard.errors import AudioError

FILE_PIECE_S, PIPE_PIECE_S = 8, 0.25
SHORTEST_LOSS_S = 0.25  # less is a broken last frame, codec delay or clock jitter
LONGEST_GAP_S = 3600  # a greater jump is a broken timestamp
# These state their length exactly; other formats estimate it from the bit rate.
EXACT_LENGTH = {"flac", "mov", "aiff"}
DAMAGED = "the file is damaged"
COPY_AGAIN = "copy or export the recording again"


class AudioFile:
    """One of the readable sound tracks of a file, as a source. Damage comes as lost pieces."""

    def __init__(self, origin: Path | Origin, track: int = 0) -> None:
        self._origin = origin if isinstance(origin, Origin) else Origin(origin)
        self._number = track
        self._container = self._origin.open(self._origin.parts[0])
        weakref.finalize(self, self._container.close)  # or it waits for the garbage collector
        tracks = _readable(self._container)
        if not tracks:
            raise AudioError("it has no readable sound track; export it again as WAV or FLAC")
        self.tracks = len(tracks) if self._origin.repeatable else 1
        """How many the file has that can be opened."""
        self.sample_rate = check_rate(self._decoder(tracks[track]).sample_rate)
        self.channels: int = tracks[track].codec_context.channels
        self.expected_s = _length_s(tracks[track]) if len(self._origin.parts) == 1 else None
        self.damage: str | None = None
        self._piece_s = FILE_PIECE_S if self._origin.repeatable else PIPE_PIECE_S
        self._width = self.channels
        self._position_s = self._undecoded_s = 0.0
        self._unread: str | None = None  # the cause of a loss of unknown length

    def reopened(self) -> AudioFile | None:
        return AudioFile(self._origin, self._number) if self._origin.repeatable else None

    def pieces(self) -> Generator[Piece]:
        for index, part in enumerate(self._origin.parts):
            try:
                container = self._origin.open(part) if index else self._container
            except AudioError:
                self._leave_unread(DAMAGED, "a part of it is not readable")
                continue
            with container:
                if part.stale and container.format.name != "wav":
                    self._leave_unread("the file's header is stale", "it outlasts its header")
                yield from self._read(container)
        if not self._position_s and self.tracks == 1:
            raise AudioError(self.damage or NO_AUDIO)
        if self._unread:
            yield Piece(np.zeros((self._width, 0), np.float32), self._unread, cut_short=True)

    def _read(self, container: av.container.InputContainer) -> Iterator[Piece]:
        tracks, began_s = _readable(container), self._position_s
        if len(container.streams.audio) > min(len(tracks), self.tracks) and not self._number:
            remedy = "export it as WAV" if self._origin.repeatable else "scan it as a file"
            self._unread = "a sound track could not be read"
            self.damage = self.damage or f"{self._unread}; {remedy}"
        if self._number >= len(tracks):
            return
        track, gatherer = tracks[self._number], None
        next_s: float | None = None
        for frame in self._frames(container, track):
            gap_s = 0.0 if next_s is None or frame.time is None else frame.time - next_s
            gap_s = max(self._undecoded_s, gap_s if SHORTEST_LOSS_S < gap_s < LONGEST_GAP_S else 0)
            # Joined recordings can change their rate or layout part-way.
            if gap_s or not gatherer or gatherer.form != form_of(frame):
                yield from map(self._piece, gatherer.add(None) if gatherer else ())
                yield from self._lose(gap_s)
                gatherer = Gatherer(frame, self.sample_rate, self._piece_s)
            length_s = frame.samples / frame.sample_rate
            next_s = None if frame.time is None else frame.time + length_s
            self._position_s += length_s
            yield from map(self._piece, gatherer.add(frame))
        yield from map(self._piece, gatherer.add(None) if gatherer else ())
        if container.format.name.split(",")[0] in EXACT_LENGTH and (stated_s := _length_s(track)):
            self._undecoded_s = min(began_s + stated_s - self._position_s, LONGEST_GAP_S)
        if self._undecoded_s > SHORTEST_LOSS_S and self._position_s:
            yield from self._lose(self._undecoded_s)
        self._undecoded_s = 0.0

    def _piece(self, samples: NDArray[np.float32]) -> Piece:
        """No channel is ever mixed away. Those that have ended repeat a mono one, or are silent."""
        self._width = max(self._width, len(samples))
        if missing := self._width - len(samples):
            samples = np.pad(
                samples, ((0, missing), (0, 0)), "edge" if len(samples) == 1 else "constant"
            )
        return Piece(samples)

    def _lose(self, seconds: float) -> Iterator[Piece]:
        if seconds > SHORTEST_LOSS_S:
            self._note_damage(f"{seconds:.1f} s of audio are missing or damaged")
        self._position_s += seconds
        self._undecoded_s = 0.0
        count, size = round(seconds * self.sample_rate), round(self._piece_s * self.sample_rate)
        for start in range(0, count, size):
            yield Piece(np.zeros((self._width, min(size, count - start)), np.float32), DAMAGED)

    def _frames(
        self, container: av.container.InputContainer, track: av.AudioStream
    ) -> Iterator[av.AudioFrame]:
        decoder = self._decoder(track)
        try:
            for packet in container.demux(track):
                try:
                    yield from decoder.decode(packet)
                except av.FFmpegError:
                    self._undecoded_s += float((packet.duration or 0) * (packet.time_base or 0))
        except av.FFmpegError as error:
            self._leave_unread(DAMAGED, f"reading failed ({error.strerror})")

    def _decoder(self, track: av.AudioStream) -> av.AudioCodecContext:
        if self._origin.headerless != VOX:
            return track.codec_context
        decoder = cast(av.AudioCodecContext, av.CodecContext.create(VOX.coding, "r"))
        decoder.sample_rate, decoder.layout = VOX.rate, "mono"
        return decoder

    def _leave_unread(self, cause: str, what: str) -> None:
        self._unread = cause
        self._note_damage(what)

    def _note_damage(self, what: str) -> None:
        self.damage = self.damage or f"{what}, at or before {clock(self._position_s)}; {COPY_AGAIN}"


def _readable(container: av.container.InputContainer) -> list[av.AudioStream]:
    tracks = container.streams.audio
    return [track for track in tracks if track.codec_context and track.codec_context.channels]


def _length_s(track: av.AudioStream) -> float | None:
    return float((track.duration or 0) * (track.time_base or 0)) or None
