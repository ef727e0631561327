"""Takes: stretches of clips as they arrive at the end of a simulated call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamguard.audio.timing import SAMPLE_RATE
from streamguard.models.network import GENUINE, SPOOF, UNKNOWN
from streamguard_training.augment import imitations
from streamguard_training.augment.chain import Augmenter
from streamguard_training.augment.playback import GRADES
from streamguard_training.augment.signals import Samples
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import draw_weights
from streamguard_training.fit.batches.targets import generator_classes, line_of, recorded_playback
from streamguard_training.fit.recipe import Recipe

IMITATED_SAMPLES = 6 * SAMPLE_RATE
SPARE_S = 0.25  # of a take beyond one crop, for each use
SETS_BETWEEN_USES = 100


class Take(NamedTuple):
    samples: Samples
    targets: Sequence[int]  # in the order of Targets


class Takes:
    """Real codecs and suppressors cost more than learning does, so a set of takes serves
    `reuse` batches, far apart, and waits in `folder` between them."""

    def __init__(
        self,
        recipe: Recipe,
        clips: Sequence[Clip],
        cache: ClipCache,
        augmenter: Augmenter,
        folder: Path,
    ) -> None:
        self._recipe = recipe
        self._clips = clips
        self._weights = draw_weights(clips, cache.traits(clips), recipe.emphasis)
        self._generators = generator_classes(clips)
        self._cache = cache
        self._augmenter = augmenter
        self._folder = folder

    def for_batch(self, number: int, rng: Generator) -> list[Take]:
        if self._recipe.reuse == 1:
            return self.fresh(rng)
        newest, use = divmod(number, self._recipe.reuse)
        # Closer together at first, since going back to the few oldest would teach them by heart.
        chosen = newest - min(use * SETS_BETWEEN_USES, use * newest // (2 * self._recipe.reuse))
        path = self._folder / f"{chosen}.npz"
        try:
            takes = _read(path)
        except FileNotFoundError:
            takes = self.fresh(np.random.default_rng([self._recipe.seed, chosen, 1]))
            _write(path, takes)
        if use == self._recipe.reuse - 1:
            path.with_stem(str(chosen - 1)).unlink(missing_ok=True)
        return takes

    def fresh(self, rng: Generator) -> list[Take]:
        drawn = rng.choice(len(self._clips), self._recipe.batch, p=self._weights)
        return [self._take(self._clips[index], rng) for index in drawn]

    def _take(self, clip: Clip, rng: Generator) -> Take:
        recipe = self._recipe
        length = round((recipe.crop_s + SPARE_S * (recipe.reuse - 1)) * SAMPLE_RATE)
        # Longer at first, so that a change of speed still fills it and codecs can settle.
        crop, grade = self._cache.crop(clip, length * 11 // 10, rng), recorded_playback(clip)
        genuine = clip.label == "genuine"
        if genuine and rng.random() < recipe.imitations and crop.size >= imitations.SHORTEST:
            crop, genuine = self._imitate(clip, crop, rng), False
        if rng.random() < recipe.playback:
            grade = int(rng.integers(len(GRADES)))
            crop = self._augmenter.acoustics.play_back(crop, grade, rng)
        voice = self._augmenter(crop, rng)
        generator = UNKNOWN if genuine else self._generators.get(clip.system, UNKNOWN)
        targets = GENUINE if genuine else SPOOF, grade, generator, line_of(voice)
        return Take(voice.samples[-length:], targets)

    def _imitate(self, clip: Clip, crop: Samples, rng: Generator) -> Samples:
        if rng.random() < 0.5:
            units = self._cache.crop(clip, IMITATED_SAMPLES, rng)
            return imitations.concatenated(units, rng)[-crop.size :]
        target = self._clips[int(rng.integers(len(self._clips)))]
        voice = np.resize(self._cache.crop(target, IMITATED_SAMPLES, rng), IMITATED_SAMPLES)
        return imitations.converted(crop, voice, rng)


def _read(path: Path) -> list[Take]:
    with np.load(path) as stored:
        parts = np.split(stored["samples"], stored["ends"][:-1])
        return list(map(Take, parts, stored["targets"].tolist(), strict=True))


def _write(path: Path, takes: list[Take]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    parts, targets = zip(*takes, strict=True)
    ends = np.cumsum([part.size for part in parts])
    partial = path.with_suffix(f".{os.getpid()}.part.npz")
    np.savez(partial, samples=np.concatenate(parts), ends=ends, targets=np.array(targets))
    partial.replace(path)
