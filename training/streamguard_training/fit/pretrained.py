"""Starting a blockwise network from Whisper's encoder."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open

from streamguard.errors import TrainingError
from streamguard.models.network import Network
from streamguard.models.parts.pooled import BLOCK_TOKENS
from streamguard.settings import Settings

LAYER_PARTS = {
    "self_attn.out_proj": "self_attn.out_proj",
    "norm1": "self_attn_layer_norm",
    "norm2": "final_layer_norm",
    "linear1": "fc1",
    "linear2": "fc2",
}


class Pretrained(Settings):
    name: str  # a Whisper model on Hugging Face, or a folder with its model.safetensors
    revision: str = "main"

    def load_into(self, network: Network) -> None:
        try:
            path = Path(self.name, "model.safetensors")
            if not Path(self.name).is_dir():
                path = Path(hf_hub_download(self.name, path.name, revision=self.revision))
            with safe_open(path, "pt") as file:
                prefix = "model.encoder."
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
                whisper = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
        except OSError as error:
            raise TrainingError(
                f"cannot get the encoder {self.name!r}; check its name and your connection"
            ) from error
        try:
            state = network.state_dict()
            network.load_state_dict(
                state
                | _renamed(whisper, {n.split(".")[1] for n in state if n.startswith("layers.")})
            )
        except (KeyError, RuntimeError) as error:
            raise TrainingError(
                f"{self.name!r} does not fit the network; use blockwise with that Whisper's width"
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
