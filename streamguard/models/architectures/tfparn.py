"""TFPARN (Yin and Zhao, 2026): a Transformer over log-Mel frames with attention pooling."""

import math
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.features.kinds import BLOCK_FRAMES, LogMel, PhaseCoherence, shared_rows
from streamguard.models.architecture import Architecture
from streamguard.models.network import Abilities, Inputs, Network, Output, repeated, window_table
from streamguard.models.parts.layers import attention_scorer, below_peak, classifier

WIDTH = 256
WINDOW_FRAMES = WINDOW_BLOCKS * BLOCK_FRAMES
ADAPTER_INPUT = "adapter.1.weight"


class TfparnSettings(Architecture):
    architecture: Literal["tfparn"] = "tfparn"
    features: LogMel = LogMel(n_fft=1024, length=1024, window="hamming", bands=160)
    phase: PhaseCoherence | None = None  # not in the paper: a second input, through an adapter
    more_phases: tuple[PhaseCoherence, ...] = ()  # for that adapter, from frames of other lengths
    layers: int = Field(default=6, ge=1, le=48)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    pooling: Literal["attention", "mean"] = "attention"
    # Neighbouring frames overlap by 84 %, so training on a random few sees more clips an hour.
    training_frames: int = Field(default=WINDOW_FRAMES, ge=1, le=WINDOW_FRAMES)

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        shared_rows(self.features, self.phase, *self.more_phases)
        return self

    def build(self) -> Tfparn:
        return Tfparn(self)


class Tfparn(Network):
    """Every frame attends to the whole window, so nearly all the work is in `classify`."""

    abilities = Abilities(scores_single_blocks=False)
    positions: Tensor

    def __init__(self, settings: TfparnSettings) -> None:
        super().__init__()
        self._mel = settings.features
        self._phases = tuple(phase for phase in (settings.phase, *settings.more_phases) if phase)
        self.features, self.row_width = (self._mel, *self._phases), self._mel.rows * WIDTH
        self.training_frames = settings.training_frames
        self.norm = nn.LayerNorm(self._mel.bands)
        self.projection = nn.Linear(self._mel.bands, WIDTH)
        self.register_buffer(
            "positions", _sinusoids(WINDOW_BLOCKS * self._mel.rows), persistent=False
        )
        self.layers = nn.Sequential(*(_layer(settings.dropout) for _ in range(settings.layers)))
        self.attention = attention_scorer(WIDTH) if settings.pooling == "attention" else None
        self.head = classifier(WIDTH, settings.dropout)
        values = sum(phase.width for phase in self._phases)
        self.adapter = _adapter(values) if values else nn.Identity()
        # Start from differences between bands, or spectral tilt drowns the fine structure.
        with torch.no_grad():
            weight = self.projection.weight
            weight += 6 * (weight - weight.roll(1, dims=1))

    def encode(self, inputs: Inputs) -> Tensor:
        mel = below_peak(inputs[self._mel], self._mel.range_db)
        frames: Tensor = self.projection(self.norm(mel))
        if self._phases:
            phase = torch.cat([inputs[each] for each in self._phases], dim=2)
            frames = frames + self.adapter(phase.flatten(0, 1)).view(frames.shape)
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
        return [part for part in self.children() if part is not self.head]

    def inherited_weights(self, source: Network) -> dict[str, Tensor]:
        """Phases that follow those of the source start with no weight."""
        state, own = source.state_dict(), self.state_dict()
        if ADAPTER_INPUT not in state or ADAPTER_INPUT not in own:
            return state
        if (added := own[ADAPTER_INPUT].shape[1] - state[ADAPTER_INPUT].shape[1]) > 0:
            state[ADAPTER_INPUT] = functional.pad(state[ADAPTER_INPUT], (0, added))
            state |= {name: value for name, value in own.items() if name.startswith("adapter.0.")}
        return state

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
