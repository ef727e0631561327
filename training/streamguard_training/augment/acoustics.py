"""Between a mouth and a microphone's output: rooms, noise, and the microphone itself."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage, signal

from streamguard.audio.timing import SAMPLE_RATE
from streamguard_training.augment.playback import loudspeaker
from streamguard_training.augment.signals import (
    Samples,
    butterworth,
    from_db,
    normalised,
    scaled_under,
)
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip

LONGEST_RESPONSE = SAMPLE_RATE // 2
DEVICES = ("microphone", "loudspeaker")  # the `system` of a response that is not a room's


class Acoustics:
    """Draws on a corpus's noise, music and measured responses, and simulates what it lacks."""

    def __init__(self, clips: Sequence[Clip], cache: ClipCache) -> None:
        self._cache = cache
        self._sounds = {
            label: [clip for clip in clips if clip.label == label] for label in ("noise", "music")
        }
        responses = [clip for clip in clips if clip.label == "rir"]
        self._rooms = [clip for clip in responses if clip.system not in DEVICES]
        self._devices = {kind: [c for c in responses if c.system == kind] for kind in DEVICES}

    def room(self, samples: Samples, rng: Generator) -> np.ndarray:
        time = np.arange(LONGEST_RESPONSE) / SAMPLE_RATE
        decay = 1000 ** (-time / rng.uniform(0.1, 0.8))
        if self._rooms and rng.random() < 0.6:
            response = self._response(self._rooms, rng)
            return _convolved(samples, response * np.sqrt(decay[: response.size]))  # halls shrink
        response = rng.standard_normal(time.size) * decay
        response[0] = np.linalg.norm(response) * from_db(rng.uniform(-3, 15))
        return _convolved(samples, response)

    def microphone(self, samples: Samples, rng: Generator) -> np.ndarray:
        """A measured microphone, or a random smooth frequency response."""
        if (measured := self._devices["microphone"]) and rng.random() < 0.3:
            return _convolved(samples, self._response(measured, rng))
        size = fft.next_fast_len(samples.size + 512, real=True)
        corners_hz = (0, 60, 150, 400, 1000, 2000, 3500, 5500, 8000)
        gains_db = rng.normal(0, 4, len(corners_hz))
        gains_db[:2] -= rng.uniform(0, 25)
        response = from_db(np.interp(fft.rfftfreq(size, 1 / SAMPLE_RATE), corners_hz, gains_db))
        return np.asarray(fft.irfft(fft.rfft(samples, size) * response, size)[: samples.size])

    def speakerphone(self, samples: Samples, rng: Generator) -> np.ndarray:
        """A live voice across a table. It is as distant and thin as a replay, but is none."""
        thin = butterworth(
            self.room(samples, rng), 2, rng.uniform(120, 400), "highpass", SAMPLE_RATE
        )
        return levelled(normalised(thin), rng)

    def play_back(self, samples: Samples, grade: int, rng: Generator) -> Samples:
        """Recorded, perhaps from across a room, and played from a loudspeaker in another."""
        for effect in (self.room, self.microphone):
            samples = normalised(effect(samples, rng) if rng.random() < 0.4 else samples)
        if (measured := self._devices["loudspeaker"]) and rng.random() < 0.4:
            driven = np.tanh(rng.uniform(0.3, 2) * samples)
            played = _convolved(driven, self._response(measured, rng))
        else:
            played = loudspeaker(samples, grade, rng)
        return normalised(self.room(normalised(played), rng) if rng.random() < 0.8 else played)

    def background(self, size: int, rng: Generator) -> np.ndarray:
        kind = str(rng.choice(["noise", "music", "hum", "hiss"], p=[0.5, 0.17, 0.08, 0.25]))
        if recorded := self._sounds.get(kind):
            clip = recorded[rng.integers(len(recorded))]
            # At another speed, a few minutes of music go much further.
            sound = np.resize(self._cache.crop(clip, 2 * size, rng), 2 * size)
            length = fft.next_fast_len(int(size * rng.uniform(0.7, 1.4)))
            return np.asarray(signal.resample(sound[:length], size))
        if kind == "hum":
            harmonics = np.arange(1, 16)
            cycle = np.linspace(0, 2 * np.pi, SAMPLE_RATE // rng.choice([50, 60]), endpoint=False)
            waves = np.sin(np.outer(cycle, harmonics) + rng.uniform(0, 2 * np.pi, harmonics.size))
            return np.resize(waves @ (rng.random(harmonics.size) / harmonics), size)
        white = rng.standard_normal(size)
        return np.asarray(signal.lfilter([1], [1, -rng.uniform(0, 0.99)], white))

    def _response(self, clips: Sequence[Clip], rng: Generator) -> np.ndarray:
        response = self._cache.read(clips[int(rng.integers(len(clips)))])
        return response[max(np.abs(response).argmax() - 32, 0) :][:LONGEST_RESPONSE]


def levelled(samples: Samples, rng: Generator) -> np.ndarray:
    """Automatic gain control, or a broadcaster's compressor."""
    power = ndimage.uniform_filter1d(np.square(samples), int(rng.uniform(0.02, 0.3) * SAMPLE_RATE))
    floor = power.max(initial=1e-9) * from_db(rng.uniform(-30, -10)) ** 2
    return np.asarray(samples * (np.abs(power) + floor) ** -rng.uniform(0.1, 0.35))


def rawboost(samples: Samples, rng: Generator) -> np.ndarray:
    """TFPARN's variant: a short FIR with optional tanh, a Butterworth filter, or noise."""
    match rng.integers(3):
        case 0:
            taps = np.r_[1, rng.normal(0, 0.3, rng.integers(2, 16))]
            filtered = normalised(np.convolve(samples, taps, "same"))
            return np.tanh(rng.uniform(1, 3) * filtered) if rng.random() < 0.5 else filtered
        case 1:
            low, high = rng.uniform(50, 500), rng.uniform(3000, 7500)
            cuts = [(high, "lowpass"), (low, "highpass"), ((low, high), "bandpass")]
            return butterworth(samples, rng.integers(2, 7), *cuts[rng.integers(3)], SAMPLE_RATE)
        case _:
            white = rng.standard_normal(samples.size)
            return np.asarray(samples + scaled_under(white, samples, rng.uniform(10, 40)))


def _convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    return np.asarray(signal.fftconvolve(samples, np.float32(response))[: samples.size])
