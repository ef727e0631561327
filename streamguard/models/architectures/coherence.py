"""A small convolutional network on how orderly each block's phase is."""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from streamguard.features.kinds import LogMel, PhaseCoherence, shared_rows
from streamguard.models.network import Inputs, Network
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

    def build(self) -> CoherenceNetwork:
        return CoherenceNetwork(self)


class CoherenceNetwork(Pooled):
    def __init__(self, settings: CoherenceSettings) -> None:
        super().__init__()
        width, self._mel = settings.width, settings.spectrum
        self._phases = (settings.features, *settings.more_phases)
        self.features = framed = (*self._phases, self._mel) if self._mel else self._phases
        self.frame_widths = {f.model_copy(update={"averaged": False}): f.width for f in framed}
        self.rows_a_token = settings.features.rows // BLOCK_TOKENS
        values = self.rows_a_token * sum(feature.width for feature in framed)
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

    def inherited_weights(self, source: Network) -> dict[str, Tensor]:
        """Of a wider network the first channels, and no weight on a feature that it lacks."""
        state, own = source.state_dict(), self.state_dict()
        if not isinstance(source, CoherenceNetwork):
            return state
        if source.features != self.features:
            state |= self.stem[0].state_dict(prefix="stem.0.")
            state["stem.1.weight"] = self._stem_from(source)
        for name, layer in source.named_modules():
            if isinstance(layer, Dilated):
                taps = state[f"{name}.weight"].unflatten(1, (3, -1))
                state[f"{name}.weight"] = taps[..., : self.width].flatten(1)
        return {n: w[tuple(map(slice, own[n].shape))] for n, w in state.items() if n in own}

    def _stem_from(self, source: CoherenceNetwork) -> Tensor:
        weight = source.state_dict()["stem.1.weight"]
        weight = weight.unflatten(1, (source.rows_a_token, -1)).sum(dim=1)
        parts = weight.split(list(source.frame_widths.values()), dim=1)
        known = dict(zip(source.frame_widths, parts, strict=True))
        columns = [
            known.get(f, weight.new_zeros(len(weight), n)) for f, n in self.frame_widths.items()
        ]
        return torch.cat(columns, dim=1).repeat(1, self.rows_a_token) / self.rows_a_token
