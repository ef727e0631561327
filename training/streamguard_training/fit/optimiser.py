"""Which optimiser moves which weights, and how fast."""

import math
from typing import Any

import torch
from pydantic import Field

from streamguard.models.network import Network, head_names
from streamguard.settings import Settings
from streamguard_training.fit.muon import Muon

FINAL_SHARE = 0.015  # of the peak rates, reached at the last step


class Optimiser(Settings):
    """AdamW, with a linear warm-up and then a cosine fall."""

    learning_rate: float = Field(default=6.67e-5, gt=0)
    head_rate: float | None = Field(default=None, gt=0)  # for pooling and the classifier
    muon_rate: float | None = Field(default=None, gt=0)  # gives the encoder's matrices to Muon
    warmup_share: float = Field(default=0.05, ge=0, lt=1)
    # The rates hold until this many steps remain, and till then the run can be made longer.
    fall_steps: int | None = Field(default=None, ge=1)
    weight_decay: float = Field(default=0.01, ge=0)

    def build(self, network: Network) -> list[torch.optim.Optimizer]:
        rates = (self.learning_rate, self.head_rate or self.learning_rate, self.muon_rate)
        groups: list[dict[str, Any]] = [{"params": [], "peak_rate": rate} for rate in rates]
        rest, head, matrices = groups
        in_head = head_names(network)
        for name, weight in network.named_parameters():
            if not weight.requires_grad:
                continue
            if name in in_head:
                head["params"].append(weight)
            elif self.muon_rate and weight.ndim > 1 and name.endswith("weight"):
                matrices["params"].append(weight)
            else:
                rest["params"].append(weight)
        adam = torch.optim.AdamW([rest, head], weight_decay=self.weight_decay, fused=True)
        return [adam, Muon([matrices], self.weight_decay)] if matrices["params"] else [adam]

    def schedule(self, step: int, steps: int) -> float:
        """The share of the peak rates to use at `step` of `steps`."""
        warmup = self.warmup_share * (self.fall_steps or steps)
        if step < warmup:
            return step / warmup
        falling = self.fall_steps or steps - warmup
        fall = max(1 - (steps - step) / falling, 0)
        return FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * fall)) / 2
