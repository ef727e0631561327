"""Means and deviations over the most recent frames."""

import numpy as np

from streamguard_kernels.compiler import Floats, kernel


class RollingStatistics:
    """Mean and population deviation of each column over the last `window` rows, or all so far.

    A row costs the same whatever the window. Running sums would gather rounding error for ever,
    so a second pair, which only adds, replaces them each time it has seen a whole window.
    """

    def __init__(self, width: int, window: int) -> None:
        if width < 1 or window < 1:
            raise ValueError(f"width and window must be at least 1, got {width} and {window}")
        self._rows = np.zeros((window, width), np.float32)
        self._running = np.zeros((2, width))
        self._fresh = np.zeros((2, width))
        self._seen = 0

    def push(self, rows: Floats) -> None:
        if rows.ndim != 2 or rows.shape[1] != self._rows.shape[1]:
            raise ValueError(f"expected shape (frames, {self._rows.shape[1]}), got {rows.shape}")
        rows = np.ascontiguousarray(rows, np.float32)
        _slide(rows, self._rows, self._seen, self._running, self._fresh)
        self._seen += len(rows)

    @property
    def mean(self) -> Floats:
        return self._moments()[0].astype(np.float32)

    @property
    def deviation(self) -> Floats:
        mean, square = self._moments()
        return np.asarray(np.sqrt(np.maximum(square - mean * mean, 0)), np.float32)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        count = max(1, min(self._seen, len(self._rows)))
        return self._running[0] / count, self._running[1] / count


@kernel
def _slide(rows: Floats, kept: Floats, seen: int, running: np.ndarray, fresh: np.ndarray) -> None:
    window, width = kept.shape
    for row in range(len(rows)):
        slot = (seen + row) % window
        for column in range(width):
            new, old = np.float64(rows[row, column]), np.float64(kept[slot, column])
            kept[slot, column] = rows[row, column]
            running[0, column] += new - old
            running[1, column] += new * new - old * old
            fresh[0, column] += new
            fresh[1, column] += new * new
        if slot == window - 1:
            for moment in range(2):
                for column in range(width):
                    running[moment, column] = fresh[moment, column]
                    fresh[moment, column] = 0.0
