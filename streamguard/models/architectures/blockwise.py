"""The lowest layers of Whisper's encoder, on each block's log-Mel frames alone."""

import math
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from streamguard.features.kinds import LogMel
from streamguard.models.network import Inputs
from streamguard.models.parts.layers import Convolution, below_peak
from streamguard.models.parts.pooled import BLOCK_TOKENS, Pooled, PooledSettings

HEAD_WIDTH = 64
WHISPER_MEL = LogMel(n_fft=512, length=400, window="hann", bands=80)


class BlockwiseSettings(PooledSettings):
    architecture: Literal["blockwise"] = "blockwise"
    features: LogMel = WHISPER_MEL
    width: int = Field(default=384, ge=HEAD_WIDTH, le=2048, multiple_of=HEAD_WIDTH)
    layers: int = Field(default=2, ge=1, le=48)

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if self.features.averaged:
            raise ValueError("blockwise reads every frame, as Whisper does; remove `averaged`")
        return self

    def build(self) -> Blockwise:
        return Blockwise(self)


class Blockwise(Pooled):
    def __init__(self, settings: BlockwiseSettings) -> None:
        super().__init__()
        width, self._mel = settings.width, settings.features
        self.features = (self._mel,)
        self.conv1 = Convolution(self._mel.bands, width)
        self.conv2 = Convolution(width, width, stride=2)
        self.positions = nn.Parameter(torch.zeros(BLOCK_TOKENS, width))
        self.layers = nn.ModuleList(_layer(width) for _ in range(settings.layers))
        self.add_head(width, settings)

    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        mel = on_whisper_scale(inputs[self._mel], self._mel.range_db)
        states = [functional.gelu(self.conv2(functional.gelu(self.conv1(mel)))) + self.positions]
        for layer in self.layers:
            states.append(layer(states[-1]))
        return states


def on_whisper_scale(log_mel: Tensor, range_db: float) -> Tensor:
    """Whisper takes (log10 energy + 4) / 4, in which ordinary speech peaks near 1.2."""
    return below_peak(log_mel, range_db) / (4 * math.log(10)) + 1.2


def _layer(width: int) -> nn.Module:
    return nn.TransformerEncoderLayer(
        width, width // HEAD_WIDTH, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
    )
