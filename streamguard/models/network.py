"""What the engine and the trainer need from a network, and the parts that networks share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.features.blocks import Block
from streamguard.features.kinds import Feature

GENUINE, SPOOF = 0, 1  # the order of every network's two logits
NO_BLOCK = -1


class Inputs(dict[Feature, Tensor]):
    """Each feature's values, with a row for every block."""

    def __init__(self, values: Mapping[Feature, Tensor]) -> None:
        super().__init__(values)
        self.shared_states: dict[int, list[Tensor]] = {}

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Inputs":
        columns = zip(*(block.features.values() for block in blocks), strict=True)
        stacked = (torch.from_numpy(np.stack(column)) for column in columns)
        return cls(dict(zip(blocks[0].features, stacked, strict=True)))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs({feature: values.to(device) for feature, values in self.items()})


class Auxiliary(NamedTuple):
    """What MOSAIC's further losses need."""

    divergence: Tensor
    generator_logits: Tensor
    playback_logits: Tensor


class Opinion(NamedTuple):
    """A row for each window."""

    logits: Tensor
    replay: Tensor | None = None  # the logit of having come from a loudspeaker
    outlier: Tensor | None = None  # how unlike genuine speech the window is
    auxiliary: Auxiliary | None = None
    members: Tensor | None = None  # the spoof logits that a fusion weighted

    @property
    def spoof(self) -> Tensor:
        return self.logits[:, SPOOF] - self.logits[:, GENUINE]


class Network(nn.Module, ABC):
    """Two stages, so that the work on a block is not repeated for each window that holds it."""

    features: tuple[Feature, ...]
    classifies_cheaply: bool  # then each block is also classified alone, which sharpens segments

    @abstractmethod
    def encode(self, inputs: Inputs) -> Tensor:
        """A flat row for each block, which depends on no other block."""

    @abstractmethod
    def classify(self, encoded: Tensor, windows: Tensor) -> Opinion:
        """Each row of `windows` lists encoded blocks, then NO_BLOCK."""

    def forward(self, inputs: Inputs, windows: Tensor) -> Opinion:
        return self.classify(self.encode(inputs), windows)

    @property
    def detects_replay(self) -> bool:
        return any(
            name.endswith("replay_head") and "encoder." not in name
            for name, _ in self.named_modules()
        )

    def in_head(self, name: str) -> bool:
        """Whether a parameter belongs to the part above the encoder."""
        return name.startswith(("attention.", "head.", "replay_head."))


class Trunk(nn.Module):
    """Layers of which a fusion may hold several copies, and should run only one."""

    features: tuple[Feature, ...]
    shared_as: int | None = None  # the same number for all the copies

    @abstractmethod
    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        """(blocks, tokens, width) before the first layer and after each."""

    def states(self, inputs: Inputs) -> list[Tensor]:
        if self.shared_as is None:
            return self.hidden_states(inputs)
        if self.shared_as not in inputs.shared_states:
            inputs.shared_states[self.shared_as] = self.hidden_states(inputs)
        return inputs.shared_states[self.shared_as]


class Convolution(nn.Conv1d):
    """Over three frames of (blocks, frames, width), as a matrix product: torch's convolution
    keeps memory for every batch size that it has seen."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, stride)

    def forward(self, input: Tensor) -> Tensor:
        taps = neighbours(input, self.stride[0])
        return functional.linear(taps, self.weight.flatten(1), self.bias)


def window_table(windows: Sequence[Iterable[int]]) -> Tensor:
    """Lists of block numbers as the table that `classify` takes."""
    rows = [list(window) for window in windows]
    longest = max(map(len, rows))
    return torch.from_numpy(np.array([row + [NO_BLOCK] * (longest - len(row)) for row in rows]))


def repeated(windows: Tensor, length: int = WINDOW_BLOCKS) -> Tensor:
    """The table with each window's blocks repeated to fill `length` places."""
    counts = (windows != NO_BLOCK).sum(dim=1, keepdim=True)
    return windows.gather(1, torch.arange(length, device=windows.device) % counts)


def below_peak(log_energies: Tensor, range_db: float) -> Tensor:
    """Relative to each block's peak, so that input level has no effect."""
    floor = -range_db / 10 * math.log(10)
    return (log_energies - log_energies.amax(dim=(1, 2), keepdim=True)).clamp(min=floor)


def neighbours(frames: Tensor, stride: int = 1) -> Tensor:
    """Each frame with those on both sides, in the order of a Conv1d's flattened weights."""
    return functional.pad(frames, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2).contiguous()


def attention_scorer(width: int) -> nn.Module:
    """One attention-pooling logit for each frame."""
    return nn.Sequential(nn.Linear(width, 128), nn.Tanh(), nn.Linear(128, 1))


def classifier(width: int, dropout: float, outputs: int = 2) -> nn.Module:
    """Pooled vectors differ little between clips, and learning stalls unless they are
    standardised. That adds no parameter, and after training is a fixed scale and shift."""
    return nn.Sequential(
        nn.BatchNorm1d(width, affine=False),
        nn.Linear(width, 128),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(128, outputs),
    )
