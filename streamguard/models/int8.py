"""The large matrix products in 8-bit integers, which x86 processors do two to four times as fast.

Every row has its own scale, so a stream's result does not depend on what shares its batch.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamguard.models.network import Network
from streamguard.models.parts.layers import Convolution, Dilated
from streamguard_kernels.inference.quantise import quantise_rows, restore_rows

SMALLEST_MATRIX = 30_000  # under this many weights, the conversions cost more than is saved
WEIGHT_LIMIT = 63  # without VNNI, a pair of 8-bit products would overflow 16 bits


def available() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@torch.no_grad()
def round_weights(network: Network) -> None:
    """Done before a model is calibrated and stored, so that every device has the same weights."""
    for weight in large_matrices(network):
        weight.copy_(rounded(weight))
    network.eight_bit = True


def rounded(weight: Tensor) -> Tensor:
    levels, steps = levels_of(weight)
    return (levels.round() * steps[:, None]).view(weight.shape)


@torch.no_grad()
def quantise(network: Network) -> None:
    """Replace the layers whose weights have been rounded."""
    for parent, name, layer in list(_large_layers(network, set(network.frame_layers()))):
        if isinstance(layer, nn.TransformerEncoderLayer):
            setattr(parent, name, Int8Layer(layer))
        elif isinstance(layer, Convolution):
            weight = layer.weight.transpose(1, 2)
            setattr(parent, name, Int8Linear(weight, layer.bias, (-1, 0, 1), layer.stride[0]))
        elif isinstance(layer, Dilated):
            setattr(parent, name, Int8Linear(layer.weight, None, (-layer.reach, 0, layer.reach)))
        elif isinstance(layer, nn.Linear):
            setattr(parent, name, Int8Linear(layer.weight, layer.bias))
    for chain in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        before = None
        for place, layer in enumerate(list(chain)):
            if isinstance(before, Int8Linear) and before.absorb(layer):
                chain[place] = nn.Identity()
            else:
                before = layer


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
    """With several `taps`, it is a convolution of (blocks, frames, width)."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, taps: Sequence[int] = (0,), stride: int = 1
    ) -> None:
        super().__init__()
        levels, self._steps = levels_of(weight)
        self._packed = torch.ops.onednn.qlinear_prepack(levels.round_().to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._sums = (levels.sum(dim=1) * self._steps).numpy()
        self._bias = np.zeros(len(weight), np.float32) if bias is None else bias.detach().numpy()
        self._taps, self._stride = np.array(taps, np.int64), stride
        self._least = np.float32(-np.inf)

    def absorb(self, layer: nn.Module) -> bool:
        """Do the work of the layer that follows, if that costs nothing."""
        if isinstance(layer, nn.ReLU):
            self._least = np.float32(0)
            return True
        if not isinstance(layer, nn.BatchNorm1d) or self._least == 0:
            return False
        assert layer.running_mean is not None and layer.running_var is not None
        scale = (layer.running_var + layer.eps).rsqrt() * (layer.weight if layer.affine else 1)
        self._steps, self._sums = self._steps * scale, self._sums * scale.numpy()
        self._bias = layer(torch.from_numpy(self._bias)[None])[0].numpy()
        return True

    def forward(self, values: Tensor) -> Tensor:
        *outer, count, width = values.shape
        frames = values.contiguous().numpy().reshape(-1, count, width)
        rows = len(frames) * -(-count // self._stride)
        levels = np.empty((rows, self._taps.size * width), np.uint8)
        lines = np.empty((rows, 2), np.float32)
        quantise_rows(frames, self._taps, self._stride, levels, lines)
        given = (torch.from_numpy(levels), 1.0, 0, self._packed, self._steps, self._zeros, None)
        multiply = torch.ops.onednn.qlinear_pointwise.default
        products: Tensor = multiply(*given, 1.0, 0, torch.float32, "none", [], "")
        restore_rows(products.numpy(), lines, self._sums, self._bias, self._least)
        return products.view(*outer, -1, products.shape[1])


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
