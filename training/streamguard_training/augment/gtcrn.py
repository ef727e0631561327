"""The GTCRN noise suppressor (Rong et al., 2024), on a whole clip at once.

Its authors' ONNX file takes one frame at a time, which is too slow to train on much of it.
"""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamguard_kernels.compiler import Floats, kernel

WIDTH = 16
FINE_BINS = 65  # the rest are merged into bands
REACHES = (1, 2, 5)  # in frames, of the gated layers on the way down

Weights = dict[str, Tensor]


@torch.inference_mode()
def gtcrn_mask(spectrum: np.ndarray, checkpoint: Path) -> np.ndarray:
    """The complex factor for each of a spectrum's (frames, 257) bins."""
    weights, bins = _read(checkpoint), torch.from_numpy(spectrum.astype(np.complex64))
    values = torch.stack([bins.abs(), bins.real, bins.imag])[None]
    values = _with_neighbours(_regrouped(values, weights["erb.erb_fc.weight"]))
    skips = []
    for depth, reach in enumerate((0, 0, *REACHES)):
        own = _within(weights, f"encoder.en_convs.{depth}")
        values = _gated(values, own, reach, False) if reach else _resized(values, own, False)
        skips.append(values)
    values = values[0].permute(1, 2, 0)
    for name in ("dpgrnn1", "dpgrnn2"):
        values = _recurrent_path(values, _within(weights, name), "intra")
        values = _recurrent_path(values, _within(weights, name), "inter")
    values = values.permute(2, 0, 1)[None]
    for depth, reach in enumerate((*REACHES[::-1], 0, 0)):
        own = _within(weights, f"decoder.de_convs.{depth}")
        values = values + skips.pop()
        values = _gated(values, own, reach, True) if reach else _resized(values, own, True)
    return torch.complex(*_regrouped(values[0], weights["erb.ierb_fc.weight"])).numpy()


@cache
def _read(checkpoint: Path) -> Weights:
    return dict(torch.load(checkpoint, "cpu", weights_only=True)["model"])


def _within(weights: Weights, part: str) -> Weights:
    return {n[len(part) + 1 :]: each for n, each in weights.items() if n.startswith(f"{part}.")}


def _regrouped(values: Tensor, bank: Tensor) -> Tensor:
    return torch.cat([values[..., :FINE_BINS], values[..., FINE_BINS:] @ bank.T], dim=-1)


def _with_neighbours(values: Tensor) -> Tensor:
    return functional.pad(values, (1, 1)).unfold(3, 3, 1).movedim(4, 2).flatten(1, 2)


def _resized(values: Tensor, weights: Weights, upward: bool) -> Tensor:
    """Halves the bands, or doubles them."""
    convolve = functional.conv_transpose2d if upward else functional.conv2d
    taps, bias = _within(weights, "conv").values()
    groups = 2 if taps.shape[:2] == (WIDTH, WIDTH // 2) else 1
    values = _normed(convolve(values, taps, bias, (1, 2), (0, 2), groups=groups), weights)
    return values.prelu(weights["act.weight"]) if "act.weight" in weights else values.tanh()


def _gated(values: Tensor, weights: Weights, reach: int, upward: bool) -> Tensor:
    """Filters half of the channels, scales them by their recent power, and mixes the halves."""

    def pointwise(values: Tensor, number: int) -> Tensor:
        matrix, bias = _within(weights, f"point_conv{number}").values()
        values = functional.conv2d(values, matrix.transpose(0, int(upward)), bias)
        return _normed(values, weights, f"point_bn{number}")

    half, passed = values.chunk(2, dim=1)
    half = pointwise(_with_neighbours(half), 1).prelu(weights["point_act.weight"])
    taps, bias = _within(weights, "depth_conv").values()
    # On the way up they are stored as transposed convolutions, which torch runs slowly.
    taps = taps.flip(2, 3) if upward else taps
    half = functional.pad(half, (1, 1, 2 * reach, 0))
    half = functional.conv2d(half, taps, bias, dilation=(reach, 1), groups=WIDTH)
    half = pointwise(_normed(half, weights, "depth_bn").prelu(weights["depth_act.weight"]), 2)
    history = gru(half[0].square().mean(dim=2).T[:, None], _within(weights, "tra.att_gru"))
    gate = functional.linear(history, **_within(weights, "tra.att_fc")).sigmoid()
    return torch.stack([half * gate.permute(2, 0, 1), passed], dim=2).flatten(1, 2)


def _normed(values: Tensor, weights: Weights, name: str = "bn") -> Tensor:
    gain, shift, mean, variance, _ = _within(weights, name).values()
    return functional.batch_norm(values, mean, variance, gain, shift)


def _recurrent_path(values: Tensor, weights: Weights, path: str) -> Tensor:
    """Of (frames, bands, channels): `intra` runs both ways along the bands, `inter` in time."""
    axis = int(path == "intra")
    groups = enumerate(values.transpose(0, axis).chunk(2, dim=2), 1)
    states = [gru(group, _within(weights, f"{path}_rnn.rnn{n}")) for n, group in groups]
    change = functional.linear(torch.cat(states, dim=2), **_within(weights, f"{path}_fc"))
    norm = _within(weights, f"{path}_ln")
    return values + functional.layer_norm(
        change.transpose(0, axis), values.shape[1:], **norm, eps=1e-8
    )


def gru(steps: Tensor, weights: Weights) -> Tensor:
    """Of (steps, sequences, values). Torch's own spends most of its time between the steps."""
    inward, recurrent, bias, state_bias, *backward = weights.values()
    inputs = functional.linear(steps, inward, bias).numpy()
    states = torch.from_numpy(
        _gru_states(inputs, recurrent.T.contiguous().numpy(), state_bias.numpy())
    )
    if not backward:
        return states
    others = dict(list(weights.items())[4:])
    return torch.cat([states, gru(steps.flip(0), others).flip(0)], dim=2)


@kernel
def _gru_states(inputs: Floats, recurrent: Floats, bias: Floats) -> Floats:
    steps, sequences, _ = inputs.shape
    units, one = len(recurrent), np.float32(1)
    states, gates = np.zeros((steps + 1, sequences, units), np.float32), bias.copy()
    for step in range(steps):
        for sequence in range(sequences):
            state, given = states[step, sequence], inputs[step, sequence]
            for gate in range(3 * units):
                total = bias[gate]
                for unit in range(units):
                    total += recurrent[unit, gate] * state[unit]
                gates[gate] = total
            for gate in range(2 * units):
                gates[gate] = one / (one + np.exp(-gates[gate] - given[gate]))
            for unit in range(units):
                new = given[2 * units + unit] + gates[unit] * gates[2 * units + unit]
                new = (one + one) / (one + np.exp(-new - new)) - one
                states[step + 1, sequence, unit] = new + gates[units + unit] * (state[unit] - new)
    return states[1:]
