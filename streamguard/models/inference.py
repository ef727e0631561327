"""Making a network ready to score: on its device, in the quickest precision, with no work twice."""

import copy
import os

import torch

from streamguard.errors import ModelError
from streamguard.models import int8
from streamguard.models.encoders import HubEncoder
from streamguard.models.network import Network, Trunk
from streamguard.models.pooled import Pooled

PRECISION = "STREAMGUARD_PRECISION"


def prepare(network: Network, device: torch.device) -> Network:
    """A copy, since the result can be neither trained nor saved."""
    precision = os.environ.get(PRECISION, "auto")
    if precision not in ("auto", "fp32"):
        raise ModelError(f"{PRECISION} is {precision!r}; use auto or fp32")
    shared_weights = {id(weight): weight for weight in network.parameters()}
    ready = copy.deepcopy(network, shared_weights if device.type == "cpu" else None).eval()
    _find_twins([module for module in ready.modules() if isinstance(module, Pooled | HubEncoder)])
    if precision == "auto" and device.type == "cpu" and int8.available():
        int8.quantise(ready)
    return ready.to(device)


def _find_twins(trunks: list[Pooled | HubEncoder]) -> None:
    for index, trunk in enumerate(trunks):
        if twin := next((other for other in trunks[:index] if _same(trunk, other)), None):
            trunk.shared_as = twin.shared_as = twin.shared_as or object()


def _same(one: Trunk, other: Trunk) -> bool:
    mine, theirs = ([*trunk.parameters(), *trunk.buffers()] for trunk in (one, other))
    alike = one.features == other.features and len(mine) == len(theirs)
    return alike and all(map(torch.equal, mine, theirs))
