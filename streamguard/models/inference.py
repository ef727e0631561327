"""Making a network ready to score: on its device, in the quickest precision, with no work twice."""

import copy
import os

import torch

from streamguard.errors import ModelError
from streamguard.models import int8
from streamguard.models.network import Backbone, Network

PRECISION = "STREAMGUARD_PRECISION"


def prepare(network: Network, device: torch.device) -> Network:
    """A copy, since the result can be neither trained nor saved."""
    precision = os.environ.get(PRECISION, "auto")
    if precision not in ("auto", "fp32"):
        raise ModelError(f"{PRECISION} is {precision!r}; use auto or fp32")
    ready = without_repeats(network)
    if device.type != "cpu":
        return copy.deepcopy(ready).to(device)
    if precision == "auto" and network.eight_bit and int8.available():
        int8.quantise(ready)
    return ready


def without_repeats(network: Network) -> Network:
    """A copy with the same weights in memory, in which equal encoders run once."""
    ready = copy.deepcopy(network, {id(weight): weight for weight in network.parameters()}).eval()
    backbones = ready.backbones()
    for index, backbone in enumerate(backbones):
        if twin := next((other for other in backbones[:index] if _same(backbone, other)), None):
            backbone.shared_as = twin.shared_as = twin.shared_as or index
    return ready


def _same(one: Backbone, other: Backbone) -> bool:
    mine, theirs = ([*backbone.parameters(), *backbone.buffers()] for backbone in (one, other))
    alike = one.features == other.features and len(mine) == len(theirs)
    return alike and all(map(torch.equal, mine, theirs, strict=True))
