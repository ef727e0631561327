"""A block's phase coherence as a network reads it: free of level, and zero in silent bands."""

import math

import numpy as np

from streamguard_kernels.compiler import Floats, kernel
from streamguard_kernels.features.coherence import POWER, VALUES

NEPERS_A_DB = math.log(10) / 10
FADE = 15 * NEPERS_A_DB  # a band's values fade out over the last 15 dB of the range


@kernel
def audible(table: Floats, range_db: float, frames_a_row: int) -> Floats:
    """From `Coherence`'s rows to the mean of each `frames_a_row` of them. POWER becomes a log,
    relative to the loudest band of any frame and no more than `range_db` under it."""
    frames, width = table.shape
    bands, floor = width // VALUES, np.float32(-range_db * NEPERS_A_DB)
    levels = np.log(table[:, POWER * bands :] + np.float32(1e-20))
    levels = np.maximum(levels - levels.max(), floor)
    gains = np.minimum((levels - floor) / np.float32(FADE), np.float32(1))
    rows, share = (
        np.zeros((frames // frames_a_row, width), np.float32),
        np.float32(1 / frames_a_row),
    )
    for frame in range(frames):
        row, values = rows[frame // frames_a_row], table[frame]
        for band in range(bands):
            gain = share * gains[frame, band]
            for column in range(band, POWER * bands, bands):
                row[column] += gain * values[column]
            row[POWER * bands + band] += share * levels[frame, band]
    return rows
