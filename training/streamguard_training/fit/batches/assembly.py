"""Training batches, made by the same block cutter and speech gate as live detection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamguard.audio.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard.engine.gate import GateState, SpeechGate
from streamguard.errors import TrainingError
from streamguard.features.blocks import Block, BlockCutter
from streamguard.features.kinds import Feature
from streamguard.models.network import GENUINE, SPOOF, Inputs, Network, Opinion, window_table
from streamguard.models.parts.backend import BackEnd
from streamguard_training.augment import imitations
from streamguard_training.augment.codecs import Samples
from streamguard_training.augment.effects import Augmenter
from streamguard_training.augment.playback import GRADES
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import draw_weights
from streamguard_training.fit.batches.targets import (
    UNKNOWN,
    Targets,
    generator_classes,
    recorded_playback,
)
from streamguard_training.fit.recipe import Recipe

ATTEMPTS = 20
IMITATED_SAMPLES = 6 * SAMPLE_RATE
TAIL_CHANCE = 0.25  # of a crop that ends within a block, as streams do


class Batch(NamedTuple):
    inputs: Inputs | Tensor  # the blocks' features, or what a frozen encoder made of them
    windows: Tensor
    targets: Targets

    def to(self, device: torch.device) -> "Batch":
        targets = Targets(*(column.to(device) for column in self.targets))
        return Batch(self.inputs.to(device), self.windows.to(device), targets)

    def opinion(self, network: Network) -> Opinion:
        if isinstance(self.inputs, Inputs):
            return network.classify(network.encode(self.inputs), self.windows)
        assert isinstance(network, BackEnd)
        return network.judge(self.inputs, self.windows)


class Batches(torch.utils.data.Dataset[Batch]):
    """Batch n depends only on the seed and n, so a resumed run sees the same data."""

    def __init__(
        self,
        recipe: Recipe,
        features: Sequence[Feature],
        clips: Sequence[Clip],
        cache: ClipCache,
        augmenter: Augmenter,
    ) -> None:
        self._recipe = recipe
        self._features = features
        self._clips = clips
        self._weights = draw_weights(clips)
        self._generators = generator_classes(clips)
        self._cache = cache
        self._augmenter = augmenter
        self._gate = SpeechGate()

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, number])
        for _ in range(ATTEMPTS):
            drawn = rng.choice(len(self._clips), self._recipe.batch, p=self._weights)
            if batch := self._assemble([self._clips[index] for index in drawn], rng):
                return batch
        raise TrainingError(
            f"found no speech in {ATTEMPTS * self._recipe.batch} crops; check the manifest's clips"
        )

    def _assemble(self, clips: list[Clip], rng: np.random.Generator) -> Batch | None:
        """Crops in which the gate finds no speech are left out."""
        crops = [self._crop(clip, rng) for clip in clips]
        speech = self._gate.find_speech([(GateState(), blocks) for blocks, _ in crops])
        spoken: list[Block] = []
        windows, targets = [], []
        for (blocks, target), flags in zip(crops, speech, strict=True):
            if kept := [block for block, flag in zip(blocks, flags, strict=True) if flag]:
                windows.append(range(len(spoken), len(spoken) + len(kept)))
                spoken += kept
                targets.append(target)
        if len(windows) < 2:  # too few to standardise
            return None
        return Batch(Inputs.of(spoken), window_table(windows), Targets(*torch.tensor(targets).T))

    def _crop(self, clip: Clip, rng: np.random.Generator) -> tuple[list[Block], list[int]]:
        length = round(self._recipe.crop_s * SAMPLE_RATE)
        # Longer at first, so that a change of speed still fills the crop.
        crop, grade = self._cache.crop(clip.path, length * 11 // 10, rng), recorded_playback(clip)
        genuine, share = clip.label == "genuine", self._recipe.imitations
        if genuine and share and rng.random() < share and crop.size >= imitations.SHORTEST:
            crop, genuine = self._imitate(clip, crop, rng), False
        if rng.random() < self._recipe.playback:
            crop = self._augmenter.play_back(crop, grade := int(rng.integers(len(GRADES))), rng)
        crop = self._augmenter(crop, rng)
        length -= int(rng.integers(BLOCK_SAMPLES // 2)) if rng.random() < TAIL_CHANCE else 0
        blocks = BlockCutter(self._features).push(crop[-length:], last=True)
        if genuine:
            return blocks, [GENUINE, grade, UNKNOWN]
        return blocks, [SPOOF, grade, self._generators.get(clip.system, UNKNOWN)]

    def _imitate(self, clip: Clip, crop: Samples, rng: np.random.Generator) -> Samples:
        if rng.random() < 0.5:
            units = self._cache.crop(clip.path, IMITATED_SAMPLES, rng)
            return imitations.concatenated(units, rng)[-crop.size :]
        target = self._clips[int(rng.integers(len(self._clips)))]
        voice = np.resize(self._cache.crop(target.path, IMITATED_SAMPLES, rng), IMITATED_SAMPLES)
        return imitations.converted(crop, voice, rng)
