"""A small convolutional network on how orderly each block's phase is."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from streamguard.features import PhaseCoherence
from streamguard.models.network import Inputs, below_peak
from streamguard.models.pooled import BLOCK_TOKENS, Pooled
from streamguard.settings import Settings
from streamguard_kernels.coherence import POWER, VALUES

FADE = 15 / 10 * math.log(10)  # a band's values fade out over the last 15 dB of the range


class CoherenceSettings(Settings):
    architecture: Literal["coherence"] = "coherence"
    features: PhaseCoherence = PhaseCoherence()
    width: int = Field(default=192, ge=8, le=2048)
    layers: int = Field(default=3, ge=1, le=48)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    replay: bool = False

    def build(self) -> "CoherenceNetwork":
        return CoherenceNetwork(self)


class CoherenceNetwork(Pooled):
    def __init__(self, settings: CoherenceSettings) -> None:
        super().__init__()
        width, self._coherence = settings.width, settings.features
        self.features = (self._coherence,)
        values = 2 * VALUES * (len(self._coherence.edges_hz) - 1)  # a token is two frames
        self.stem = nn.Sequential(
            nn.BatchNorm1d(values, affine=False), *_standardised(values, width), nn.ReLU()
        )
        self.layers = nn.ModuleList(
            nn.Sequential(*_standardised(3 * width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(settings.layers)
        )
        self.add_head(width, settings.dropout, settings.replay)

    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        table = inputs[self._coherence].unflatten(2, (VALUES, -1))
        range_db = self._coherence.range_db
        level = below_peak((table[:, :, POWER] + 1e-20).log(), range_db)
        audible = ((level + range_db / 10 * math.log(10)) / FADE).clamp(0, 1)
        values = table * audible[:, :, None]
        values[:, :, POWER] = level
        shape = (len(values), BLOCK_TOKENS, -1)
        states = [self.stem(values.view(len(values) * BLOCK_TOKENS, -1)).view(shape)]
        for layer in self.layers:
            padded = functional.pad(states[-1], (0, 0, 1, 1))
            taps = torch.cat([padded[:, :-2], states[-1], padded[:, 2:]], dim=2)
            states.append(states[-1] + layer(taps.flatten(0, 1)).view(shape))
        return states


def _standardised(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)
