"""Which channels of a recording are worth scoring."""

from contextlib import closing

import numpy as np

from streamguard.audio.source import Source

# Of energy: lossy coding leaves the two halves of a mono recording this far apart at most.
SAME_CHANNEL_DIFFERENCE = 1e-3


def distinct_channels(source: Source, end_s: float) -> list[int]:
    """The channels that do not merely repeat an earlier one. Reads only until all differ."""
    twins = [(first, later) for later in range(source.channels) for first in range(later)]
    left = end_s * source.sample_rate
    with closing(source.pieces()) as pieces:
        for piece in pieces:
            twins = [(a, b) for a, b in twins if _alike(piece.samples[a], piece.samples[b])]
            left -= piece.samples.shape[1]
            if not twins or left <= 0:
                break
    return sorted(set(range(source.channels)) - {later for _, later in twins})


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    rounding = first.size * 2.0**-28  # 16-bit dither, all that differs in a silence
    with np.errstate(all="ignore"):  # bad samples are reported when they are scored
        difference = np.square(first - second).sum()
        return bool(difference <= SAME_CHANNEL_DIFFERENCE * np.square(first).sum() + rounding)
