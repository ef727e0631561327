"""Small layers and functions that several networks use."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Conv1d):
    """Over three frames of (blocks, frames, width), as a matrix product: torch's convolution
    keeps memory for every batch size that it has seen."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, stride)

    def forward(self, input: Tensor) -> Tensor:
        taps = neighbours(input, self.stride[0])
        return functional.linear(taps, self.weight.flatten(1), self.bias)


class Dilated(nn.Linear):
    """Over each frame of (blocks, frames, width) and those `reach` away, with a row for each."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__(3 * width, width, bias=False)
        self.reach = reach

    def forward(self, input: Tensor) -> Tensor:
        padded = functional.pad(input, (0, 0, self.reach, self.reach))
        taps = [padded[:, : -2 * self.reach], input, padded[:, 2 * self.reach :]]
        return super().forward(torch.cat(taps, dim=2).flatten(0, 1))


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


def mean_or_zero(values: Tensor) -> Tensor:
    return values.float().sum() / max(values.numel(), 1)
