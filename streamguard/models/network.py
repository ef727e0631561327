"""What the engine and the trainer need from a network, and the parts that networks share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamguard.features import FeatureSettings

GENUINE, SPOOF = 0, 1  # the order of every network's two logits
NO_BLOCK = -1


class Network(nn.Module, ABC):
    """Two stages, so that the work on a block is not repeated for each window that holds it."""

    features: FeatureSettings
    classifies_cheaply: bool  # then each block is also classified alone, which sharpens segments

    @abstractmethod
    def encode(self, blocks: Tensor) -> Tensor:
        """Encode (blocks, frames, bands) of log-Mel, each block on its own."""

    @abstractmethod
    def classify(self, encoded: Tensor, windows: Tensor) -> Tensor:
        """(windows, 2) logits. Each row of `windows` lists encoded blocks, then NO_BLOCK."""

    def forward(self, blocks: Tensor, windows: Tensor) -> Tensor:
        return self.classify(self.encode(blocks), windows)

    def below_peak(self, blocks: Tensor) -> Tensor:
        """Log energies relative to each block's peak, so that input level has no effect."""
        floor = -self.features.range_db / 10 * math.log(10)
        return (blocks - blocks.amax(dim=(1, 2), keepdim=True)).clamp(min=floor)


def window_table(windows: Sequence[Sequence[int]]) -> Tensor:
    """Lists of block numbers as the table that `classify` takes."""
    longest = max(map(len, windows))
    return torch.tensor([[*row, *[NO_BLOCK] * (longest - len(row))] for row in windows])


def spoof_logit(logits: Tensor) -> Tensor:
    return logits[:, SPOOF] - logits[:, GENUINE]


def attention_scorer(width: int) -> nn.Module:
    """One attention-pooling logit for each frame."""
    return nn.Sequential(nn.Linear(width, 128), nn.Tanh(), nn.Linear(128, 1))


def classifier(width: int, dropout: float) -> nn.Module:
    """Pooled vectors differ little between clips, and learning stalls unless they are
    standardised. That adds no parameter, and after training is a fixed scale and shift."""
    return nn.Sequential(
        nn.BatchNorm1d(width, affine=False),
        nn.Linear(width, 128),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(128, 2),
    )
