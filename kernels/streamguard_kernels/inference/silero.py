"""Silero VAD's network, on CHUNKS chunks of one stream side by side.

Its layers are so small that torch spends most of its time between them. A layer's values are a
(frames, width, CHUNKS) array, and so two vectors for each channel.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamguard_kernels.compiler import Floats, helper, kernel
from streamguard_kernels.lanes import LANES, larger, load, multiply_add, root, splat, store
from streamguard_kernels.spectrum import Framing, transform

CHUNKS = 2 * LANES
CHUNK_SAMPLES = 576
MEMORY_WIDTH = 128

FRAMES, FRAME_SAMPLES, FRAME_STEP = 4, 256, 128  # of a chunk, whose end is mirrored
FRAMING = Framing(FRAME_SAMPLES, FRAME_SAMPLES, FRAME_SAMPLES)
STRIDES = (1, 2, 2, 1, 1)  # the last layer is the LSTM's input
TANH_LIMIT, TANH_TERMS = 9, 13  # enough for float32


class Silero:
    """Weights, shared by any number of streams."""

    def __init__(self, weights: Mapping[str, Floats], chunk_step: int) -> None:
        places = FRAME_STEP * np.arange(FRAMES)[:, None, None] + np.arange(FRAME_SAMPLES)
        mirrored = np.minimum(places, 2 * (CHUNK_SAMPLES - 1) - places)
        self._places = (mirrored + chunk_step * np.arange(CHUNKS)[:, None]).ravel()
        layers = [(weights[f"conv{n}.weight"], weights[f"conv{n}.bias"]) for n in (1, 2, 3, 4)]
        bias = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        layers.append((weights["lstm_cell.weight_ih"][..., None], bias))
        self._layers = tuple(weight.transpose(2, 0, 1).copy() for weight, _ in layers)
        self._biases = tuple(bias.copy() for _, bias in layers)
        self._recurrent = weights["lstm_cell.weight_hh"].T.copy()
        self._final = weights["final_conv.weight"].ravel(), weights["final_conv.bias"]

    def run(self, samples: Floats, memory: Floats) -> Floats:
        """Each chunk's probability of speech. It moves on `memory`, the LSTM's hidden and cell."""
        spectrum = np.empty((2 * FRAMES, FRAMING.bins, 2, LANES), np.float32)
        transform(samples.take(self._places), FRAMING, spectrum)
        gates = _encode(spectrum, self._layers, self._biases)
        return _remember(gates, self._recurrent, *self._final, memory)


@kernel
def _encode(spectrum: Floats, layers: tuple[Floats, ...], biases: tuple[Floats, ...]) -> Floats:
    """The (CHUNKS, 4 x MEMORY_WIDTH) inputs of the LSTM's gates."""
    bins = spectrum.shape[1]
    values = np.empty((FRAMES, bins, CHUNKS), np.float32)
    for group in range(len(spectrum)):
        for k in range(bins):
            at = 2 * (group * bins + k)
            re, im = load(spectrum, at), load(spectrum, at + 1)
            store(values, 2 * (group // 2 * bins + k) + group % 2, root(re * re + im * im))
    for layer, stride in enumerate(STRIDES):
        least = 0.0 if layer + 1 < len(STRIDES) else -np.inf  # a ReLU, but not before the LSTM
        values = _convolve(values, layers[layer], biases[layer], stride, least)
    return np.ascontiguousarray(values[0].T)


@helper
def _convolve(values: Floats, weights: Floats, bias: Floats, stride: int, least: float) -> Floats:
    """With (taps, outputs, width) weights; four outputs at a time keep the multipliers busy."""
    taps, outputs, width = weights.shape
    result = np.empty((-(-len(values) // stride), outputs, CHUNKS), np.float32)
    for n in range(0, outputs, 4):
        for frame in range(len(result)):
            a, b, c, d = _both(bias[n]), _both(bias[n + 1]), _both(bias[n + 2]), _both(bias[n + 3])
            first = frame * stride - taps // 2
            for tap in range(max(-first, 0), min(len(values) - first, taps)):
                for k in range(width):
                    x = _get(values, (first + tap) * width + k)
                    a = _add(a, x, weights[tap, n, k])
                    b = _add(b, x, weights[tap, n + 1, k])
                    c = _add(c, x, weights[tap, n + 2, k])
                    d = _add(d, x, weights[tap, n + 3, k])
            for place, (low, high) in enumerate((a, b, c, d), frame * outputs + n):
                _put(result, place, (larger(low, splat(least)), larger(high, splat(least))))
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


# A value for each chunk, as a pair of vectors.


@helper
def _get(array: Floats, place: int) -> Any:
    return load(array, 2 * place), load(array, 2 * place + 1)


@helper
def _put(array: Floats, place: int, value: Any) -> None:
    store(array, 2 * place, value[0])
    store(array, 2 * place + 1, value[1])


@helper
def _both(number: float) -> Any:
    return splat(number), splat(number)


@helper
def _add(total: Any, value: Any, weight: float) -> Any:
    factor = splat(weight)
    return multiply_add(value[0], factor, total[0]), multiply_add(value[1], factor, total[1])
