"""The processes that torchrun starts, each with its own batches. Alone, all this does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from streamguard.models.compute import choose_device


@dataclass(frozen=True, slots=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone reports, saves and calibrates."""
        return self.rank == 0

    def average_gradients(self, network: nn.Module) -> None:
        if self.size > 1:
            gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
            distributed.all_reduce(flat := torch.cat([each.flatten() for each in gradients]))
            parts = flat.split([each.numel() for each in gradients])
            for gradient, part in zip(gradients, parts, strict=True):
                gradient.copy_(part.view(gradient.shape) / self.size)

    def check_same_step(self, step: int) -> bool:
        if self.size == 1:
            return True
        bounds = torch.tensor([step, -step], device=self.device)
        distributed.all_reduce(bounds, distributed.ReduceOp.MAX)
        return bool(bounds.sum() == 0)


@contextmanager
def joined(compute: str) -> Iterator[Team]:
    device = choose_device(compute)
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Team(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
