"""Which part and which channels of a recording are scored, and their audio step by step."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from streamguard.audio.recording import Recording
from streamguard.audio.samples import Samples, as_float32
from streamguard.audio.source import Piece, Source
from streamguard.audio.timing import clock
from streamguard.errors import AudioError

# Of energy: lossy coding leaves the two halves of a mono recording this far apart at most.
SAME_CHANNEL_DIFFERENCE = 1e-3


@dataclass(frozen=True, slots=True)
class Selection:
    """The part of a recording to score. With no channels named, each different one is."""

    channels: Sequence[int] | Literal["mix"] = ()
    start_s: float = 0
    end_s: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < self.end_s:
            raise AudioError(f"cannot scan from {self.start_s} s to {self.end_s} s; start earlier")


@dataclass(frozen=True, slots=True)
class Portion:
    """The next audio of one channel."""

    channel: int
    sample_rate: int
    start_s: float
    samples: Samples
    loss_cause: str | None
    cut_short: bool


@dataclass(slots=True)
class _Track:
    source: Source
    pieces: Iterator[Piece]
    numbers: list[int]  # of the channel in each row
    chosen: set[int]  # rows
    position: int = 0

    @property
    def position_s(self) -> float:
        return self.position / self.source.sample_rate


class ChannelReader:
    """Channels that a track gains part-way are numbered after all the others."""

    def __init__(self, recording: Recording, selection: Selection) -> None:
        self.channels = recording.channels
        self.position_s = 0.0
        self._recording = recording
        self._selection = selection

    def steps(self) -> Generator[list[Portion]]:
        """A piece of whichever track is furthest behind, until all are at the selection's end."""
        self._check_channels()
        sources, start_s = self._recording.tracks, self._selection.start_s
        firsts = accumulate((source.channels for source in sources), initial=0)
        with ExitStack() as stack:
            tracks = []
            for source, first in zip(sources, firsts, strict=False):
                numbers = list(range(first, first + source.channels))
                pieces = stack.enter_context(closing(source.pieces()))
                tracks.append(_Track(source, pieces, numbers, self._choose(source, numbers)))
            waiting = list(tracks)
            while waiting:
                track = min(waiting, key=lambda track: track.position_s)
                if piece := next(track.pieces, None):
                    yield self._portions(tracks.index(track), track, piece)
                if not piece or track.position_s >= self._selection.end_s:
                    waiting.remove(track)
        if self.position_s <= start_s:
            raise AudioError(f"it ends at {clock(self.position_s)}; choose an earlier start")

    def _check_channels(self) -> None:
        if (wanted := self._selection.channels) == "mix":
            return
        count = self.channels
        if set(wanted) - set(range(count)):
            count = sum(map(_most_channels, self._recording.tracks))
        if absent := set(wanted) - set(range(count)):
            raise AudioError(f"it has no channel {absent.pop()!r}; choose from 0 to {count - 1}")

    def _choose(self, source: Source, numbers: list[int]) -> set[int]:
        if (wanted := self._selection.channels) == "mix":
            return set()
        if wanted:
            return {row for row, number in enumerate(numbers) if number in wanted}
        if source.channels > 1 and (again := source.reopened()):
            return _distinct_rows(again, self._selection.end_s)
        return set(range(source.channels))

    def _portions(self, index: int, track: _Track, piece: Piece) -> list[Portion]:
        # Decoding up to the start is slower than seeking, but exact in every format.
        selection, rate, size = self._selection, track.source.sample_rate, piece.samples.shape[1]
        first = max(round(selection.start_s * rate) - track.position, 0)
        samples = piece.samples[
            :, first : round(min(selection.end_s * rate - track.position, size))
        ]
        start_s = max(selection.start_s, track.position_s)
        track.position += size
        self.position_s = max(self.position_s, track.position_s)
        self._adopt_late_rows(track, samples)
        if selection.channels == "mix":
            rows = {index: np.mean(as_float32(samples), axis=0)}
        else:
            rows = {track.numbers[row]: samples[row] for row in sorted(track.chosen)}
        return [
            Portion(channel, rate, start_s, own, piece.loss_cause, piece.cut_short)
            for channel, own in rows.items()
            if own.size or piece.cut_short
        ]

    def _adopt_late_rows(self, track: _Track, samples: Samples) -> None:
        """Each is scored from where it first differs from the rows above it."""
        wanted = self._selection.channels
        for row in range(track.source.channels, len(samples)):
            if row == len(track.numbers):
                track.numbers.append(self.channels)
                self.channels += 1
            if wanted == "mix" or row in track.chosen:
                continue
            if wanted:
                chosen = track.numbers[row] in wanted
            else:
                chosen = not any(_alike(above, samples[row]) for above in samples[:row])
            track.chosen |= {row} if chosen else set()


def _most_channels(source: Source) -> int:
    again = source.reopened()
    return max([source.channels, *(len(p.samples) for p in (again.pieces() if again else ()))])


def _distinct_rows(source: Source, end_s: float) -> set[int]:
    """The channels that do not merely repeat an earlier one. Reads only until all differ."""
    twins = [(first, later) for later in range(source.channels) for first in range(later)]
    left = end_s * source.sample_rate
    with closing(source.pieces()) as pieces:
        for piece in pieces:
            twins = [(a, b) for a, b in twins if _alike(piece.samples[a], piece.samples[b])]
            left -= piece.samples.shape[1]
            if not twins or left <= 0:
                break
    return set(range(source.channels)) - {later for _, later in twins}


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    rounding = first.size * 2.0**-28  # 16-bit dither, all that differs in a silence
    with np.errstate(all="ignore"):  # bad samples are reported when they are scored
        difference = np.square(first - second).sum()
        return bool(difference <= SAME_CHANNEL_DIFFERENCE * np.square(first).sum() + rounding)
