"""A small convolutional network on how orderly each block's phase is."""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from streamguard.features.kinds import LogMel, PhaseCoherence, shared_rows
from streamguard.models.network import Inputs
from streamguard.models.parts.layers import Dilated, below_peak
from streamguard.models.parts.pooled import BLOCK_TOKENS, Pooled, PooledSettings


class CoherenceSettings(PooledSettings):
    architecture: Literal["coherence"] = "coherence"
    features: PhaseCoherence = PhaseCoherence()
    # Short frames resolve single pulses, and long ones the harmonics of a low voice.
    more_phases: tuple[PhaseCoherence, ...] = ()
    spectrum: LogMel | None = None  # read beside the phase
    width: int = Field(default=192, ge=8, le=2048)
    layers: int = Field(default=3, ge=1, le=48)
    dilation: int = Field(default=1, ge=1, le=8)  # the ratio of each layer's reach to the last

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        shared_rows(self.features, *self.more_phases, self.spectrum)
        return self

    def build(self) -> "CoherenceNetwork":
        return CoherenceNetwork(self)


class CoherenceNetwork(Pooled):
    def __init__(self, settings: CoherenceSettings) -> None:
        super().__init__()
        width, self._mel = settings.width, settings.spectrum
        self._phases = (settings.features, *settings.more_phases)
        self.features = (*self._phases, self._mel) if self._mel else self._phases
        values = sum(phase.width for phase in self._phases) + (self._mel.bands if self._mel else 0)
        values *= settings.features.rows // BLOCK_TOKENS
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
        parts = [inputs[phase] for phase in self._phases]
        if self._mel:
            parts.append(below_peak(inputs[self._mel], self._mel.range_db))
        values = torch.cat(parts, dim=2)
        shape = (len(values), BLOCK_TOKENS, -1)
        states = [self.stem(values.view(len(values) * BLOCK_TOKENS, -1)).view(shape)]
        for layer in self.layers:
            states.append(states[-1] + layer(states[-1]).view(shape))
        return states
