"""SpAArSIST (Firc et al., 2026): the AASIST back end, with three switches that thin it out."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.models.architecture import Architecture
from streamguard.models.network import Output, repeated
from streamguard.models.parts.backend import BackEnd
from streamguard.models.parts.encoders import EncoderSettings
from streamguard.models.parts.graphs import INPUT_DROPOUT, GraphAttention, GraphPool, JointLayer
from streamguard.models.parts.pooled import BLOCK_TOKENS

CHANNELS = (1, 32, 32, 64, 64, 64, 64)
IMAGE_ROWS, SHRINK = 128, 3
NODE_WIDTH, JOINT_WIDTH = 64, 32
NODE_TEMPERATURE = 2.0


class SpaarsistSettings(Architecture):
    """Plain AASIST has both ratios at 0.5 and learnt scoring."""

    architecture: Literal["spaarsist"] = "spaarsist"
    encoder: EncoderSettings
    training_ratio: float = Field(default=0.3, gt=0, le=1)
    inference_ratio: float = Field(default=0.1, gt=0, le=1)
    scoring: Literal["magnitude", "learnt"] = "magnitude"
    stack: Literal["attention", "mean"] = "attention"
    joint_temperature: float = Field(default=100, gt=0)
    dropout: float = Field(default=0.5, ge=0, lt=1)  # of the read-out

    def build(self) -> Spaarsist:
        return Spaarsist(self)


class Spaarsist(BackEnd):
    def __init__(self, settings: SpaarsistSettings) -> None:
        super().__init__(settings.encoder)
        self.declare(BLOCK_TOKENS * self.encoder.width, cheap=False)
        self.scale = nn.BatchNorm1d(self.encoder.width, affine=False)
        self.graph = Aasist(self.encoder.width, settings)
        layers = [
            layer
            for sizes in pairwise((1024, 512, 256))
            for layer in (nn.Linear(*sizes), nn.BatchNorm1d(sizes[1]), nn.ReLU())
        ]
        self.head = nn.Sequential(*layers, nn.Linear(256, 2))

    def digest(self, states: Tensor) -> Tensor:
        return states.mean(dim=1)

    def judge(self, rows: Tensor, windows: Tensor) -> Output:
        table = repeated(windows, windows.shape[1] if self.training else WINDOW_BLOCKS)
        tokens = self.scale(rows[table].view(-1, self.encoder.width))
        return Output(self.head(self.graph(tokens.view(len(table), -1, self.encoder.width))))


class Aasist(nn.Module):
    """From (windows, tokens, width) to 1024 values for each window."""

    def __init__(self, width: int, settings: SpaarsistSettings) -> None:
        super().__init__()
        self._settings = settings
        learnt = settings.scoring == "learnt"
        self.projection = nn.Linear(width, IMAGE_ROWS)
        self.convolutions = nn.Sequential(
            nn.MaxPool2d(SHRINK),
            *_activation(1),
            *(Residual(*channels) for channels in pairwise(CHANNELS)),
            *_activation(NODE_WIDTH),
        )
        self.attention = nn.Sequential(
            nn.Conv2d(NODE_WIDTH, 128, 1),
            nn.SELU(),
            nn.BatchNorm2d(128),
            nn.Conv2d(128, NODE_WIDTH, 1),
        )
        self.row_positions = nn.Parameter(torch.randn(IMAGE_ROWS // SHRINK, NODE_WIDTH))
        self.graphs = nn.ModuleList(
            nn.Sequential(
                nn.Dropout(INPUT_DROPOUT), GraphAttention(NODE_WIDTH, NODE_WIDTH, NODE_TEMPERATURE)
            )
            for _ in range(2)
        )
        self.pools = nn.ModuleList(GraphPool(NODE_WIDTH, learnt) for _ in range(2))
        self.branches = nn.ModuleList(Branch(settings) for _ in range(2))
        self.read_out = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(5 * JOINT_WIDTH, 1024)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        ratio = self._settings.training_ratio if self.training else self._settings.inference_ratio
        image = self.convolutions(self.projection(tokens).mT[:, None])
        logits = self.attention(image)
        spectral, temporal = ((image * logits.softmax(dim)).sum(dim).mT for dim in (3, 2))
        sets = zip((spectral + self.row_positions, temporal), self.graphs, self.pools, strict=True)
        kept = [pool(graph(nodes), ratio) for nodes, graph, pool in sets]
        branches = (branch(*kept, ratio) for branch in self.branches)
        *merged, stack = map(torch.maximum, *branches, strict=True)
        summary = [value for nodes in merged for value in (nodes.abs().amax(1), nodes.mean(1))]
        embedding: Tensor = self.read_out(torch.cat([*summary, stack[:, 0]], dim=1))
        return embedding


class Branch(nn.Module):
    def __init__(self, settings: SpaarsistSettings) -> None:
        super().__init__()
        joint = (JOINT_WIDTH, settings.joint_temperature, settings.stack == "mean")
        self.stack = nn.Parameter(torch.randn(1, 1, NODE_WIDTH))
        self.first, self.second = JointLayer(NODE_WIDTH, *joint), JointLayer(JOINT_WIDTH, *joint)
        learnt = settings.scoring == "learnt"
        self.pools = nn.ModuleList(GraphPool(JOINT_WIDTH, learnt) for _ in range(2))

    def forward(self, spectral: Tensor, temporal: Tensor, ratio: float) -> list[Tensor]:
        *sets, stack = self.first(spectral, temporal, self.stack)
        kept = [*(pool(nodes, ratio) for pool, nodes in zip(self.pools, sets, strict=True)), stack]
        return [
            functional.dropout(nodes + change, INPUT_DROPOUT, self.training)
            for nodes, change in zip(kept, self.second(*kept), strict=True)
        ]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(_activation(inputs) if inputs > 1 else ()),
            nn.Conv2d(inputs, outputs, (2, 3), padding=(1, 1)),
            *_activation(outputs),
            nn.Conv2d(outputs, outputs, (2, 3), padding=(0, 1)),
        )
        widens = inputs != outputs
        self.shortcut = (
            nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1)) if widens else nn.Identity()
        )

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.body(image) + self.shortcut(image)
        return result


def _activation(channels: int) -> tuple[nn.Module, nn.Module]:
    return nn.BatchNorm2d(channels), nn.SELU()
