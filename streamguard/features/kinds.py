"""What a network is given for each block. These settings are saved with its weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from streamguard.audio.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard.settings import Settings
from streamguard_kernels import Coherence, Extractor, Framing, LogFilterbank, mel_filters
from streamguard_kernels.features.audible import audible
from streamguard_kernels.features.coherence import VALUES

FRAME_HOP = 160
BLOCK_FRAMES = BLOCK_SAMPLES // FRAME_HOP

Analyser = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Feature(Settings, ABC):
    """Equal features are computed once, however many networks read them."""

    @abstractmethod
    def start(self) -> Analyser:
        """A function from each next block of one stream to its values."""


class Waveform(Feature):
    def start(self) -> Analyser:
        return lambda samples: samples


class Framed(Feature):
    """A table with a row for each frame or, if `averaged`, for each two."""

    averaged: bool = False
    # Anything further below a block's peak depends on level and bit depth, not on the voice.
    range_db: float = Field(default=70, gt=0)

    @property
    def rows(self) -> int:
        return BLOCK_FRAMES // (1 + self.averaged)

    @property
    @abstractmethod
    def width(self) -> int: ...


class LogMel(Framed):
    n_fft: int = Field(le=4096)
    length: int
    window: Literal["hann", "hamming"]
    bands: int = Field(ge=1, le=512)
    # Resamplers roll off above this, which would tell a network the source's sample rate.
    top_hz: float = Field(default=7200, gt=0)

    @property
    def width(self) -> int:
        return self.bands

    @model_validator(mode="after")
    def _check_framing(self) -> LogMel:
        _filterbank(self)
        return self

    def start(self) -> Analyser:
        extractor = Extractor(_filterbank(self))

        def analyse(samples: NDArray[np.float32]) -> NDArray[np.float32]:
            (table,) = extractor.push(samples)
            return (table[::2] + table[1::2]) / 2 if self.averaged else table

        return analyse


class PhaseCoherence(Framed):
    # Most bands lie where a telephone passes them, and none reaches a resampler's roll-off.
    edges_hz: tuple[float, ...] = Field(
        default=(62, 312, 562, 812, 1125, 1500, 2000, 2500, 3000, 3500, 4500, 5500, 6625),
        min_length=2,
    )
    length: int = Field(default=512, le=4096)  # of a frame, in samples; a power of two

    @property
    def width(self) -> int:
        return VALUES * (len(self.edges_hz) - 1)

    @model_validator(mode="after")
    def _check_edges(self) -> PhaseCoherence:
        self.start()
        return self

    def start(self) -> Analyser:
        framing = Framing(self.length, self.length, FRAME_HOP, sample_rate=SAMPLE_RATE)
        extractor = Extractor(Coherence(framing, self.edges_hz))
        return lambda samples: audible(extractor.push(samples)[0], self.range_db, 1 + self.averaged)


def shared_rows(*features: Framed | None) -> int:
    """Of features that a network lays side by side."""
    rows, *others = {feature.rows for feature in features if feature}
    if others:
        raise ValueError("set `averaged` on all of a network's features, or on none")
    return rows


@cache
def _filterbank(mel: LogMel) -> LogFilterbank:
    framing = Framing(mel.n_fft, mel.length, FRAME_HOP, mel.window, SAMPLE_RATE)
    filters = mel_filters(framing, mel.bands) * (framing.frequencies <= mel.top_hz)
    return LogFilterbank(framing, filters)
