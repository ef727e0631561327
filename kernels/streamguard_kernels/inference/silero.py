"""Silero VAD's network, on CHUNKS chunks of one stream side by side.

Its layers are so small that torch spends most of its time between them. A layer's values are a
(frames, width, CHUNKS) array, whose rows are GROUPS vectors of LANES chunks.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamguard_kernels.compiler import Floats, helper, kernel
from streamguard_kernels.lanes import LANES, larger, load, multiply_add, root, splat, store
from streamguard_kernels.spectrum import Framing, transform

CHUNKS = 16
GROUPS = CHUNKS // LANES
CHUNK_SAMPLES = 576
MEMORY_WIDTH = 128

FRAMES, FRAME_SAMPLES, FRAME_STEP = 4, 256, 128  # of a chunk, whose end is mirrored
FRAMING = Framing(FRAME_SAMPLES, FRAME_SAMPLES, FRAME_SAMPLES)
STRIDES = (1, 2, 2, 1, 1)  # the last layer is the LSTM's input
OUTPUTS_AT_ONCE = 8 // GROUPS  # eight separate sums keep the multipliers busy
TANH_LIMIT, TANH_TERMS = 9, 13  # enough for float32


class Silero:
    """Weights, shared by any number of streams."""

    def __init__(self, weights: Mapping[str, Floats], chunk_step: int) -> None:
        places = FRAME_STEP * np.arange(FRAMES)[:, None, None] + np.arange(FRAME_SAMPLES)
        mirrored = np.minimum(places, 2 * (CHUNK_SAMPLES - 1) - places)
        self._places = (mirrored + chunk_step * np.arange(CHUNKS).reshape(GROUPS, 1, -1, 1)).ravel()
        layers = [(weights[f"conv{n}.weight"], weights[f"conv{n}.bias"]) for n in (1, 2, 3, 4)]
        bias = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        layers.append((weights["lstm_cell.weight_ih"][..., None], bias))
        parts = (weight.reshape(-1, OUTPUTS_AT_ONCE, *weight.shape[1:]) for weight, _ in layers)
        self._layers = tuple(part.transpose(0, 3, 2, 1).copy() for part in parts)
        self._biases = tuple(bias.copy() for _, bias in layers)
        self._recurrent = weights["lstm_cell.weight_hh"].T.copy()
        self._final = weights["final_conv.weight"].ravel(), weights["final_conv.bias"]

    def run(self, samples: Floats, memory: Floats) -> Floats:
        """Each chunk's probability of speech. It moves on `memory`, the LSTM's hidden and cell."""
        spectrum = np.empty((GROUPS * FRAMES, FRAMING.bins, 2, LANES), np.float32)
        transform(samples.take(self._places), FRAMING, spectrum)
        gates = _encode(spectrum, self._layers, self._biases)
        return _remember(gates, self._recurrent, *self._final, memory)


@kernel
def _encode(spectrum: Floats, layers: tuple[Floats, ...], biases: tuple[Floats, ...]) -> Floats:
    """The (CHUNKS, 4 x MEMORY_WIDTH) inputs of the LSTM's gates."""
    bins = spectrum.shape[1]
    values = np.empty((FRAMES, bins, CHUNKS), np.float32)
    for group in range(GROUPS):
        for row in range(FRAMES * bins):
            at = 2 * (group * FRAMES * bins + row)
            re, im = load(spectrum, at), load(spectrum, at + 1)
            store(values, row * GROUPS + group, root(re * re + im * im))
    for layer, stride in enumerate(STRIDES):
        least = 0.0 if layer + 1 < len(STRIDES) else -np.inf  # a ReLU, but not before the LSTM
        values = _convolve(values, layers[layer], biases[layer], stride, least)
    gates = np.empty((CHUNKS, 4 * MEMORY_WIDTH), np.float32)
    for chunk in range(CHUNKS):  # quicker than Numba's own transposing copy
        for gate in range(4 * MEMORY_WIDTH):
            gates[chunk, gate] = values[0, gate, chunk]
    return gates


@helper
def _convolve(values: Floats, weights: Floats, bias: Floats, stride: int, least: float) -> Floats:
    """With (outputs / OUTPUTS_AT_ONCE, taps, width, OUTPUTS_AT_ONCE) weights.

    `low` sums the first four outputs of the first group, and `high` the last four of the last,
    so the two share either their inputs or their weights.
    """
    _, taps, width, _ = weights.shape
    result = np.empty((-(-len(values) // stride), bias.size, CHUNKS), np.float32)
    last_four, last_group = OUTPUTS_AT_ONCE - 4, GROUPS - 1
    for part in range(len(weights)):
        for frame in range(len(result)):
            first, n = frame * stride - taps // 2, part * OUTPUTS_AT_ONCE
            low, high = _four(bias, n), _four(bias, n + last_four)
            for tap in range(max(-first, 0), min(len(values) - first, taps)):
                for k in range(width):
                    row, own = ((first + tap) * width + k) * GROUPS, weights[part, tap, k]
                    low = _add(low, load(values, row), _four(own, 0))
                    high = _add(high, load(values, row + last_group), _four(own, last_four))
            for output in range(4):
                row, floor = (frame * bias.size + n + output) * GROUPS, splat(least)
                store(result, row, larger(low[output], floor))
                store(result, row + last_four * GROUPS + last_group, larger(high[output], floor))
    return result


@kernel
def _remember(
    inputs: Floats, weights: Floats, final: Floats, bias: Floats, memory: Floats
) -> Floats:
    """The LSTM, with its gates in torch's order, and the last layer."""
    width, vectors = MEMORY_WIDTH, MEMORY_WIDTH // LANES
    probabilities = np.empty(CHUNKS, np.float32)
    for step in range(CHUNKS):
        gates = inputs[step]
        for unit in range(0, width, 4):
            for row in range(4 * vectors):
                total = load(gates, row)
                for n in range(unit, unit + 4):
                    weight = load(weights, 4 * vectors * n + row)
                    total = multiply_add(weight, splat(memory[0, n]), total)
                store(gates, row, total)
        for row in range(vectors):
            kept = _sigmoid(load(gates, vectors + row)) * load(memory, vectors + row)
            cell = kept + _sigmoid(load(gates, row)) * _tanh(load(gates, 2 * vectors + row))
            store(memory, vectors + row, cell)
            store(memory, row, _sigmoid(load(gates, 3 * vectors + row)) * _tanh(cell))
        logit = bias[0]
        for unit in range(width):
            logit += max(memory[0, unit], np.float32(0)) * final[unit]
        probabilities[step] = 1 / (1 + np.exp(-logit))
    return probabilities


@helper
def _tanh(value: Any) -> Any:
    """By Lambert's continued fraction, x / (1 + x^2 / (3 + x^2 / (5 + ...)))."""
    zero, least = splat(0.0), splat(-TANH_LIMIT)
    value = zero - larger(zero - larger(value, least), least)
    above, below = splat(2 * TANH_TERMS + 1), splat(1.0)
    for term in range(TANH_TERMS - 1, -1, -1):
        above, below = multiply_add(splat(2 * term + 1), above, value * value * below), above
    return value * below / above


@helper
def _sigmoid(value: Any) -> Any:
    half = splat(0.5)
    return multiply_add(_tanh(value * half), half, half)


@helper
def _four(numbers: Floats, first: int) -> Any:
    a, b, c, d = numbers[first], numbers[first + 1], numbers[first + 2], numbers[first + 3]
    return splat(a), splat(b), splat(c), splat(d)


@helper
def _add(totals: Any, value: Any, weights: Any) -> Any:
    return (
        multiply_add(value, weights[0], totals[0]),
        multiply_add(value, weights[1], totals[1]),
        multiply_add(value, weights[2], totals[2]),
        multiply_add(value, weights[3], totals[3]),
    )
