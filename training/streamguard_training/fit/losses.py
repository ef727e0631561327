"""The objective: TFPARN's focal and ranking losses, a network's own, and distillation."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from streamguard.models.network import GENUINE, SPOOF, UNKNOWN, Network, Output, Targets
from streamguard.models.parts.layers import mean_or_zero
from streamguard.settings import Settings

LINE_WEIGHT = 0.1  # enough for the encoder to notice a suppressor, and spend little on it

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

    def __call__(
        self, network: Network, output: Output, targets: Targets, teacher: Tensor | None = None
    ) -> Tensor:
        """`teacher` is another model's calibrated scores."""
        logits, labels = output.logits.float(), targets.labels
        played = targets.playback != UNKNOWN
        total = self._focal(logits, labels) + self.pairwise_weight * _pairwise(logits, labels)
        if output.replay is not None:
            total += self.replay_weight * _binary(output.replay, played)
        if teacher is not None:
            total += self.teacher_weight * _binary(output.spoof, teacher.sigmoid())
        if output.line is not None:
            total += LINE_WEIGHT * functional.cross_entropy(output.line.float(), targets.lines)
        for name, term in network.own_losses(output, targets).items():
            total += dict(self).get(f"{name}_weight", 1) * term
        return total

    def _focal(self, logits: Tensor, labels: Tensor) -> Tensor:
        surprise = functional.cross_entropy(logits, labels, reduction="none")
        doubt = (-(-surprise).expm1()).clamp(min=1e-6)  # a power below 1 has no gradient at 0
        alpha = self.focal_alpha + (labels == SPOOF) * (1 - 2 * self.focal_alpha)
        return (alpha * doubt.pow(self.focal_gamma) * surprise).mean()


def _pairwise(logits: Tensor, labels: Tensor) -> Tensor:
    scores = logits[:, GENUINE]
    return mean_or_zero((1 - (scores[labels == GENUINE, None] - scores[labels == SPOOF])).relu())


def _binary(logits: Tensor, chances: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), chances.float())
