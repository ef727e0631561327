"""A recording played through a loudspeaker, simulated as ASVspoof 2019 PA was."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from streamguard.audio.timing import SAMPLE_RATE

# For a monitor, a desk speaker and a phone: where the bass ends in Hz, the depth of the
# resonances in dB, and how hard the cone is driven.
GRADES = (((50, 150), 2.0, 0.5), ((150, 450), 4.0, 1.2), ((400, 1000), 6.0, 2.5))
RESONANCES = 40


def loudspeaker(samples: np.ndarray, grade: int, rng: Generator) -> np.ndarray:
    """`samples`, which must lie within [-1, 1], as a loudspeaker of one of GRADES gives them."""
    bass_hz, depth_db, drive = GRADES[grade]
    driven = np.tanh(drive * rng.uniform(0.3, 1) * samples + rng.uniform(0, 0.2))
    size = fft.next_fast_len(samples.size + 2048, real=True)
    hertz = np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 10)
    corners = np.geomspace(100, SAMPLE_RATE / 2, RESONANCES)
    gains = np.interp(hertz, corners, rng.normal(0, depth_db, RESONANCES)) * np.log(10) / 20
    gains -= np.log1p((rng.uniform(*bass_hz) / hertz) ** rng.choice([4, 8])) / 2
    gains -= np.log1p((hertz / rng.uniform(4000, 16_000)) ** 4) / 2
    # The causal half of the cepstrum gives the minimum phase, as a real cone has.
    cepstrum = fft.irfft(gains, size)
    cepstrum[1:] *= 2 * (np.arange(1, size) < size / 2)
    spectrum = fft.rfft(driven - driven.mean(), size) * np.exp(fft.rfft(cepstrum))
    return np.asarray(fft.irfft(spectrum, size)[: samples.size])
