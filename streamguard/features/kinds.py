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


class LogMel(Feature):
    n_fft: int = Field(le=4096)
    length: int
    window: Literal["hann", "hamming"]
    bands: int = Field(ge=1, le=512)
    # Resamplers roll off above this, which would tell a network the source's sample rate.
    top_hz: float = Field(default=7200, gt=0)
    # Anything further below a block's peak depends on level and bit depth, not on the voice.
    range_db: float = Field(default=70, gt=0)

    @model_validator(mode="after")
    def _check_framing(self) -> "LogMel":
        _filterbank(self)
        return self

    def start(self) -> Analyser:
        extractor = Extractor(_filterbank(self))
        return lambda samples: extractor.push(samples)[0]


class PhaseCoherence(Feature):
    # Most bands lie where a telephone passes them, and none reaches a resampler's roll-off.
    edges_hz: tuple[float, ...] = Field(
        default=(62, 312, 562, 812, 1125, 1500, 2000, 2500, 3000, 3500, 4500, 5500, 6625),
        min_length=2,
    )
    length: int = Field(default=512, le=4096)  # of a frame, in samples; a power of two
    range_db: float = Field(default=70, gt=0)

    @model_validator(mode="after")
    def _check_edges(self) -> "PhaseCoherence":
        self.start()
        return self

    def start(self) -> Analyser:
        framing = Framing(self.length, self.length, FRAME_HOP, sample_rate=SAMPLE_RATE)
        extractor = Extractor(Coherence(framing, self.edges_hz))
        return lambda samples: extractor.push(samples)[0]


@cache
def _filterbank(mel: LogMel) -> LogFilterbank:
    framing = Framing(mel.n_fft, mel.length, FRAME_HOP, mel.window, SAMPLE_RATE)
    filters = mel_filters(framing, mel.bands) * (framing.frequencies <= mel.top_hz)
    return LogFilterbank(framing, filters)
