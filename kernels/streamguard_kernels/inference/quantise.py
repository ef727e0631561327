"""The conversions on both sides of an 8-bit matrix product."""

import numpy as np
from numpy.typing import NDArray

from streamguard_kernels.compiler import Floats, Indices, helper, kernel


@kernel
def quantise_rows(
    frames: Floats, taps: Indices, stride: int, levels: NDArray[np.uint8], lines: Floats
) -> None:
    """Fill `levels`, and `lines` with a (lowest, step) that turns them back into each row.

    `frames` is (blocks, frames, width). Every `stride`th frame gives a row, which joins the frames
    at each of `taps` from it, with zeros beyond the block's ends.
    """
    blocks, count, width = frames.shape
    bounds, zeros = np.empty((count, 2), np.float32), np.zeros(width, np.float32)
    row = 0
    for block in range(blocks):
        _find_bounds(frames[block].view(np.int32), bounds.view(np.int32))
        for frame in range(0, count, stride):
            lowest, highest = np.float32(np.inf), np.float32(-np.inf)
            for tap in taps:
                inside = 0 <= frame + tap < count
                lowest = min(bounds[frame + tap, 0] if inside else zeros[0], lowest)
                highest = max(bounds[frame + tap, 1] if inside else zeros[0], highest)
            step = (highest - lowest) / np.float32(255) + np.float32(1e-30)
            lines[row, 0], lines[row, 1], gain = lowest, step, np.float32(1) / step
            for place, tap in enumerate(taps):
                source = frames[block, frame + tap] if 0 <= frame + tap < count else zeros
                target = levels[row, place * width :]
                for column in range(width):
                    target[column] = np.int32((source[column] - lowest) * gain + np.float32(0.5))
            row += 1


@helper
def _find_bounds(bits: NDArray[np.int32], bounds: NDArray[np.int32]) -> None:
    """Without fastmath, only the minimum and maximum of integers are vectorised."""
    for row in range(len(bits)):
        low = high = _sortable(bits[row, 0])
        for column in range(bits.shape[1]):
            key = _sortable(bits[row, column])
            low, high = min(low, key), max(high, key)
        bounds[row, 0], bounds[row, 1] = _sortable(low), _sortable(high)


@helper
def _sortable(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts as the float does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def restore_rows(
    products: Floats, lines: Floats, weight_sums: Floats, bias: Floats, least: np.float32
) -> None:
    """In place. A `least` of 0 does the work of a ReLU."""
    for row in range(len(products)):
        lowest, step = lines[row, 0], lines[row, 1]
        for column in range(products.shape[1]):
            rest = lowest * weight_sums[column] + bias[column]
            products[row, column] = max(products[row, column] * step + rest, least)
