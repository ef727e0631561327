"""A network's logits on held-out crops."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from streamguard.errors import TrainingError
from streamguard.models.network import NO_BLOCK, SPOOF, Network, spoof_logit
from streamguard.timing import BLOCK_S
from streamguard_training.batches import Batch
from streamguard_training.metrics import equal_error_rate


@dataclass(frozen=True, slots=True)
class Trials:
    """One entry in each array for each window."""

    logits: np.ndarray
    speech_s: np.ndarray
    spoofed: np.ndarray

    @property
    def eer(self) -> float:
        return equal_error_rate(self.logits[~self.spoofed], self.logits[self.spoofed])


@torch.inference_mode()
def run_trials(network: Network, batches: Iterable[Batch]) -> Trials:
    network.eval()
    parts = [
        (
            spoof_logit(batch.logits(network)).cpu(),
            (batch.windows != NO_BLOCK).sum(dim=1) * BLOCK_S,
            batch.labels == SPOOF,
        )
        for batch in batches
    ]
    trials = Trials(*(torch.cat(column).numpy() for column in zip(*parts, strict=True)))
    if trials.spoofed.all() or not trials.spoofed.any():
        raise TrainingError(
            f"the {trials.spoofed.size} held-out crops with speech all have one label; "
            "hold out more clips, or raise validation_batches and calibration_batches"
        )
    return trials
