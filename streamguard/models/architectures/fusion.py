"""Several networks as one, whose logit is a weighted sum of theirs."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from streamguard.models.architectures.blockwise import BlockwiseSettings
from streamguard.models.architectures.coherence import CoherenceSettings
from streamguard.models.architectures.mosaic import MosaicSettings
from streamguard.models.architectures.spaarsist import SpaarsistSettings
from streamguard.models.architectures.tfparn import TfparnSettings
from streamguard.models.network import Inputs, Network, Opinion
from streamguard.settings import Settings

MemberSettings = (
    TfparnSettings | BlockwiseSettings | CoherenceSettings | MosaicSettings | SpaarsistSettings
)


class FusionSettings(Settings):
    architecture: Literal["fusion"] = "fusion"
    members: tuple[Annotated[MemberSettings, Field(discriminator="architecture")], ...] = Field(
        min_length=2
    )
    weights: tuple[float, ...]

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if len(self.weights) != len(self.members):
            raise ValueError("give one weight for each member")
        return self

    def build(self) -> "Fusion":
        return Fusion([member.build() for member in self.members], self.weights)


class Fusion(Network):
    def __init__(self, members: list[Network], weights: tuple[float, ...]) -> None:
        super().__init__()
        self.networks, self.members = members, nn.ModuleList(members)
        self.weights = weights
        self.features = tuple({f: None for member in members for f in member.features})
        self.classifies_cheaply = all(member.classifies_cheaply for member in members)
        self._widths: list[int] = []  # of the members' rows, which never change

    def encode(self, inputs: Inputs) -> Tensor:
        rows = [member.encode(inputs) for member in self.networks]
        self._widths = [row.shape[1] for row in rows]
        return torch.cat(rows, dim=1)

    def classify(self, encoded: Tensor, windows: Tensor) -> Opinion:
        rows = zip(self.networks, encoded.split(self._widths, dim=1), strict=True)
        opinions = [member.classify(own, windows) for member, own in rows]
        weighted = [w * opinion.logits for w, opinion in zip(self.weights, opinions, strict=True)]
        return Opinion(
            torch.stack(weighted).sum(dim=0),
            _mean([opinion.replay for opinion in opinions]),
            _mean([opinion.outlier for opinion in opinions]),
            members=torch.stack([opinion.spoof for opinion in opinions], dim=1),
        )

    def in_head(self, name: str) -> bool:
        _, number, own_name = name.split(".", 2)
        return self.networks[int(number)].in_head(own_name)


def _mean(outputs: list[Tensor | None]) -> Tensor | None:
    given = [output for output in outputs if output is not None]
    return torch.stack(given).mean(dim=0) if given else None
