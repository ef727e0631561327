"""A network's logits on held-out speech."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamguard.audio.timing import BLOCK_S
from streamguard.errors import TrainingError
from streamguard.models.network import NO_BLOCK, SPOOF, Network, Output
from streamguard_training.fit.batches.assembly import Batch
from streamguard_training.metrics import Ranking


class Trials(NamedTuple):
    """One entry in each array for each window, or each stretch of a call."""

    terms: np.ndarray  # (trials, terms); a logit that is not a sum is its only term
    lines: np.ndarray  # (trials, lines): their chances, with no columns if there is no estimate
    speech_s: np.ndarray
    positive: np.ndarray  # a spoof, or for trials of the replay output a replay
    logits: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Trials]) -> Trials:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    @property
    def eer(self) -> float:
        return Ranking(-self.logits, ~self.positive).eer()


def trials_of(output: Output, windows: Tensor, positive: Tensor, replay: bool = False) -> Trials:
    logits = output.replay if replay else output.spoof
    assert logits is not None
    terms = logits[:, None] if replay or output.terms is None else output.terms
    lines = terms[:, :0] if replay or output.line is None else output.line.softmax(dim=1)
    speech_s = (windows != NO_BLOCK).sum(dim=1) * BLOCK_S
    return Trials(*(each.cpu().numpy() for each in (terms, lines, speech_s, positive, logits)))


def of_both_labels(parts: Sequence[Trials]) -> Trials:
    if len({bool(each) for part in parts for each in part.positive}) < 2:
        raise TrainingError(
            "the held-out speech that was drawn does not have both labels; hold out more clips, "
            "or raise validation_batches and calibration_batches"
        )
    return Trials.joined(parts)


@torch.inference_mode()
def run_trials(network: Network, batches: Iterable[Batch], device: torch.device) -> Trials:
    network.eval()
    return of_both_labels(
        [
            trials_of(
                batch.to(device).output(network), batch.windows, batch.targets.labels == SPOOF
            )
            for batch in batches
        ]
    )
