"""Training batches, made by the same block cutter and speech gate as live detection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamguard.blocks import BlockCutter
from streamguard.errors import TrainingError
from streamguard.gate import GateState, SpeechGate
from streamguard.models.network import GENUINE, SPOOF, Network, window_table
from streamguard.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard_training.augment import Augmenter
from streamguard_training.cache import ClipCache
from streamguard_training.manifest import Clip
from streamguard_training.recipe import Recipe
from streamguard_training.sampling import draw_weights

ATTEMPTS = 20
TAIL_CHANCE = 0.25  # of a crop that ends within a block, as streams do


class Batch(NamedTuple):
    blocks: Tensor
    windows: Tensor
    labels: Tensor

    def logits(self, network: Network) -> Tensor:
        device = next(network.parameters()).device
        logits: Tensor = network(self.blocks.to(device), self.windows.to(device))
        return logits


class Batches(torch.utils.data.Dataset[Batch]):
    """Batch n depends only on the seed and n, so a resumed run sees the same data."""

    def __init__(
        self, recipe: Recipe, clips: Sequence[Clip], cache: ClipCache, augmenter: Augmenter
    ) -> None:
        self._recipe = recipe
        self._clips = clips
        self._weights = draw_weights(clips)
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
        streams = []
        for clip in clips:
            length = round(self._recipe.crop_s * SAMPLE_RATE)
            # Longer at first, so that a change of speed still fills the crop.
            crop = self._augmenter(self._cache.crop(clip.path, length * 11 // 10, rng), rng)
            length -= int(rng.integers(BLOCK_SAMPLES // 2)) if rng.random() < TAIL_CHANCE else 0
            cutter = BlockCutter(self._recipe.network.features)
            streams.append((GateState(), cutter.push(crop[-length:], last=True)))
        frames: list[np.ndarray] = []
        windows, labels = [], []
        speech = self._gate.find_speech(streams)
        for clip, (_, blocks), flags in zip(clips, streams, speech, strict=True):
            if kept := [block.frames for block, flag in zip(blocks, flags, strict=True) if flag]:
                windows.append(range(len(frames), len(frames) + len(kept)))
                frames += kept
                labels.append(SPOOF if clip.label == "spoof" else GENUINE)
        if len(windows) < 2:  # too few to standardise
            return None
        return Batch(
            torch.from_numpy(np.stack(frames)), window_table(windows), torch.tensor(labels)
        )
