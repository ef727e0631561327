"""The path from a voice to the detector, simulated. It never sees the label, so that no channel
can become evidence for either class."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import soxr
from numpy.random import Generator
from pydantic import Field
from scipy import fft, signal

from streamguard.audio.timing import SAMPLE_RATE
from streamguard.settings import Settings
from streamguard_training.augment.codecs import Samples, round_trip
from streamguard_training.augment.playback import loudspeaker
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip

Chance = Annotated[float, Field(ge=0, le=1)]

TELEPHONE_RATE = 8000
TELEPHONE_CODECS = ("ulaw", "ulaw", "ulaw", "alaw", "gsm", "gsm", "g726", "opus")
WIDEBAND_CODECS = ("mp3", "mp3", "mp3", "opus", "opus", "aac", "g722")
LONGEST_RESPONSE = SAMPLE_RATE // 2
PACKET = SAMPLE_RATE // 50


class Augmentation(Settings):
    """The chance of each effect, in the order in which they are applied."""

    speed: Chance = 0
    room: Chance = 0
    noise: Chance = 0
    microphone: Chance = 0
    rawboost: Chance = 0
    suppression: Chance = 0
    clipping: Chance = 0
    low_pass: Chance = 0
    compression: Chance = 0
    telephone: Chance = 0
    packet_loss: Chance = 0
    quantisation: Chance = 0


class Augmenter:
    """One method for each field of Augmentation."""

    def __init__(self, chances: Augmentation, clips: Sequence[Clip], cache: ClipCache) -> None:
        self._chances = chances
        self._cache = cache
        self._noises = [clip.path for clip in clips if clip.label in ("noise", "music")]
        self._responses = [clip.path for clip in clips if clip.label == "rir"]

    def __call__(self, samples: Samples, rng: Generator) -> Samples:
        for effect, chance in self._chances:
            if rng.random() < chance:
                samples = getattr(self, effect)(_normalised(samples), rng)
        return _normalised(samples)

    def play_back(self, samples: Samples, grade: int, rng: Generator) -> Samples:
        """Recorded, perhaps from across a room, and played from a loudspeaker in another."""
        for effect in (self.room, self.microphone):
            samples = _normalised(effect(samples, rng) if rng.random() < 0.4 else samples)
        return _normalised(self.room(_normalised(loudspeaker(samples, grade, rng)), rng))

    def speed(self, samples: Samples, rng: Generator) -> np.ndarray:
        rate = SAMPLE_RATE + 400 * rng.integers(-3, 5)
        return np.asarray(soxr.resample(samples, rate, SAMPLE_RATE, "MQ"))

    def room(self, samples: Samples, rng: Generator) -> np.ndarray:
        """A measured room, loudspeaker or microphone from the corpus, or a simulated room."""
        time = np.arange(LONGEST_RESPONSE) / SAMPLE_RATE
        decay = 1000 ** (-time / rng.uniform(0.1, 0.8))
        response: np.ndarray
        if self._responses and rng.random() < 0.7:
            response = self._cache.read(self._responses[rng.integers(len(self._responses))])
            response = response[max(np.abs(response).argmax() - 32, 0) :][:LONGEST_RESPONSE]
            response = response * np.sqrt(decay[: response.size])  # halls become rooms
        else:
            response = rng.standard_normal(time.size) * decay
            response[0] = np.linalg.norm(response) * _from_db(rng.uniform(-3, 15))
        return np.asarray(signal.fftconvolve(samples, np.float32(response))[: samples.size])

    def noise(self, samples: Samples, rng: Generator) -> np.ndarray:
        if self._noises and rng.random() < 0.7:
            path = self._noises[rng.integers(len(self._noises))]
            noise = np.resize(self._cache.crop(path, samples.size, rng), samples.size)
        else:
            white = rng.standard_normal(samples.size)
            noise = signal.lfilter([1], [1, -rng.uniform(0, 0.99)], white)
        return _mixed(samples, noise, rng.uniform(8, 40))

    def microphone(self, samples: Samples, rng: Generator) -> np.ndarray:
        """A random smooth frequency response."""
        size = fft.next_fast_len(samples.size + 512, real=True)
        corners_hz = (0, 60, 150, 400, 1000, 2000, 3500, 5500, 8000)
        gains_db = rng.normal(0, 4, len(corners_hz))
        gains_db[:2] -= rng.uniform(0, 25)
        response = _from_db(np.interp(fft.rfftfreq(size, 1 / SAMPLE_RATE), corners_hz, gains_db))
        return np.asarray(fft.irfft(fft.rfft(samples, size) * response, size)[: samples.size])

    def rawboost(self, samples: Samples, rng: Generator) -> np.ndarray:
        """TFPARN's variant: a short FIR with optional tanh, a Butterworth filter, or noise."""
        match rng.integers(3):
            case 0:
                taps = np.r_[1, rng.normal(0, 0.3, rng.integers(2, 16))]
                filtered = _normalised(np.convolve(samples, taps, "same"))
                return np.tanh(rng.uniform(1, 3) * filtered) if rng.random() < 0.5 else filtered
            case 1:
                low, high = rng.uniform(50, 500), rng.uniform(3000, 7500)
                cuts = [(high, "lowpass"), (low, "highpass"), ((low, high), "bandpass")]
                return _butterworth(samples, rng.integers(2, 7), *cuts[rng.integers(3)])
            case _:
                return _mixed(samples, rng.standard_normal(samples.size), rng.uniform(10, 40))

    def suppression(self, samples: Samples, rng: Generator) -> np.ndarray:
        """Spectral subtraction, as headsets and meeting programs do it."""
        spectrum = signal.stft(np.pad(samples, (0, 512)), nperseg=512)[2]
        power = np.abs(spectrum) ** 2 + 1e-20
        noise = rng.uniform(1, 6) * np.quantile(power, 0.2, axis=1, keepdims=True)
        gain = np.maximum(1 - noise / power, _from_db(rng.uniform(-30, -10)))
        return np.asarray(signal.istft(spectrum * gain)[1][: samples.size])

    def clipping(self, samples: Samples, rng: Generator) -> np.ndarray:
        return np.asarray((samples * rng.uniform(1, 4)).clip(-1, 1))

    def low_pass(self, samples: Samples, rng: Generator) -> np.ndarray:
        rate = rng.choice([8000, 11_025, 12_000, 14_000])
        return np.asarray(
            soxr.resample(soxr.resample(samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE)
        )

    def compression(self, samples: Samples, rng: Generator) -> np.ndarray:
        return round_trip(0.7 * samples, SAMPLE_RATE, rng.choice(WIDEBAND_CODECS), rng)

    def telephone(self, samples: Samples, rng: Generator) -> np.ndarray:
        band = (rng.uniform(80, 350), rng.uniform(3200, 3900))
        line = soxr.resample(samples, SAMPLE_RATE, TELEPHONE_RATE)
        line = _butterworth(line, rng.integers(2, 7), band, "bandpass", TELEPHONE_RATE)
        line = rng.uniform(0.1, 0.9) * _normalised(line)
        line = round_trip(line, TELEPHONE_RATE, rng.choice(TELEPHONE_CODECS), rng)
        return np.asarray(soxr.resample(line, TELEPHONE_RATE, SAMPLE_RATE))

    def packet_loss(self, samples: Samples, rng: Generator) -> np.ndarray:
        arrived = rng.random(samples.size // PACKET + 1) > rng.uniform(0.01, 0.08)
        return samples * arrived.repeat(PACKET)[: samples.size]

    def quantisation(self, samples: Samples, rng: Generator) -> np.ndarray:
        """A quiet 16-bit recording."""
        return np.asarray((samples * 32768 * _from_db(rng.uniform(-40, -15))).round())


def _from_db(decibels: float | np.ndarray) -> np.ndarray:
    return np.asarray(10 ** (decibels / 20))


def _normalised(samples: np.ndarray) -> Samples:
    return np.asarray(samples / np.abs(samples).max(initial=1e-9), np.float32)


def _mixed(samples: Samples, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return np.asarray(samples + noise * samples.std() / (noise.std() + 1e-6) / _from_db(snr_db))


def _butterworth(
    samples: Samples, order: np.integer, cutoff: object, kind: str, rate: int = SAMPLE_RATE
) -> np.ndarray:
    sections = signal.butter(order, cutoff, kind, fs=rate, output="sos")
    return np.asarray(signal.sosfilt(sections, samples))
