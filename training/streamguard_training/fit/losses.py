"""The objective: TFPARN's focal and ranking losses, MOSAIC's further terms, and distillation."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from streamguard.models.network import GENUINE, SPOOF, Opinion
from streamguard.settings import Settings
from streamguard_training.fit.batches.targets import UNKNOWN, Targets

Weight = Annotated[float, Field(ge=0)]


class Loss(Settings):
    """The defaults are the papers'. A gamma and pairwise weight of 0 give cross-entropy."""

    focal_alpha: float = Field(default=0.5, gt=0, lt=1)  # the genuine class's weight
    focal_gamma: Weight = 2
    pairwise_weight: Weight = 0.3
    # Each of the rest counts only where the network, or the recipe, has that part.
    replay_weight: Weight = 0.15
    teacher_weight: Weight = 1
    adversary_weight: Weight = 0.1
    reconstruction_weight: Weight = 0.05
    divergence_weight: Weight = 0.01

    def __call__(self, opinion: Opinion, targets: Targets, teacher: Tensor | None = None) -> Tensor:
        """`teacher` is another model's calibrated scores."""
        logits, labels = opinion.logits.float(), targets.labels
        played = targets.playback != UNKNOWN
        total = self._focal(logits, labels) + self.pairwise_weight * _pairwise(logits, labels)
        if opinion.replay is not None:
            total += self.replay_weight * _binary(opinion.replay, played)
        if teacher is not None:
            total += self.teacher_weight * _binary(opinion.spoof, teacher.sigmoid())
        if (more := opinion.auxiliary) and opinion.outlier is not None:
            live = (labels == GENUINE) & ~played
            total += self.reconstruction_weight * _mean(opinion.outlier[live])
            total += self.divergence_weight * _mean(more.divergence[live])
            total += self.adversary_weight * _classes(more.generator_logits, targets.generators)
            total += self.adversary_weight * _classes(more.playback_logits, targets.playback)
        return total

    def _focal(self, logits: Tensor, labels: Tensor) -> Tensor:
        surprise = functional.cross_entropy(logits, labels, reduction="none")
        doubt = (-(-surprise).expm1()).clamp(min=1e-6)  # a power below 1 has no gradient at 0
        alpha = self.focal_alpha + (labels == SPOOF) * (1 - 2 * self.focal_alpha)
        return (alpha * doubt.pow(self.focal_gamma) * surprise).mean()


def _pairwise(logits: Tensor, labels: Tensor) -> Tensor:
    scores = logits[:, GENUINE]
    return _mean((1 - (scores[labels == GENUINE, None] - scores[labels == SPOOF])).relu())


def _binary(logits: Tensor, chances: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), chances.float())


def _classes(logits: Tensor, classes: Tensor) -> Tensor:
    known = classes != UNKNOWN
    return _mean(functional.cross_entropy(logits[known], classes[known], reduction="none"))


def _mean(values: Tensor) -> Tensor:
    """0 if there are none."""
    return values.float().sum() / max(values.numel(), 1)
