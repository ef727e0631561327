"""Starting a blockwise network from Whisper's encoder."""

import torch

from streamguard.errors import TrainingError
from streamguard.models.network import Network
from streamguard.models.parts.pooled import BLOCK_TOKENS
from streamguard.models.parts.published import Published

PREFIX = "model.encoder."
LAYER_PARTS = {
    "self_attn.out_proj": "self_attn.out_proj",
    "norm1": "self_attn_layer_norm",
    "norm2": "final_layer_norm",
    "linear1": "fc1",
    "linear2": "fc2",
}


def load_whisper(whisper: Published, network: Network) -> None:
    weights = {n.removeprefix(PREFIX): w for n, w in whisper.weights(PREFIX).items()}
    state = network.state_dict()
    layers = {name.split(".")[1] for name in state if name.startswith("layers.")}
    try:
        network.load_state_dict(state | _renamed(weights, layers))
    except (KeyError, RuntimeError) as error:
        raise TrainingError(
            f"{whisper.name!r} does not fit the network; use blockwise with that Whisper's width"
        ) from error


def _renamed(whisper: dict[str, torch.Tensor], layers: set[str]) -> dict[str, torch.Tensor]:
    state = {name: value for name, value in whisper.items() if name.startswith("conv")}
    state["positions"] = whisper["embed_positions.weight"][:BLOCK_TOKENS]
    for layer in (f"layers.{number}." for number in layers):
        attention = f"{layer}self_attn."
        whisper[f"{attention}k_proj.bias"] = torch.zeros_like(whisper[f"{attention}q_proj.bias"])
        for kind in ("weight", "bias"):
            projections = [whisper[f"{attention}{role}_proj.{kind}"] for role in "qkv"]
            state[f"{attention}in_proj_{kind}"] = torch.cat(projections)
            for ours, theirs in LAYER_PARTS.items():
                state[f"{layer}{ours}.{kind}"] = whisper[f"{layer}{theirs}.{kind}"]
    return state
