"""Blending trained weights with those that the run began with.

Both lie in one basin, and a point between them can do better on unheard generators than either.
"""

from collections.abc import Iterable

import torch
from torch import nn

from streamguard.models.network import Network
from streamguard_training.fit.batches.assembly import Batch

STATISTICS_BATCHES = 30


@torch.no_grad()
def blend(network: Network, source: Network, share: float, batches: Iterable[Batch]) -> None:
    """Move `share` of the way back to `source`, and measure the layers' statistics anew."""
    inherited = network.inherited_weights(source)
    for name, weight in network.named_parameters():
        if name in inherited:
            weight.lerp_(inherited[name].to(weight.device), share)
    for layer in network.train().modules():
        # A frozen encoder stays out of training, and keeps its own.
        if layer.training and isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None  # a plain mean
    for batch in batches:
        batch.output(network)
