"""TFPARN's objective: focal loss plus a pairwise ranking loss."""

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from streamguard.models.network import GENUINE, SPOOF
from streamguard.settings import Settings


class Loss(Settings):
    """The defaults are the paper's. A gamma and pairwise weight of 0 give cross-entropy."""

    focal_alpha: float = Field(default=0.5, gt=0, lt=1)  # the genuine class's weight
    focal_gamma: float = Field(default=2, ge=0)
    pairwise_weight: float = Field(default=0.3, ge=0)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._focal(logits, labels) + self.pairwise_weight * _pairwise(logits, labels)

    def _focal(self, logits: Tensor, labels: Tensor) -> Tensor:
        surprise = functional.cross_entropy(logits, labels, reduction="none")
        doubt = (-(-surprise).expm1()).clamp(min=1e-6)  # a power below 1 has no gradient at 0
        alpha = self.focal_alpha + (labels == SPOOF) * (1 - 2 * self.focal_alpha)
        return (alpha * doubt.pow(self.focal_gamma) * surprise).mean()


def _pairwise(logits: Tensor, labels: Tensor) -> Tensor:
    scores = logits[:, GENUINE]
    hinges = (1 - (scores[labels == GENUINE, None] - scores[labels == SPOOF])).relu()
    return hinges.sum() / max(hinges.numel(), 1)
