"""The frames that a network is trained on. They are saved with its weights."""

from functools import cache
from typing import Literal

from pydantic import Field, model_validator

from streamguard.settings import Settings
from streamguard.timing import SAMPLE_RATE
from streamguard_kernels import Framing, LogFilterbank, mel_filters

FRAME_HOP = 160


class FeatureSettings(Settings):
    n_fft: int = Field(le=4096)
    length: int
    window: Literal["hann", "hamming"]
    bands: int = Field(ge=1, le=512)
    # Resamplers roll off above this, which would tell a network the source's sample rate.
    top_hz: float = Field(default=7200, gt=0)
    # Anything further below a block's peak depends on level and bit depth, not on the voice.
    range_db: float = Field(default=70, gt=0)

    @model_validator(mode="after")
    def _check_framing(self) -> "FeatureSettings":
        filterbank(self)
        return self


@cache
def filterbank(settings: FeatureSettings) -> LogFilterbank:
    framing = Framing(settings.n_fft, settings.length, FRAME_HOP, settings.window, SAMPLE_RATE)
    filters = mel_filters(framing, settings.bands) * (framing.frequencies <= settings.top_hz)
    return LogFilterbank(framing, filters)
