"""A recording, fed through one stream for each different channel."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streamguard.audio.files import AudioFile
from streamguard.errors import AudioError
from streamguard.results import Summary, Verdict

if TYPE_CHECKING:
    from streamguard.detector import Detector

# Of energy: lossy coding leaves the two halves of a mono recording this far apart at most.
SAME_CHANNEL_DIFFERENCE = 1e-3


class Scan(Iterator[Verdict]):
    """A recording's verdicts in order of time. Once they end, `summaries` has each channel's."""

    def __init__(self, detector: "Detector", path: Path) -> None:
        self.summaries: list[Summary] = []
        self._verdicts = self._run(detector, path)

    def __next__(self) -> Verdict:
        return next(self._verdicts)

    def _run(self, detector: "Detector", path: Path) -> Iterator[Verdict]:
        try:
            with AudioFile(path) as file:
                # A pipe cannot be read twice.
                compare = file.channels > 1 and path.is_file()
                channels = _distinct_channels(path) if compare else range(file.channels)
                streams = {n: detector.stream(file.sample_rate, n) for n in channels}
                skipped = 0
                for piece in file.pieces():
                    pushed = detector.push({stream: piece[n] for n, stream in streams.items()})
                    lost = round(file.lost_s * file.sample_rate) - skipped
                    skipped += lost
                    yield from _by_time([pushed[stream] + stream.skip(lost) for stream in pushed])
            yield from _by_time([stream.finish() for stream in streams.values()])
            self.summaries = [stream.summary for stream in streams.values()]
        except AudioError as error:
            raise AudioError(f"{path}: {error}") from error


def _by_time(channels: list[list[Verdict]]) -> Iterator[Verdict]:
    for moment in zip(*channels, strict=True):
        yield from moment


def _distinct_channels(path: Path) -> list[int]:
    """The channels that do not merely repeat an earlier one. Reads only until all differ."""
    with AudioFile(path) as file:
        twins = [(first, later) for later in range(file.channels) for first in range(later)]
        for piece in file.pieces():
            twins = [(first, later) for first, later in twins if _alike(piece[first], piece[later])]
            if not twins:
                break
        return sorted(set(range(file.channels)) - {later for _, later in twins})


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    rounding = first.size * 2.0**-28  # 16-bit dither, all that differs in a silence
    difference = np.square(first - second).sum()
    return bool(difference <= SAME_CHANNEL_DIFFERENCE * np.square(first).sum() + rounding)
