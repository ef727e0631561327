"""From packets at any rate to half-second blocks of 16 kHz samples and their features."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

from streamguard.audio.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard.features.kinds import Feature


@dataclass(frozen=True, slots=True)
class Block:
    samples: NDArray[np.float32]
    features: dict[Feature, NDArray[np.float32]]
    end: int  # stream position; short of a whole block only for the zero-padded tail
    after_break: bool = False  # the window starts afresh here


class BlockCutter:
    """The front end of one stream, live or in training."""

    def __init__(self, features: Iterable[Feature], sample_rate: int = SAMPLE_RATE) -> None:
        self._resampler = (
            None if sample_rate == SAMPLE_RATE else soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
        )
        self._analysers = {feature: feature.start() for feature in features}
        self._pending = np.zeros(BLOCK_SAMPLES, np.float32)
        self._position = 0

    def push(self, samples: NDArray[np.float32], last: bool = False) -> list[Block]:
        """The blocks that `samples` complete, and with `last` also the tail."""
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        blocks = []
        while samples.size:
            filled = self._position % BLOCK_SAMPLES
            taken, samples = samples[: BLOCK_SAMPLES - filled], samples[BLOCK_SAMPLES - filled :]
            self._pending[filled : filled + taken.size] = taken
            self._position += taken.size
            if self._position % BLOCK_SAMPLES == 0:
                blocks.append(self._cut())
        if last and self._position % BLOCK_SAMPLES:
            blocks.append(self._cut())
        return blocks

    def _cut(self) -> Block:
        samples, self._pending = self._pending, np.zeros(BLOCK_SAMPLES, np.float32)
        features = {feature: analyse(samples) for feature, analyse in self._analysers.items()}
        return Block(samples, features, self._position)
