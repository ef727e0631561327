"""TFPARN's pooling head over an encoder that sees one block at a time."""

import math

import torch
from torch import Tensor, nn

from streamguard.features.kinds import BLOCK_FRAMES
from streamguard.models.network import (
    NO_BLOCK,
    Inputs,
    Network,
    Opinion,
    Trunk,
    attention_scorer,
    classifier,
)

BLOCK_TOKENS = BLOCK_FRAMES // 2


class Pooled(Network, Trunk):
    """A block is encoded once, to its pooled vector and the log of its share of attention.

    Weighting those vectors by their shares equals attention pooling over the window's frames.
    """

    classifies_cheaply = True

    def add_head(self, width: int, dropout: float, replay: bool) -> None:
        self.width = width
        self.norm = nn.LayerNorm(width)
        self.attention = attention_scorer(width)
        self.head = classifier(width, dropout)
        self.replay_head = classifier(width, dropout, 1) if replay else None

    def encode(self, inputs: Inputs) -> Tensor:
        tokens = self.norm(self.states(inputs)[-1])
        attention = self.attention(tokens)
        pooled = (attention.softmax(dim=1).mT @ tokens)[:, 0]
        return torch.cat([attention.logsumexp(dim=1), pooled], dim=1)

    def classify(self, encoded: Tensor, windows: Tensor) -> Opinion:
        blocks = encoded[windows]
        shares = blocks[..., :1].masked_fill(windows[..., None] == NO_BLOCK, -math.inf)
        pooled = (shares.softmax(dim=1) * blocks[..., 1:]).sum(dim=1)
        replay = None if self.replay_head is None else self.replay_head(pooled)[:, 0]
        return Opinion(self.head(pooled), replay)
