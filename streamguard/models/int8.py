"""The large matrix products in 8-bit integers, which x86 processors do two to four times as fast.

Every row has its own scale, so a stream's result does not depend on what shares its batch.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamguard.models.network import Network
from streamguard.models.parts.layers import Convolution, neighbours
from streamguard_kernels.inference.quantise import quantise_rows, restore_rows

SMALLEST_MATRIX = 30_000  # under this many weights, the conversions cost more than is saved
WEIGHT_LIMIT = 63  # without VNNI, a pair of 8-bit products would overflow 16 bits


def available() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@torch.no_grad()
def round_weights(network: Network) -> None:
    """Done before a model is calibrated and stored, so that every device has the same weights."""
    for weight in large_matrices(network):
        levels, steps = levels_of(weight)
        weight.copy_((levels.round() * steps[:, None]).view(weight.shape))
    network.eight_bit = True


def quantise(network: Network) -> None:
    """Replace the layers whose weights have been rounded."""
    for parent, name, layer in list(_large_layers(network, set(network.frame_layers()))):
        if isinstance(layer, nn.TransformerEncoderLayer):
            setattr(parent, name, Int8Layer(layer))
        elif isinstance(layer, Convolution):
            setattr(parent, name, Int8Convolution(layer))
        elif isinstance(layer, nn.Linear):
            setattr(parent, name, Int8Linear(layer.weight, layer.bias))


def large_matrices(network: Network) -> list[Tensor]:
    layers = _large_layers(network, set(network.frame_layers()))
    return [weight for _, _, layer in layers for weight in layer.parameters() if weight.ndim > 1]


def _large_layers(
    module: nn.Module, per_frame: set[nn.Module], inside: bool = False
) -> Iterator[tuple[nn.Module, str, nn.Module]]:
    """Those in or under `per_frame`, each with its parent and its name."""
    for name, child in module.named_children():
        wanted = inside or child in per_frame
        large = isinstance(child, nn.Linear) and child.weight.numel() >= SMALLEST_MATRIX
        if wanted and (large or isinstance(child, nn.TransformerEncoderLayer | Convolution)):
            yield module, name, child
        else:
            yield from _large_layers(child, per_frame, wanted)


def levels_of(weight: Tensor) -> tuple[Tensor, Tensor]:
    rows = weight.detach().flatten(1)
    steps = rows.abs().amax(dim=1).clamp(min=1e-12) / WEIGHT_LIMIT
    return rows / steps[:, None], steps


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        levels, steps = levels_of(weight)
        packed = torch.ops.onednn.qlinear_prepack(levels.round_().to(torch.int8), None)
        zeros = torch.zeros(len(weight), dtype=torch.long)
        self._arguments: tuple[object, ...] = (
            1.0,
            0,
            packed,
            steps,
            zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        self._sums = (levels.sum(dim=1) * steps).numpy()
        self._bias = np.zeros(len(weight), np.float32) if bias is None else bias.detach().numpy()

    def forward(self, values: Tensor) -> Tensor:
        rows = values.contiguous().numpy().reshape(-1, values.shape[-1])
        levels, lines = np.empty(rows.shape, np.uint8), np.empty((len(rows), 2), np.float32)
        quantise_rows(rows, levels, lines)
        multiply = torch.ops.onednn.qlinear_pointwise.default
        products: Tensor = multiply(torch.from_numpy(levels), *self._arguments)
        restore_rows(products.numpy(), lines, self._sums, self._bias)
        return products.view(*values.shape[:-1], -1)


class Int8Convolution(Int8Linear):
    def __init__(self, layer: Convolution) -> None:
        super().__init__(layer.weight, layer.bias)
        self._stride = layer.stride[0]

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(neighbours(values, self._stride))


class Int8Layer(nn.Module):
    """Torch's Transformer layer reads its parts' weights directly, so they cannot be swapped."""

    def __init__(self, layer: nn.TransformerEncoderLayer) -> None:
        super().__init__()
        attention = layer.self_attn
        self._heads, self._norm_first = attention.num_heads, layer.norm_first
        self._activation = layer.activation
        self.norm1, self.norm2 = layer.norm1, layer.norm2
        self.projections = Int8Linear(attention.in_proj_weight, attention.in_proj_bias)
        self.output, self.linear1, self.linear2 = (
            Int8Linear(part.weight, part.bias)
            for part in (attention.out_proj, layer.linear1, layer.linear2)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        for norm, branch in ((self.norm1, self._attend), (self.norm2, self._feed_forward)):
            if self._norm_first:
                tokens = branch(norm(tokens)).add_(tokens)
            else:
                tokens = norm(branch(tokens).add_(tokens))
        return tokens

    def _attend(self, tokens: Tensor) -> Tensor:
        roles = self.projections(tokens).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(*roles.unbind())
        result: Tensor = self.output(heads.transpose(1, 2).flatten(2))
        return result

    def _feed_forward(self, tokens: Tensor) -> Tensor:
        result: Tensor = self.linear2(self._activation(self.linear1(tokens)))
        return result
