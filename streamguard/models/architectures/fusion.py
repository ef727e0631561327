"""Several networks as one, whose logit is a weighted sum of theirs."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from streamguard.models.architecture import Architecture, NetworkSettings
from streamguard.models.network import Abilities, Backbone, Inputs, Network, Output


class FusionSettings(Architecture):
    architecture: Literal["fusion"] = "fusion"
    members: tuple[NetworkSettings, ...] = Field(min_length=2)
    weights: tuple[float, ...]

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if len(self.weights) != len(self.members):
            raise ValueError("give one weight for each member")
        return self

    def build(self) -> Fusion:
        return Fusion([member.build() for member in self.members], self.weights)

    def calibrated(self, shares: Sequence[float], line_offsets: Sequence[float]) -> Self:
        return self.model_copy(update={"weights": tuple(shares)})


class Fusion(Network):
    def __init__(self, members: Sequence[Network], weights: tuple[float, ...]) -> None:
        super().__init__()
        self.networks, self.members = members, nn.ModuleList(members)
        self.weights = weights
        self.features = tuple({f: None for member in members for f in member.features})
        self.row_width = sum(member.row_width for member in members)
        self.eight_bit = all(member.eight_bit for member in members)
        self.abilities = Abilities(
            scores_single_blocks=all(each.abilities.scores_single_blocks for each in members),
            detects_replay=any(each.abilities.detects_replay for each in members),
            borrows_encoder=any(each.abilities.borrows_encoder for each in members),
        )

    def encode(self, inputs: Inputs) -> Tensor:
        return torch.cat([member.encode(inputs) for member in self.networks], dim=1)

    def classify(self, encoded: Tensor, windows: Tensor) -> Output:
        rows = encoded.split([member.row_width for member in self.networks], dim=1)
        outputs = [m.classify(own, windows) for m, own in zip(self.networks, rows, strict=True)]
        weighted = [w * output.logits for w, output in zip(self.weights, outputs, strict=True)]
        return Output(
            torch.stack(weighted).sum(dim=0),
            _mean([output.replay for output in outputs]),
            _mean([output.outlier for output in outputs]),
            terms=torch.stack([output.spoof for output in outputs], dim=1),
        )

    def heads(self) -> list[nn.Module]:
        return [head for member in self.networks for head in member.heads()]

    def frame_layers(self) -> list[nn.Module]:
        return [layer for member in self.networks for layer in member.frame_layers()]

    def backbones(self) -> list[Backbone]:
        return [backbone for member in self.networks for backbone in member.backbones()]


def fused(parts: Sequence[tuple[Architecture, Network, float]]) -> tuple[FusionSettings, Fusion]:
    """Networks that are already built, each with its weight. A fusion among them is taken apart."""
    flat: list[tuple[Architecture, Network, float]] = []
    for settings, network, weight in parts:
        if isinstance(settings, FusionSettings) and isinstance(network, Fusion):
            scaled = [weight * own for own in settings.weights]
            flat += zip(settings.members, network.networks, scaled, strict=True)
        else:
            flat.append((settings, network, weight))
    members, networks, weights = zip(*flat, strict=True)
    return FusionSettings(members=members, weights=weights), Fusion(networks, weights)


def _mean(outputs: list[Tensor | None]) -> Tensor | None:
    given = [output for output in outputs if output is not None]
    return torch.stack(given).mean(dim=0) if given else None
