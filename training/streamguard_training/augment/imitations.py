"""Fakes that keep a real voice's waveform, and so its phase, made from genuine crops as needed.

The corpus has under a hundred clips of these two kinds, and a network that learns from vocoders
alone passes them as genuine.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import fft, signal, special

from streamguard.audio.timing import SAMPLE_RATE
from streamguard_training.augment.signals import Samples

FRAME, HOP, FFT_SIZE = 320, 160, 1024
ENVELOPE_ORDER = 24  # cepstral coefficients; any more would follow a high voice's harmonics
UNIT_FRAMES = (5, 25)
SHORTEST = SAMPLE_RATE


def concatenated(samples: Samples, rng: Generator) -> Samples:
    """Unit selection: each piece comes from elsewhere, where the voice sounds most alike."""
    envelopes = _envelopes(_spectra(samples))
    starts = np.arange(1, len(envelopes) - UNIT_FRAMES[1] - 2)
    overlap = int(rng.choice([8, 32, 96]))
    fade = np.linspace(0, 1, overlap, dtype=np.float32)
    pieces, frame, start, length = [samples[:overlap]], 0, 0, 0
    while length < samples.size:
        frames = int(rng.integers(*UNIT_FRAMES))
        unit = samples[start:][: frames * HOP + overlap].copy()
        unit[:overlap] = fade * unit[:overlap] + (1 - fade) * pieces.pop()
        pieces += [unit[:-overlap], unit[-overlap:]]
        length, frame = length + frames * HOP, frame + frames
        distances = np.square(envelopes[starts] - envelopes[frame]).sum(axis=1)
        distances[np.abs(starts - frame) < 8] = np.inf
        frame = int(starts[rng.choice(distances.argsort()[:16])])
        # Joined in step with the pitch, as synthesisers do.
        ending = samples[start + frames * HOP :][:HOP]
        start = frame * HOP + int(np.correlate(samples[frame * HOP :][:FRAME], ending).argmax())
    return np.concatenate(pieces)[: samples.size]


def converted(samples: Samples, target: Samples, rng: Generator) -> Samples:
    """Conversion by filtering: each frame takes the mean envelope of the target's nearest."""
    # Mirrored ends, or the result would fade in and out where no genuine crop does.
    spectra = _spectra(np.pad(samples, FRAME, "reflect"))
    own, theirs = _envelopes(spectra)[:, 1:], _envelopes(_spectra(target))[:, 1:]
    mine, others = own - own.mean(axis=0), theirs - theirs.mean(axis=0)
    distances = np.square(others).sum(axis=1) - 2 * mine @ others.T
    wanted = special.softmax(-distances / rng.uniform(0.02, 0.2), axis=1) @ others
    # A causal cepstrum gives the filter of minimum phase, like a vocal tract's.
    filtered = spectra * np.exp(fft.rfft(np.pad(2 * (wanted - mine), ((0, 0), (1, 0))), FFT_SIZE))
    before, after = (np.linalg.norm(s, axis=1, keepdims=True) for s in (spectra, filtered))
    out = np.zeros(samples.size + 2 * FRAME + FFT_SIZE, np.float32)
    for number, frame in enumerate(fft.irfft(filtered * before / (after + 1e-9))):
        out[number * HOP :][:FFT_SIZE] += frame
    return out[FRAME:][: samples.size]


def _spectra(samples: Samples) -> np.ndarray:
    window = signal.get_window("hann", FRAME).astype(np.float32)
    return np.asarray(fft.rfft(sliding_window_view(samples, FRAME)[::HOP] * window, FFT_SIZE))


def _envelopes(spectra: np.ndarray) -> np.ndarray:
    return np.asarray(fft.irfft(np.log(np.abs(spectra) + 1e-4))[:, :ENVELOPE_ORDER])
