"""The path from a voice to the detector, in the order of a real call. It never sees the label, so
that no channel can become evidence for either class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from streamguard.audio.timing import SAMPLE_RATE
from streamguard.errors import TrainingError
from streamguard.settings import Settings
from streamguard_training.augment.acoustics import Acoustics, levelled, rawboost
from streamguard_training.augment.codecs import COARSE, round_trip
from streamguard_training.augment.signals import (
    Samples,
    butterworth,
    from_db,
    normalised,
    resampled,
    scaled_under,
)
from streamguard_training.augment.suppressors import NEURAL, SUPPRESSORS, Suppressor, masked
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip

Chance = Annotated[float, Field(ge=0, le=1)]
LineCodec = Literal["ulaw", "alaw", "g726", "gsm", "low-opus", "opus", "amr", "g729"]
WideCodec = Literal["mp3", "aac", "g722", "low-opus", "opus", "amr-wb"]

TELEPHONE_RATE = 8000
TANDEM_CHANCE = 0.12  # that a call crosses two networks, each with its own codec
NOISY_DB = 22
SETTLING = SAMPLE_RATE * 2 // 5  # of noise alone, in which a suppressor learns it


class Chances(Settings):
    """The chance of each effect, in the order in which they are applied."""

    speed: Chance = 0
    room: Chance = 0
    speakerphone: Chance = 0
    noise: Chance = 0
    microphone: Chance = 0
    rawboost: Chance = 0
    clipping: Chance = 0
    suppression: Chance = 0
    gain_control: Chance = 0
    low_pass: Chance = 0
    compression: Chance = 0
    telephone: Chance = 0
    packet_loss: Chance = 0
    recorder: Chance = 0  # of a telephone call's being stored as MP3
    quantisation: Chance = 0


class Augmentation(Chances):
    """A name that is listed twice is drawn twice as often. The defaults need nothing installed."""

    suppressors: tuple[Suppressor, ...] = Field(default=("subtraction", "afftdn"), min_length=1)
    wide_codecs: tuple[WideCodec, ...] = Field(
        default=("mp3", "mp3", "mp3", "opus", "low-opus", "aac", "g722"), min_length=1
    )
    line_codecs: tuple[LineCodec, ...] = Field(
        default=("ulaw", "ulaw", "ulaw", "alaw", "gsm", "gsm", "g726", "low-opus"), min_length=1
    )


@dataclass(slots=True)
class Voice:
    """Audio on its way, and what has been done to it."""

    samples: Samples
    rng: Generator
    rate: int = SAMPLE_RATE
    loss: float = 0  # the share of packets that the next codec's line will lose
    coded: bool = False
    noisy: bool = False


class Augmenter:
    """One method for each field of Chances."""

    def __init__(self, settings: Augmentation, clips: Sequence[Clip], cache: ClipCache) -> None:
        self.acoustics = Acoustics(clips, cache)
        self._settings = settings
        self._models = {
            name: [clip.path for clip in clips if (clip.label, clip.system) == ("suppressor", name)]
            for name in settings.suppressors
        }
        for name in settings.suppressors:
            if name in NEURAL and not self._models[name]:
                raise TrainingError(
                    f"the manifests list no model for the suppressor {name}; add the corpus that "
                    "`streamguard data` builds, or take it out of augmentation.suppressors"
                )

    def __call__(self, samples: Samples, rng: Generator) -> Voice:
        drawn = [n for n in Chances.model_fields if rng.random() < getattr(self._settings, n)]
        loss = rng.uniform(0.005, 0.06) if "packet_loss" in drawn else 0
        voice = Voice(normalised(samples), rng, loss=loss)
        for effect in drawn:
            voice.samples = normalised(getattr(self, effect)(voice))
        voice.samples = normalised(resampled(voice.samples, voice.rate, SAMPLE_RATE))
        voice.rate = SAMPLE_RATE
        return voice

    def speed(self, voice: Voice) -> np.ndarray:
        rate = SAMPLE_RATE + 400 * int(voice.rng.integers(-3, 5))
        return resampled(voice.samples, rate, SAMPLE_RATE)

    def room(self, voice: Voice) -> np.ndarray:
        return self.acoustics.room(voice.samples, voice.rng)

    def speakerphone(self, voice: Voice) -> np.ndarray:
        return self.acoustics.speakerphone(voice.samples, voice.rng)

    def noise(self, voice: Voice) -> np.ndarray:
        snr_db = voice.rng.uniform(6, 40)
        voice.noisy |= snr_db < NOISY_DB
        noise = self.acoustics.background(voice.samples.size, voice.rng)
        return np.asarray(voice.samples + scaled_under(noise, voice.samples, snr_db))

    def microphone(self, voice: Voice) -> np.ndarray:
        return self.acoustics.microphone(voice.samples, voice.rng)

    def rawboost(self, voice: Voice) -> np.ndarray:
        return rawboost(voice.samples, voice.rng)

    def clipping(self, voice: Voice) -> np.ndarray:
        return np.asarray((voice.samples * voice.rng.uniform(1, 4)).clip(-1, 1))

    def suppression(self, voice: Voice) -> np.ndarray:
        """With noise of its own to remove, since that is when a suppressor marks the voice."""
        samples, rng, voice.noisy = voice.samples, voice.rng, True
        noise = self.acoustics.background(SETTLING + samples.size, rng)
        clean = np.pad(samples, (SETTLING, 0))
        mixed = clean + scaled_under(noise, samples, rng.uniform(2, 28))
        name = self._settings.suppressors[rng.integers(len(self._settings.suppressors))]
        if name == "mask":
            return masked(mixed, clean, rng)[SETTLING : mixed.size]
        heard = normalised(mixed) * np.float32(rng.uniform(0.15, 0.8))
        return SUPPRESSORS[name](heard, self._models[name], rng)[SETTLING : mixed.size]

    def gain_control(self, voice: Voice) -> np.ndarray:
        return levelled(voice.samples, voice.rng)

    def low_pass(self, voice: Voice) -> np.ndarray:
        rate = int(voice.rng.choice([8000, 11_025, 12_000, 14_000]))
        return resampled(resampled(voice.samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE)

    def compression(self, voice: Voice) -> np.ndarray:
        return _through(voice, voice.rng.choice(self._settings.wide_codecs), -3)

    def telephone(self, voice: Voice) -> np.ndarray:
        """One network's codec or two, and then G.711 at whatever level the line delivers."""
        rng, voice.rate = voice.rng, TELEPHONE_RATE
        voice.samples = resampled(voice.samples, SAMPLE_RATE, TELEPHONE_RATE)
        if rng.random() < 0.8:  # a softphone or a voice agent filters nothing
            band = (rng.uniform(80, 350), rng.uniform(3200, 3900))
            line = butterworth(voice.samples, rng.integers(1, 7), band, "bandpass", voice.rate)
            voice.samples = normalised(line)
        for codec in rng.choice(self._settings.line_codecs, 1 + (rng.random() < TANDEM_CHANCE)):
            voice.samples = _through(voice, codec, rng.uniform(-15, -1))
        delivered = str(rng.choice(["ulaw", "ulaw", "alaw"]))
        return _through(voice, delivered, rng.triangular(-38, -4, 0))

    def packet_loss(self, voice: Voice) -> np.ndarray:
        """Unless a codec's line has already lost them."""
        return _through(voice, "ulaw", -3) if voice.loss else voice.samples

    def recorder(self, voice: Voice) -> np.ndarray:
        if voice.rate != TELEPHONE_RATE:
            return voice.samples
        voice.rate = int(voice.rng.choice([8000, 16_000, 22_050, 22_050]))
        voice.samples = resampled(voice.samples, TELEPHONE_RATE, voice.rate)
        return _through(voice, "low-mp3", -3)

    def quantisation(self, voice: Voice) -> np.ndarray:
        """A quiet 16-bit recording."""
        return np.asarray((voice.samples * 32768 * from_db(voice.rng.uniform(-40, -15))).round())


def _through(voice: Voice, codec: str, peak_db: float) -> Samples:
    loss, voice.loss = voice.loss, 0
    voice.coded |= codec in COARSE
    level = np.float32(from_db(peak_db))
    return round_trip(normalised(voice.samples) * level, voice.rate, codec, voice.rng, loss)
