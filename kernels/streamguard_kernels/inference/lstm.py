"""The recurrent half of an LSTM, for one stream."""

import numpy as np

from streamguard_kernels.compiler import Floats, kernel


@kernel
def run_lstm(inputs: Floats, weights: Floats, memory: Floats, out: Floats) -> None:
    """Advance `memory` (hidden and cell, each of `width`), writing each step's hidden to `out`.

    `inputs` (steps, 4 x width) has the biased input projections in torch's order, and is
    overwritten. `weights` (width, 4 x width) is the transposed recurrent matrix.
    """
    width = memory.shape[1]
    for step in range(len(inputs)):
        gates = inputs[step]
        for unit in range(width):
            hidden, row = memory[0, unit], weights[unit]
            for gate in range(gates.size):
                gates[gate] += hidden * row[gate]
        for unit in range(width):
            kept = _sigmoid(gates[width + unit]) * memory[1, unit]
            memory[1, unit] = kept + _sigmoid(gates[unit]) * _tanh(gates[2 * width + unit])
            memory[0, unit] = _sigmoid(gates[3 * width + unit]) * _tanh(memory[1, unit])
            out[step, unit] = memory[0, unit]


@kernel
def _sigmoid(value: np.float32) -> np.float32:
    return np.float32(np.float32(1) / (np.float32(1) + np.exp(-value)))


@kernel
def _tanh(value: np.float32) -> np.float32:
    """Several times quicker than the library's."""
    return np.float32(2 * _sigmoid(value + value) - 1)
