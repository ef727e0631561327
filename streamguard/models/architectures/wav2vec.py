"""The lowest layers of wav2vec2 (Baevski et al., 2020), on each block's waveform alone."""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from streamguard.errors import ModelError
from streamguard.features.kinds import Waveform
from streamguard.models import int8
from streamguard.models.network import Inputs, Output
from streamguard.models.parts.layers import Convolution
from streamguard.models.parts.pooled import BLOCK_TOKENS, Pooled, PooledSettings
from streamguard.models.parts.published import Adapted, Published, fixed, fixed_linear

HEAD_WIDTH = 64
FIRST_STRIDE = 5
BLOCKS_AT_ONCE = 2  # each is 3 MB after the first convolution, which should stay in the cache
CONVOLUTIONS, PROJECTION = "feature_extractor.conv_layers", "feature_projection"
POSITIONS = "encoder.pos_conv_embed"

Weights = dict[str, Tensor]


class Wav2vecSettings(PooledSettings):
    architecture: Literal["wav2vec"] = "wav2vec"
    encoder: Published = Published(
        name="facebook/wav2vec2-base-960h", revision="22aad52d435eb6dbaf354bdad9b0da84ce7d6156"
    )
    layers: int = Field(default=3, ge=1, le=48)
    rank: int = Field(default=32, ge=1, le=512)  # of the change that each matrix learns

    def build(self) -> Wav2vec:
        parts = (CONVOLUTIONS, PROJECTION, POSITIONS, "encoder.layer_norm")
        layers = (f"encoder.layers.{number}." for number in range(self.layers))
        found = self.encoder.weights(*(f"wav2vec2.{part}" for part in (*parts, *layers)))
        try:
            return Wav2vec(self, {n.removeprefix("wav2vec2."): w for n, w in found.items()})
        except KeyError as error:
            raise ModelError(
                f"{self.encoder.name!r} has no {error}; use a wav2vec2-base with enough layers"
            ) from error


class Wav2vec(Pooled):
    def __init__(self, settings: Wav2vecSettings, weights: Weights) -> None:
        super().__init__()
        self.features = (Waveform(),)
        self.front = Front(weights)
        self.layers = nn.ModuleList(
            Layer(weights, f"encoder.layers.{number}", settings.rank)
            for number in range(settings.layers)
        )
        self.add_head(self.front.width, settings)
        self.abilities = replace(self.abilities, has_frozen_encoder=True)
        self.eight_bit = True  # all but the adapters are rounded already

    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        return self._states_above(self._tokens(inputs))

    def frozen_rows(self, inputs: Inputs, windows: Tensor) -> tuple[Tensor, Tensor]:
        return self._tokens(inputs), windows

    def judge(self, rows: Tensor, windows: Tensor) -> Output:
        return self.classify(self.pool(self._states_above(rows)[-1]), windows)

    def frame_layers(self) -> list[nn.Module]:
        front = self.front
        return [front.of_threes, front.of_pairs, front.projection, self.layers, self.attention]

    def _tokens(self, inputs: Inputs) -> Tensor:
        return torch.cat([self.front(few) for few in inputs[Waveform()].split(BLOCKS_AT_ONCE)])

    def _states_above(self, tokens: Tensor) -> list[Tensor]:
        states = [tokens]
        for layer in self.layers:
            states.append(layer(states[-1]))
        return states


class Front(nn.Module):
    """From (blocks, samples) to the Transformer's input. Nothing here learns."""

    filters: Tensor
    gains: Tensor
    shifts: Tensor
    positions: Tensor
    position_bias: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        first, second, *kernels = (weights[f"{CONVOLUTIONS}.{n}.conv.weight"] for n in range(7))
        self.exact = _of_threes(second)  # rounding its weights would move the tokens by a fifth
        self.of_threes = nn.ModuleList(_of_threes(int8.rounded(each)) for each in kernels[:3])
        self.of_pairs = nn.ModuleList(fixed_linear(each.mT.flatten(1)) for each in kernels[3:])
        self.norm = _norm(weights, f"{PROJECTION}.layer_norm")
        self.projection = fixed_linear(*_pair(weights, f"{PROJECTION}.projection"))
        self.final_norm = _norm(weights, "encoder.layer_norm")
        gains, shifts = _pair(weights, f"{CONVOLUTIONS}.0.layer_norm")
        # By their shapes, since their names depend on the torch that saved them.
        parts = (part for name, part in weights.items() if name.startswith(POSITIONS))
        bias, lengths, directions = sorted(parts, key=lambda part: part.shape[1:])
        positions = directions * lengths / directions.norm(dim=(0, 1))
        middle = positions.shape[2] // 2  # taps further from it than a block is long meet only 0
        positions = positions[..., middle - BLOCK_TOKENS + 1 : middle + BLOCK_TOKENS].contiguous()
        self.width = len(bias)
        names = ("filters", "gains", "shifts", "positions", "position_bias")
        for name, value in zip(names, (first[:, 0].T, gains, shifts, positions, bias), strict=True):
            self.register_buffer(name, value, persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        frames = functional.gelu(self._filtered(samples))
        for layer in (self.exact, *self.of_threes):
            frames = functional.gelu(layer(frames))
        for layer in self.of_pairs:
            frames = functional.gelu(layer(frames.view(len(frames), -1, 2 * frames.shape[2])))
        tokens = self.projection(self.norm(frames))
        groups, reach = self.width // self.positions.shape[1], self.positions.shape[2] // 2
        context = functional.conv1d(
            tokens.mT, self.positions, self.position_bias, padding=reach, groups=groups
        )
        result: Tensor = self.final_norm(tokens + functional.gelu(context).mT)
        return result

    def _filtered(self, samples: Tensor) -> Tensor:
        """Each filter's output, standardised over the block."""
        level = functional.layer_norm(samples, samples.shape[1:], eps=1e-12)
        taps = functional.pad(level, (0, FIRST_STRIDE)).unfold(1, len(self.filters), FIRST_STRIDE)
        outputs = (taps - taps.mean(dim=1, keepdim=True)) @ self.filters
        scales = self.gains * (outputs.square().mean(dim=1, keepdim=True) + 1e-5).rsqrt()
        return torch.addcmul(self.shifts, outputs, scales)


class Layer(nn.Module):
    def __init__(self, weights: Weights, name: str, rank: int) -> None:
        super().__init__()
        roles = (_pair(weights, f"{name}.attention.{role}_proj") for role in "qkv")
        weight, bias = map(torch.cat, zip(*roles, strict=True))
        self.roles = Adapted(weight, bias, rank)
        self.output, self.widen, self.narrow = (
            Adapted(*_pair(weights, f"{name}.{part}"), rank)
            for part in (
                "attention.out_proj",
                "feed_forward.intermediate_dense",
                "feed_forward.output_dense",
            )
        )
        self.norm = _norm(weights, f"{name}.layer_norm")
        self.final_norm = _norm(weights, f"{name}.final_layer_norm")

    def forward(self, tokens: Tensor) -> Tensor:
        roles = self.roles(tokens).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(*roles.unbind())
        tokens = self.norm(tokens + self.output(heads.transpose(1, 2).flatten(2)))
        result: Tensor = self.final_norm(tokens + self.narrow(functional.gelu(self.widen(tokens))))
        return result


def _of_threes(kernel: Tensor) -> Convolution:
    outputs, inputs, _ = kernel.shape
    return fixed(Convolution(inputs, outputs, stride=2), kernel)


def _norm(weights: Weights, name: str) -> nn.LayerNorm:
    weight, bias = _pair(weights, name)
    return fixed(nn.LayerNorm(len(weight)), weight, bias)


def _pair(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]
