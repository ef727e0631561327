"""Measures of a detector, for scores that are higher for spoofs."""

import numpy as np


def equal_error_rate(genuine: np.ndarray, spoof: np.ndarray) -> float:
    """In per cent, at the threshold where false alarms and misses are closest."""
    thresholds = np.unique(np.r_[genuine, spoof, np.inf])
    false_alarms = 1 - np.searchsorted(np.sort(genuine), thresholds) / genuine.size
    misses = np.searchsorted(np.sort(spoof), thresholds) / spoof.size
    return float(50 * (false_alarms + misses)[np.abs(false_alarms - misses).argmin()])
