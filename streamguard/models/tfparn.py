"""TFPARN (Yin and Zhao, 2026): a Transformer over log-Mel frames with attention pooling."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from streamguard.features import FRAME_HOP, FeatureSettings
from streamguard.models.network import NO_BLOCK, Network, attention_scorer, classifier
from streamguard.settings import Settings
from streamguard.timing import BLOCK_SAMPLES, WINDOW_BLOCKS

WIDTH = 256
WINDOW_FRAMES = WINDOW_BLOCKS * BLOCK_SAMPLES // FRAME_HOP


class TfparnSettings(Settings):
    architecture: Literal["tfparn"] = "tfparn"
    features: FeatureSettings = FeatureSettings(
        n_fft=1024, length=1024, window="hamming", bands=160
    )
    layers: int = Field(default=6, ge=1, le=48)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    # Neighbouring frames overlap by 84 %, so training on a random few sees more clips an hour.
    training_frames: int = Field(default=WINDOW_FRAMES, ge=1, le=WINDOW_FRAMES)

    def build(self) -> "Tfparn":
        return Tfparn(self)


class Tfparn(Network):
    """Every frame attends to the whole window, so all the work is in `classify`."""

    classifies_cheaply = False
    positions: Tensor

    def __init__(self, settings: TfparnSettings) -> None:
        super().__init__()
        self.features = settings.features
        self.training_frames = settings.training_frames
        self.norm = nn.LayerNorm(self.features.bands)
        self.projection = nn.Linear(self.features.bands, WIDTH)
        self.register_buffer("positions", _sinusoids(), persistent=False)
        self.layers = nn.Sequential(*(_layer(settings.dropout) for _ in range(settings.layers)))
        self.attention = attention_scorer(WIDTH)
        self.head = classifier(WIDTH, settings.dropout)
        # Start from differences between bands, or spectral tilt drowns the fine structure.
        with torch.no_grad():
            weight = self.projection.weight
            weight += 6 * (weight - weight.roll(1, dims=1))

    def encode(self, blocks: Tensor) -> Tensor:
        return self.below_peak(blocks)

    def classify(self, encoded: Tensor, windows: Tensor) -> Tensor:
        counts = (windows != NO_BLOCK).sum(dim=1, keepdim=True)
        repeated = windows.gather(1, torch.arange(WINDOW_BLOCKS, device=windows.device) % counts)
        frames, positions = encoded[repeated].flatten(1, 2), self.positions
        if self.training:
            kept = torch.randperm(WINDOW_FRAMES, device=frames.device)[: self.training_frames]
            frames, positions = frames[:, kept], positions[kept]
        frames = self.layers(self.projection(self.norm(frames)) + positions)
        logits: Tensor = self.head((self.attention(frames).softmax(dim=1) * frames).sum(dim=1))
        return logits


def _layer(dropout: float) -> nn.Module:
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, dropout, batch_first=True)
    # Small residual branches let a post-norm stack learn after a short warm-up.
    with torch.no_grad():
        layer.self_attn.out_proj.weight *= 0.3
        layer.linear2.weight *= 0.3
    return layer


def _sinusoids() -> Tensor:
    rates = torch.exp(torch.arange(0, WIDTH, 2) * (-math.log(10_000) / WIDTH))
    angles = torch.arange(WINDOW_FRAMES)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
