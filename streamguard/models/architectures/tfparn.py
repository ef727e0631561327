"""TFPARN (Yin and Zhao, 2026): a Transformer over log-Mel frames with attention pooling."""

import math
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.features.kinds import BLOCK_FRAMES, LogMel, PhaseCoherence, shared_rows
from streamguard.models.architecture import Architecture
from streamguard.models.architectures.fusion import Fusion
from streamguard.models.network import (
    Abilities,
    Backbone,
    Inputs,
    Network,
    Output,
    repeated,
    window_table,
)
from streamguard.models.parts.encoders import OwnEncoderSettings
from streamguard.models.parts.layers import attention_scorer, below_peak, classifier
from streamguard.models.parts.pooled import BLOCK_TOKENS

WIDTH = 256
WINDOW_FRAMES = WINDOW_BLOCKS * BLOCK_FRAMES


class TfparnSettings(Architecture):
    architecture: Literal["tfparn"] = "tfparn"
    features: LogMel = LogMel(n_fft=1024, length=1024, window="hamming", bands=160)
    phase: PhaseCoherence | None = None  # not in the paper: a second input, through an adapter
    encoder: OwnEncoderSettings | None = None  # nor is this, whose tokens the adapter takes too
    layers: int = Field(default=6, ge=1, le=48)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    pooling: Literal["attention", "mean"] = "attention"
    # Neighbouring frames overlap by 84 %, so training on a random few sees more clips an hour.
    training_frames: int = Field(default=WINDOW_FRAMES, ge=1, le=WINDOW_FRAMES)

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if shared_rows(self.features, self.phase) != BLOCK_TOKENS and self.encoder:
            raise ValueError("an encoder has a token for each two frames; set features.averaged")
        return self

    def build(self) -> Tfparn:
        return Tfparn(self)


class Tfparn(Network):
    """Every frame attends to the whole window, so nearly all the work is in `classify`."""

    positions: Tensor

    def __init__(self, settings: TfparnSettings) -> None:
        super().__init__()
        self._mel, self._phase = settings.features, settings.phase
        self.encoder = encoder = settings.encoder.build() if settings.encoder else None
        self.abilities = Abilities(scores_single_blocks=False, borrows_encoder=bool(encoder))
        self.features = (self._mel, self._phase) if self._phase else (self._mel,)
        self.features += encoder.features if encoder else ()
        self.row_width = self._mel.rows * WIDTH
        self.training_frames = settings.training_frames
        self.norm = nn.LayerNorm(self._mel.bands)
        self.projection = nn.Linear(self._mel.bands, WIDTH)
        self.register_buffer(
            "positions", _sinusoids(WINDOW_BLOCKS * self._mel.rows), persistent=False
        )
        self.layers = nn.Sequential(*(_layer(settings.dropout) for _ in range(settings.layers)))
        self.attention = attention_scorer(WIDTH) if settings.pooling == "attention" else None
        self.head = classifier(WIDTH, settings.dropout)
        values = sum(part.width for part in (self._phase, encoder) if part)
        self.adapter = _adapter(values) if values else nn.Identity()
        # Start from differences between bands, or spectral tilt drowns the fine structure.
        with torch.no_grad():
            weight = self.projection.weight
            weight += 6 * (weight - weight.roll(1, dims=1))

    def encode(self, inputs: Inputs) -> Tensor:
        mel = below_peak(inputs[self._mel], self._mel.range_db)
        frames: Tensor = self.projection(self.norm(mel))
        further = [inputs[self._phase]] if self._phase else []
        further += [self.encoder(inputs).mean(dim=1)] if self.encoder else []
        if further:
            frames = frames + self.adapter(torch.cat(further, 2).flatten(0, 1)).view(frames.shape)
        return frames.flatten(1)

    def classify(self, encoded: Tensor, windows: Tensor) -> Output:
        frames, shares = self.attend(encoded, windows)
        return Output(self.head((shares * frames).sum(dim=1)))

    def attend(self, encoded: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer's frames, and the share of each in the pooled vector."""
        frames = encoded[repeated(windows)].view(len(windows), -1, WIDTH)
        positions = self.positions
        if self.training:
            kept = torch.randperm(len(positions), device=frames.device)[: self.training_frames]
            frames, positions = frames[:, kept], positions[kept]
        frames = self.layers(frames + positions)
        scores = 0 * frames[..., :1] if self.attention is None else self.attention(frames)
        return frames, scores.softmax(dim=1)

    def heads(self) -> list[nn.Module]:
        return [part for part in (self.attention, self.head, self.adapter) if part is not None]

    def frame_layers(self) -> list[nn.Module]:
        own = [part for part in self.children() if part not in (self.head, self.encoder)]
        return own + (self.encoder.frame_layers() if self.encoder else [])

    def backbones(self) -> list[Backbone]:
        return self.encoder.backbones() if self.encoder else []

    def inherited_weights(self, source: Network) -> dict[str, Tensor]:
        """From a TFPARN joined with the encoder's models, all but its adapter."""
        if not (self.encoder and isinstance(source, Fusion)):
            return source.state_dict()
        own = source.networks[0].state_dict()
        lent = nn.ModuleList(source.networks[1:]).state_dict(prefix="encoder.members.")
        return {
            name: own[name] for name in own if not name.startswith(("adapter.", "encoder."))
        } | lent

    def attention_on_blocks(self, encoded: Tensor) -> np.ndarray:
        window = window_table([range(len(encoded))])
        places = repeated(window)[0]
        shares = self.attend(encoded, window)[1].view(len(places), -1).sum(dim=1)
        return np.bincount(places.numpy(), shares.numpy())


def _adapter(values: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(values, affine=False),
        nn.Linear(values, WIDTH),
        nn.ReLU(),
        nn.Linear(WIDTH, WIDTH),
    )


def _layer(dropout: float) -> nn.Module:
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, dropout, batch_first=True)
    # Small residual branches let a post-norm stack learn after a short warm-up.
    with torch.no_grad():
        layer.self_attn.out_proj.weight *= 0.3
        layer.linear2.weight *= 0.3
    return layer


def _sinusoids(frames: int) -> Tensor:
    rates = torch.exp(torch.arange(0, WIDTH, 2) * (-math.log(10_000) / WIDTH))
    angles = torch.arange(frames)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
