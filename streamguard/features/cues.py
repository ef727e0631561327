"""MOSAIC's handcrafted values. Each block is analysed once, and a window joins its blocks."""

import math
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from streamguard.audio.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard.errors import ModelError
from streamguard.features.kinds import BLOCK_FRAMES, FRAME_HOP, Analyser, Feature
from streamguard_kernels import (
    Extractor,
    Framing,
    Lfcc,
    PhaseStatistics,
    RollingStatistics,
    sub_bands,
)

GROUPS = {
    "voice quality": 9,
    "phase": 7,
    "LFCC means": 60,
    "LFCC deviations": 60,
    "sub-band means": 8,
    "sub-band deviations": 8,
}
FRAMING = Framing(512, 320, FRAME_HOP, "hamming", SAMPLE_RATE)
BAND_EDGES_HZ = (0, 250, 500, 1000, 2000, 3000, 4000, 5500, 7200)
PHASE, CEPSTRA, BANDS = slice(0, 5), slice(5, 65), slice(65, 73)
FRAME_VALUES = BANDS.stop
VOICE_VALUES = GROUPS["voice quality"]  # the first is the voiced share
BLOCK_VALUES = VOICE_VALUES + 2 * FRAME_VALUES

# Added 60 dB under each block's peak, so that silence and empty bands do not depend on level.
DITHER = (1e-3 * np.random.default_rng(0).standard_normal(BLOCK_SAMPLES)).astype(np.float32)
QUIETEST_PEAK = 1e-5
PERIODS = (0, 0, 0.0001, 0.02, 1.3)  # Praat's usual limits on what counts as a glottal cycle


class Cues(Feature):
    """A block's voice quality, then the means and the deviations of its frames' values."""

    def start(self) -> Analyser:
        if not find_spec("parselmouth"):
            raise ModelError("MOSAIC needs Praat; run `pip install praat-parselmouth`")
        bands = sub_bands(FRAMING, BAND_EDGES_HZ)
        extractor = Extractor(PhaseStatistics(FRAMING), Lfcc(FRAMING), bands)
        frames = RollingStatistics(FRAME_VALUES, BLOCK_FRAMES)

        def analyse(samples: NDArray[np.float32]) -> NDArray[np.float32]:
            peak = max(float(np.abs(samples).max()), QUIETEST_PEAK)
            samples = samples + peak * DITHER
            frames.push(np.hstack(extractor.push(samples)))
            means, level = frames.mean, 2 * math.log(peak)
            means[BANDS] -= level
            means[CEPSTRA.start] -= level * math.sqrt(20)  # the first row of the cosine transform
            voice = voice_quality(samples / peak)
            return np.concatenate([voice, means, frames.deviation], dtype=np.float32)

        return analyse


def voice_quality(samples: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Voiced share; jitter (local, RAP); shimmer (local, APQ3); mean and deviation of the
    harmonics-to-noise ratio; mean movement of two formants. What is undefined is 0."""
    # Under the GPL, and so imported by nothing but MOSAIC.
    from parselmouth import Sound
    from parselmouth.praat import call

    sound = Sound(samples.astype(float), SAMPLE_RATE)
    pitch = sound.to_pitch_ac(time_step=0.01)
    frames = pitch.selected_array
    voiced = frames["frequency"] > 0
    if voiced.sum() < 3:
        return np.zeros(VOICE_VALUES)
    pulses = call([sound, pitch], "To PointProcess (cc)")
    jitter = [call(pulses, f"Get jitter ({kind})", *PERIODS) for kind in ("local", "rap")]
    shimmer = [
        call([sound, pulses], f"Get shimmer ({k})", *PERIODS, 1.6) for k in ("local", "apq3")
    ]
    periodic = frames["strength"][voiced].clip(1e-3, 1 - 1e-4)
    harmonicity = 10 * np.log10(periodic / (1 - periodic))
    # A lower ceiling would make Praat resample, which costs as much again.
    formants = sound.to_formant_burg(0.02, 7, maximum_formant=SAMPLE_RATE / 2)
    tracks = [[formants.get_value_at_time(n, t) for t in pitch.xs()[voiced][::2]] for n in (1, 2)]
    movement = np.nan_to_num(np.abs(np.diff(tracks))).mean(axis=1) / 100
    values = [voiced.mean(), *jitter, *shimmer, harmonicity.mean(), harmonicity.std(), *movement]
    return np.asarray(np.nan_to_num(values))


def window_cues(blocks: Tensor, shares: Tensor) -> Tensor:
    """(windows, 152) in the order of GROUPS, from (windows, blocks, BLOCK_VALUES)."""
    voice, means, deviations = blocks.split([VOICE_VALUES, FRAME_VALUES, FRAME_VALUES], dim=-1)
    voiced = shares * voice[..., :1]
    quality = (voiced * voice[..., 1:]).sum(dim=1) / (voiced.sum(dim=1) + 1e-6)
    mean, deviation = joined_moments(means, deviations, shares)
    phase = [mean[:, PHASE], deviation[:, :2]]
    spectral = [moment[:, part] for part in (CEPSTRA, BANDS) for moment in (mean, deviation)]
    return torch.cat([voiced.sum(dim=1), quality, *phase, *spectral], dim=1)


def joined_moments(means: Tensor, deviations: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation over a window's frames, from those of its blocks on dimension 1."""
    mean = (shares * means).sum(dim=1)
    variance = (shares * (deviations.square() + (means - mean[:, None]).square())).sum(dim=1)
    return mean, (variance + 1e-10).sqrt()
