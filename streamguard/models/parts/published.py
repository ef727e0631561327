"""Weights that others published. They are fetched on loading, and never stored or trained."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from streamguard.errors import ModelError
from streamguard.models import int8
from streamguard.settings import Settings


class Published(Settings):
    name: str  # a model on Hugging Face, or a folder with its model.safetensors
    revision: str = "main"

    def weights(self, *prefixes: str) -> dict[str, Tensor]:
        """Those whose names begin with one of `prefixes`."""
        from huggingface_hub import hf_hub_download  # the default model never needs it

        try:
            path = Path(self.name, "model.safetensors")
            if not Path(self.name).is_dir():
                path = Path(hf_hub_download(self.name, path.name, revision=self.revision))
            with safe_open(path, "pt") as file:
                names = [name for name in file.keys() if name.startswith(prefixes)]  # noqa: SIM118
                return {name: file.get_tensor(name) for name in names}
        except (OSError, ValueError, SafetensorError) as error:
            raise ModelError(
                f"cannot get the encoder {self.name!r}; check its name and your connection"
            ) from error


def fixed[Layer: nn.Module](layer: Layer, weight: Tensor, bias: Tensor | None = None) -> Layer:
    """The layer with these in place of its parameters."""
    for name, value in (("weight", weight), ("bias", bias)):
        delattr(layer, name)
        layer.register_buffer(name, value, persistent=False)
    return layer


def fixed_linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """Rounded at once, so that training and every device see the weights that run in 8 bits."""
    outputs, inputs = weight.shape
    return fixed(nn.Linear(inputs, outputs, device="meta"), int8.rounded(weight), bias)


class Adapted(nn.Module):
    """A published matrix and a learnt change of low rank (Hu et al., 2021)."""

    def __init__(self, weight: Tensor, bias: Tensor, rank: int) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.published = fixed_linear(weight, bias)
        self.down, self.up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs)
        with torch.no_grad():
            for start in self.up.parameters():
                start.zero_()

    def forward(self, values: Tensor) -> Tensor:
        result: Tensor = self.published(values) + self.up(self.down(values))
        return result
