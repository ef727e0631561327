"""The lowest layers of Whisper's encoder on each block alone, under TFPARN's pooling head."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from streamguard.features import FRAME_HOP, FeatureSettings
from streamguard.models.network import NO_BLOCK, Network, attention_scorer, classifier
from streamguard.settings import Settings
from streamguard.timing import BLOCK_SAMPLES

HEAD_WIDTH = 64
BLOCK_TOKENS = BLOCK_SAMPLES // FRAME_HOP // 2

# Whisper takes (log10 energy + 4) / 4, in which ordinary speech peaks near 1.2.
WHISPER_SCALE = 1 / (4 * math.log(10))
WHISPER_PEAK = 1.2


class BlockwiseSettings(Settings):
    architecture: Literal["blockwise"] = "blockwise"
    features: FeatureSettings = FeatureSettings(n_fft=512, length=400, window="hann", bands=80)
    width: int = Field(default=384, ge=HEAD_WIDTH, le=2048, multiple_of=HEAD_WIDTH)
    layers: int = Field(default=2, ge=1, le=48)
    dropout: float = Field(default=0.1, ge=0, lt=1)

    def build(self) -> "Blockwise":
        return Blockwise(self)


class Blockwise(Network):
    """A block is encoded once, to its pooled vector and the log of its share of attention.

    Weighting those vectors by their shares equals attention pooling over the window's frames.
    """

    classifies_cheaply = True

    def __init__(self, settings: BlockwiseSettings) -> None:
        super().__init__()
        width = settings.width
        self.features = settings.features
        self.conv1 = nn.Conv1d(self.features.bands, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.positions = nn.Parameter(torch.zeros(BLOCK_TOKENS, width))
        self.layers = nn.Sequential(*(_layer(width) for _ in range(settings.layers)))
        self.norm = nn.LayerNorm(width)
        self.attention = attention_scorer(width)
        self.head = classifier(width, settings.dropout)

    def encode(self, blocks: Tensor) -> Tensor:
        mel = self.below_peak(blocks) * WHISPER_SCALE + WHISPER_PEAK
        tokens = _convolve(self.conv2, _convolve(self.conv1, mel))
        tokens = self.norm(self.layers(tokens + self.positions))
        attention = self.attention(tokens)
        pooled = (attention.softmax(dim=1) * tokens).sum(dim=1)
        return torch.cat([attention.logsumexp(dim=1), pooled], dim=1)

    def classify(self, encoded: Tensor, windows: Tensor) -> Tensor:
        blocks = encoded[windows]
        shares = blocks[..., :1].masked_fill(windows[..., None] == NO_BLOCK, -math.inf)
        logits: Tensor = self.head((shares.softmax(dim=1) * blocks[..., 1:]).sum(dim=1))
        return logits


def _convolve(layer: nn.Conv1d, frames: Tensor) -> Tensor:
    """As a matrix product: torch's convolution keeps memory for every batch size it has seen."""
    taps = functional.pad(frames, (0, 0, 1, 1)).unfold(1, 3, layer.stride[0]).flatten(2)
    return functional.gelu(
        functional.linear(taps.contiguous(), layer.weight.flatten(1), layer.bias)
    )


def _layer(width: int) -> nn.Module:
    return nn.TransformerEncoderLayer(
        width, width // HEAD_WIDTH, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
    )
