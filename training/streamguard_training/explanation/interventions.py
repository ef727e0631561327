"""One window's attention, and how its logit moves when each part is taken away."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamguard.features.blocks import Block
from streamguard.models.architectures.mosaic import QUERY_WIDTH, Mosaic, Tokens
from streamguard.models.architectures.tfparn import Tfparn
from streamguard.models.network import Inputs, Network, repeated, window_table
from streamguard.models.parts.pooled import Pooled


class Probe(NamedTuple):
    logit: float
    changes: dict[str, np.ndarray]  # of the logit, without each block, cue group or layer
    attention: np.ndarray | None  # on each block, or from each of MOSAIC's queries to each layer
    token_z_scores: np.ndarray | None = None


@torch.inference_mode()
def probe(network: Network, blocks: list[Block]) -> Probe:
    encoded, places = network.encode(Inputs.of(blocks)), range(len(blocks))
    whole = window_table([places])
    if isinstance(network, Mosaic):
        return _probe_mosaic(network, network.tokens(*network.in_context(encoded, whole)))
    without = [[other for other in places if other != place] or [place] for place in places]
    logits = network.classify(encoded, window_table([places, *without])).spoof.numpy()
    return Probe(
        float(logits[0]), {"blocks": logits[1:] - logits[0]}, _over_time(network, encoded, whole)
    )


def _over_time(network: Network, encoded: Tensor, window: Tensor) -> np.ndarray | None:
    if isinstance(network, Pooled):
        return encoded[:, 0].softmax(dim=0).numpy()
    if isinstance(network, Tfparn):
        places = repeated(window)[0]
        shares = network.attend(encoded, window)[1].view(len(places), -1).sum(dim=1)
        return np.bincount(places.numpy(), shares.numpy())
    return None


def _probe_mosaic(network: Mosaic, tokens: Tokens) -> Probe:
    embedding, attention = network.fuse(tokens)
    logit = network.decide(embedding).spoof
    queries, layers = (part * (1 - torch.eye(part.shape[1]))[..., None] for part in tokens)
    embeddings = {
        "cues": network.fuse(Tokens(queries, tokens.layers.expand(len(queries), -1, -1)))[0],
        "handcrafted_branch": embedding * (torch.arange(embedding.shape[1]) >= QUERY_WIDTH),
        "layers": network.fuse(Tokens(tokens.queries.expand(len(layers), -1, -1), layers))[0],
    }
    changes = {name: (network.decide(e).spoof - logit).numpy() for name, e in embeddings.items()}
    weights = None if attention is None else attention[0].numpy()
    return Probe(logit.item(), changes, weights, network.token_z_scores(tokens)[0].numpy())
