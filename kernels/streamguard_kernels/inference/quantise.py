"""The conversions on both sides of an 8-bit matrix product."""

import numpy as np
from numpy.typing import NDArray

from streamguard_kernels.compiler import Floats, helper, kernel


@kernel
def quantise_rows(rows: Floats, levels: NDArray[np.uint8], lines: Floats) -> None:
    """Fill `levels`, and `lines` with a (lowest, step) that turns them back into each row."""
    # Without fastmath, only the minimum and maximum of integers are vectorised.
    bits, bounds = rows.view(np.int32), lines.view(np.int32)
    for row in range(len(rows)):
        low = high = _sortable(bits[row, 0])
        for column in range(rows.shape[1]):
            key = _sortable(bits[row, column])
            low, high = min(low, key), max(high, key)
        bounds[row, 0], bounds[row, 1] = _sortable(low), _sortable(high)
        lowest = lines[row, 0]
        lines[row, 1] = (lines[row, 1] - lowest) / np.float32(255) + np.float32(1e-30)
        gain = np.float32(1) / lines[row, 1]
        for column in range(rows.shape[1]):
            levels[row, column] = np.int32((rows[row, column] - lowest) * gain + np.float32(0.5))


@helper
def _sortable(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts as the float does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def restore_rows(products: Floats, lines: Floats, weight_sums: Floats, bias: Floats) -> None:
    for row in range(len(products)):
        lowest, step = lines[row, 0], lines[row, 1]
        for column in range(products.shape[1]):
            rest = lowest * weight_sums[column] + bias[column]
            products[row, column] = products[row, column] * step + rest
