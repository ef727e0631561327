"""A small convolutional network on how orderly each block's phase is."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from streamguard.features.kinds import LogMel, PhaseCoherence
from streamguard.models.network import Inputs
from streamguard.models.parts.layers import Dilated, below_peak
from streamguard.models.parts.pooled import BLOCK_TOKENS, Pooled, PooledSettings
from streamguard_kernels.features.coherence import POWER, VALUES

FADE = 15 / 10 * math.log(10)  # a band's values fade out over the last 15 dB of the range


class CoherenceSettings(PooledSettings):
    architecture: Literal["coherence"] = "coherence"
    features: PhaseCoherence = PhaseCoherence()
    # Short frames resolve single pulses, and long ones the harmonics of a low voice.
    more_phases: tuple[PhaseCoherence, ...] = ()
    token: Literal["pair", "mean"] = "pair"  # of two frames
    spectrum: LogMel | None = None  # read beside the phase
    width: int = Field(default=192, ge=8, le=2048)
    layers: int = Field(default=3, ge=1, le=48)
    dilation: int = Field(default=1, ge=1, le=8)  # the ratio of each layer's reach to the last

    def build(self) -> "CoherenceNetwork":
        return CoherenceNetwork(self)


class CoherenceNetwork(Pooled):
    def __init__(self, settings: CoherenceSettings) -> None:
        super().__init__()
        width, self._mel, self._token = settings.width, settings.spectrum, settings.token
        self._phases = (settings.features, *settings.more_phases)
        self.features = (*self._phases, self._mel) if self._mel else self._phases
        values = sum(map(phase_width, self._phases)) + (self._mel.bands if self._mel else 0)
        values *= 2 if self._token == "pair" else 1
        self.stem = nn.Sequential(
            nn.BatchNorm1d(values, affine=False),
            nn.Linear(values, width, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
        )
        reaches = [min(settings.dilation**n, BLOCK_TOKENS) for n in range(settings.layers)]
        self.layers = nn.ModuleList(
            nn.Sequential(
                Dilated(width, reach),
                nn.BatchNorm1d(width),
                nn.ReLU(),
                nn.Linear(width, width),
            )
            for reach in reaches
        )
        self.add_head(width, settings)

    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        parts = [audible_phase(inputs, phase) for phase in self._phases]
        if self._mel:
            parts.append(below_peak(inputs[self._mel], self._mel.range_db))
        if self._token == "mean":
            parts = [part[:, ::2].lerp(part[:, 1::2], 0.5) for part in parts]
        values = torch.cat(parts, dim=2)
        shape = (len(values), BLOCK_TOKENS, -1)
        states = [self.stem(values.view(len(values) * BLOCK_TOKENS, -1)).view(shape)]
        for layer in self.layers:
            states.append(states[-1] + layer(states[-1]).view(shape))
        return states


def phase_width(feature: PhaseCoherence) -> int:
    return VALUES * (len(feature.edges_hz) - 1)


def audible_phase(inputs: Inputs, feature: PhaseCoherence) -> Tensor:
    """(blocks, frames, values) that do not depend on level, and are zero in silent bands."""
    table = inputs[feature].unflatten(2, (VALUES, -1))
    level = below_peak((table[:, :, POWER] + 1e-20).log(), feature.range_db)
    audible = ((level + feature.range_db / 10 * math.log(10)) / FADE).clamp(0, 1)
    values: Tensor = table * audible[:, :, None]
    values[:, :, POWER] = level
    return values.flatten(2)
