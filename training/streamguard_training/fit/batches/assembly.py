"""Training batches, made by the same block cutter and speech gate as live detection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamguard.audio.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard.engine.gate import GateState, SpeechGate
from streamguard.errors import TrainingError
from streamguard.features.blocks import Block, BlockCutter
from streamguard.features.kinds import Feature
from streamguard.models.network import Inputs, Output, Targets, window_table
from streamguard_training.fit.batches.takes import Take, Takes
from streamguard_training.fit.recipe import Recipe

ATTEMPTS = 20
TAIL_CHANCE = 0.2  # of a crop that ends within a block, as streams do


class Batch(NamedTuple):
    inputs: Inputs | Tensor  # the blocks' features, or what a frozen encoder made of them
    windows: Tensor
    targets: Targets

    def to(self, device: torch.device) -> Batch:
        targets = Targets(*(column.to(device) for column in self.targets))
        return Batch(self.inputs.to(device), self.windows.to(device), targets)

    def output(self, network: nn.Module) -> Output:
        output: Output = network(self.inputs, self.windows)
        return output


class Batches(torch.utils.data.Dataset[Batch]):
    """Batch n depends only on the seed and n, so a resumed run sees the same data."""

    def __init__(self, recipe: Recipe, features: Sequence[Feature], takes: Takes) -> None:
        self._recipe = recipe
        self._features = features
        self._takes = takes
        self._gate = SpeechGate()

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, number])
        for attempt in range(ATTEMPTS):
            takes = self._takes.fresh(rng) if attempt else self._takes.for_batch(number, rng)
            if batch := self._assemble(takes, rng):
                return batch
        raise TrainingError(
            f"found no speech in {ATTEMPTS * self._recipe.batch} crops; check the manifest's clips"
        )

    def _assemble(self, takes: list[Take], rng: np.random.Generator) -> Batch | None:
        """Crops in which the gate finds no speech are left out."""
        crops = [self._crop(take, rng) for take in takes]
        speech = self._gate.find_speech([(GateState(), blocks) for blocks in crops])
        spoken: list[Block] = []
        windows, targets = [], []
        for take, blocks, flags in zip(takes, crops, speech, strict=True):
            if kept := [block for block, flag in zip(blocks, flags, strict=True) if flag]:
                windows.append(range(len(spoken), len(spoken) + len(kept)))
                spoken += kept
                targets.append(take.targets)
        if len(windows) < 2:  # too few to standardise
            return None
        return Batch(Inputs.of(spoken), window_table(windows), Targets(*torch.tensor(targets).T))

    def _crop(self, take: Take, rng: np.random.Generator) -> list[Block]:
        length = round(self._recipe.crop_s * SAMPLE_RATE)
        length -= int(rng.integers(BLOCK_SAMPLES // 2)) if rng.random() < TAIL_CHANCE else 0
        start = rng.integers(max(take.samples.size - length, 0) + 1)
        return BlockCutter(self._features).push(take.samples[start : start + length], last=True)
