"""Muon (Jordan et al., 2024): momentum with all its singular values made equal.

A few directions dominate every gradient of a network on log-Mel frames, and Adam spends its
steps on those. Torch's own Muon works in bfloat16, which is slow on most processors.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
UPDATE_RMS = 0.2  # about Adam's, so that one learning rate suits both
WEAKEST = 1e-6  # of the strongest direction's energy; anything below is rounding error


class Muon(torch.optim.Optimizer):
    """For weight matrices and convolution kernels."""

    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight *= 1 - group["lr"] * group["weight_decay"]
                size = group["lr"] * UPDATE_RMS * max(update.shape) ** 0.5
                weight.sub_(update.reshape(weight.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """U Vᵀ of the matrix's singular value decomposition, by way of its smaller Gram matrix."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-20)
    energies, directions = torch.linalg.eigh((matrix @ matrix.T).cpu())  # MPS has no eigh
    scales = (energies.clamp(min=0) + WEAKEST * energies[-1] + 1e-20).rsqrt()
    whitening: Tensor = (directions * scales) @ directions.T
    return whitening.to(matrix.device) @ matrix
