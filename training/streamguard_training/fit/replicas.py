"""The processes that torchrun starts, each with its own batches. Alone, all this does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from streamguard.models.compute import choose_device


@dataclass(frozen=True, slots=True)
class Replica:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone reports, saves and calibrates."""
        return self.rank == 0

    def synchronised(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over all replicas."""
        if self.size == 1:
            return network
        # A network's switches can leave a part of it out of the loss.
        return DistributedDataParallel(
            network, forward_sync_buffers=False, find_unused_parameters=True
        )

    def check_same_step(self, step: int) -> bool:
        if self.size == 1:
            return True
        bounds = torch.tensor([step, -step], device=self.device)
        distributed.all_reduce(bounds, distributed.ReduceOp.MAX)
        return bool(bounds.sum() == 0)


@contextmanager
def joined(compute: str) -> Iterator[Replica]:
    device = choose_device(compute)
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Replica(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Replica(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
