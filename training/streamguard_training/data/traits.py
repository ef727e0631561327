"""What a clip tells of its recording and not of its voice. Sampling keeps these from the label."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from streamguard.audio.timing import SAMPLE_RATE

FRAME = 512
MEASURED_FRAMES = 400
WINDOW = np.hanning(FRAME).astype(np.float32)
NARROW_HZ = 4300
EMPTY_BAND = 1e-6  # of the strongest bin's mean power


class Traits(NamedTuple):
    seconds: float
    bandwidth_hz: float
    depth_db: float  # of the quiet frames under the loud ones

    @property
    def is_narrow(self) -> bool:
        return self.bandwidth_hz < NARROW_HZ


def measure(samples: np.ndarray) -> Traits:
    power = frame_powers(samples)
    levels, spectrum = 10 * np.log10(power.sum(axis=1)), power.mean(axis=0)
    quiet, loud = np.quantile(levels, (0.05, 0.9))
    top = np.flatnonzero(spectrum >= EMPTY_BAND * spectrum.max())[-1]
    return Traits(samples.size / SAMPLE_RATE, float(top * SAMPLE_RATE / FRAME), float(loud - quiet))


def frame_powers(samples: np.ndarray) -> np.ndarray:
    """(frames, bins), of frames spread over the whole of a long clip."""
    frames = np.pad(samples, (0, max(FRAME - samples.size, 0)))
    frames = frames[: frames.size // FRAME * FRAME].reshape(-1, FRAME)
    spectra = fft.rfft(frames[:: -(-len(frames) // MEASURED_FRAMES)] * WINDOW)
    return np.asarray(np.abs(spectra) ** 2 + 1e-12)
