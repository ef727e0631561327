"""TFPARN's pooling head over an encoder that sees one block at a time."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from streamguard.features.kinds import BLOCK_FRAMES
from streamguard.models.architecture import Architecture
from streamguard.models.network import LINES, NO_BLOCK, Abilities, Backbone, Inputs, Network, Output
from streamguard.models.parts.layers import attention_scorer, classifier
from streamguard.settings import Settings

BLOCK_TOKENS = BLOCK_FRAMES // 2


class Lines(Settings):
    """For each of LINES, how far the logit is trusted and which way it leans. Calibration fits
    these, so that a line which has erased the cues draws the score towards 0."""

    slopes: tuple[float, ...] = (1,) * len(LINES)
    offsets: tuple[float, ...] = (0,) * len(LINES)


class PooledSettings(Architecture):
    dropout: float = Field(default=0.1, ge=0, lt=1)
    replay: bool = False
    lines: Lines | None = None  # gives it an estimate of the line

    def calibrated(self, shares: Sequence[float], line_offsets: Sequence[float]) -> Self:
        lines = self.lines and Lines(slopes=tuple(shares), offsets=tuple(line_offsets))
        return self.model_copy(update={"lines": lines})


class Pooled(Network, Backbone):
    """A block is encoded once, to its pooled vector and the log of its share of attention.

    Weighting those vectors by their shares equals attention pooling over the window's frames.
    """

    def add_head(self, width: int, settings: PooledSettings) -> None:
        dropout, replay, lines = settings.dropout, settings.replay, settings.lines
        self.settings, self._per_frame = settings, list(self.children())
        self.abilities = Abilities(scores_single_blocks=True, detects_replay=replay)
        self.width, self.row_width = width, 1 + width
        self.norm = nn.LayerNorm(width)
        self.attention = attention_scorer(width)
        self.head = classifier(width, dropout)
        self.replay_head = classifier(width, dropout, 1) if replay else None
        self.line_head = classifier(width, 0, len(LINES)) if lines else None

    def encode(self, inputs: Inputs) -> Tensor:
        return self.pool(self.states(inputs)[-1])

    def pool(self, tokens: Tensor) -> Tensor:
        tokens = self.norm(tokens)
        attention = self.attention(tokens)
        pooled = (attention.softmax(dim=1).mT @ tokens)[:, 0]
        return torch.cat([attention.logsumexp(dim=1), pooled], dim=1)

    def classify(self, encoded: Tensor, windows: Tensor) -> Output:
        blocks = encoded[windows]
        shares = blocks[..., :1].masked_fill(windows[..., None] == NO_BLOCK, -math.inf)
        pooled = (shares.softmax(dim=1) * blocks[..., 1:]).sum(dim=1)
        replay = None if self.replay_head is None else self.replay_head(pooled)[:, 0]
        output = Output(self.head(pooled), replay)
        if self.line_head is None or (lines := self.settings.lines) is None:
            return output
        line = self.line_head(pooled)
        if self.training:
            return output._replace(line=line)
        chances = line.softmax(dim=1)
        terms = chances * output.spoof[:, None]
        slopes, offsets = terms.new_tensor([lines.slopes, lines.offsets])
        logits = functional.pad((terms @ slopes + chances @ offsets)[:, None], (1, 0))
        return Output(logits, replay, terms=terms, line=line)

    def heads(self) -> list[nn.Module]:
        parts = (self.attention, self.head, self.replay_head, self.line_head)
        return [part for part in parts if part is not None]

    def frame_layers(self) -> list[nn.Module]:
        return [*self._per_frame, self.attention]

    def backbones(self) -> list[Backbone]:
        return [self]

    def attention_on_blocks(self, encoded: Tensor) -> np.ndarray:
        return encoded[:, 0].softmax(dim=0).numpy()
