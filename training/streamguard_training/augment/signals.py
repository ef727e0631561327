"""Arithmetic that the effects share."""

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import signal

Samples = NDArray[np.float32]


def from_db(decibels: float | np.ndarray) -> np.ndarray:
    return np.asarray(10 ** (decibels / 20))


def normalised(samples: np.ndarray) -> Samples:
    return np.asarray(samples / np.abs(samples).max(initial=1e-9), np.float32)


def scaled_under(noise: np.ndarray, samples: np.ndarray, snr_db: float) -> np.ndarray:
    return np.asarray(noise * samples.std() / (noise.std() + 1e-6) / from_db(snr_db))


def resampled(samples: np.ndarray, rate: int, new_rate: int) -> Samples:
    samples = np.asarray(samples, np.float32)
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def butterworth(
    samples: np.ndarray, order: int | np.integer, cutoff: object, kind: str, rate: int
) -> np.ndarray:
    sections = signal.butter(order, cutoff, kind, fs=rate, output="sos")
    return np.asarray(signal.sosfilt(sections, samples))


def pcm_frames(samples: np.ndarray, size: int) -> NDArray[np.int16]:
    """16-bit rows of `size` samples, the last one filled with silence."""
    padded = np.pad(samples, (0, -samples.size % size)) * 32767
    return np.asarray(padded.round().clip(-32768, 32767), np.int16).reshape(-1, size)


def from_pcm(frames: NDArray[np.int16]) -> Samples:
    return np.asarray(frames.ravel() / np.float32(32767), np.float32)
