"""A network's logits on held-out crops."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from streamguard.audio.timing import BLOCK_S
from streamguard.errors import TrainingError
from streamguard.models.network import NO_BLOCK, SPOOF, Network
from streamguard_training.fit.batches.assembly import Batch
from streamguard_training.fit.batches.targets import UNKNOWN
from streamguard_training.metrics import Ranking


@dataclass(frozen=True, slots=True)
class Trials:
    """One entry in each array for each window."""

    logits: np.ndarray  # (windows, members); a network that is not a fusion is its only member
    speech_s: np.ndarray
    positive: np.ndarray  # a spoof, or for trials of the replay output a replay
    fused: np.ndarray

    @property
    def eer(self) -> float:
        return Ranking(-self.fused, ~self.positive).eer()


@torch.inference_mode()
def run_trials(
    network: Network, batches: Iterable[Batch], device: torch.device, replay: bool = False
) -> Trials:
    network.eval()
    parts = []
    for batch in batches:
        opinion, targets = batch.to(device).opinion(network), batch.targets
        fused = opinion.replay if replay else opinion.spoof
        assert fused is not None
        members = fused[:, None] if replay or opinion.members is None else opinion.members
        positive = targets.playback != UNKNOWN if replay else targets.labels == SPOOF
        parts.append((members, (batch.windows != NO_BLOCK).sum(dim=1) * BLOCK_S, positive, fused))
    trials = Trials(*(torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)))
    if trials.positive.all() or not trials.positive.any():
        raise TrainingError(
            f"the {trials.positive.size} held-out crops with speech all have one label; "
            "hold out more clips, or raise validation_batches and calibration_batches"
        )
    return trials
