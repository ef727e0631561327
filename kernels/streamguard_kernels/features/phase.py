"""Statistics of each frame's phase spectrum."""

import math

import numpy as np

from streamguard_kernels.compiler import Floats, helper, kernel
from streamguard_kernels.lanes import LANES
from streamguard_kernels.spectrum import Framing

HISTOGRAM_BINS = 16
TURN = 2 * math.pi


class PhaseStatistics:
    """Five values a frame, over the bins between 0 Hz and Nyquist, for one stream.

    0: entropy in bits of a 16-bin histogram of the phases.
    1, 2: mean and deviation of instantaneous frequency, as its offset from the bin's centre in
    radians per hop. The frame before the first has zero phase.
    3, 4: mean and deviation of group delay from the frame's middle, in radians per bin.
    """

    width = 5

    def __init__(self, framing: Framing) -> None:
        self.framing = framing
        self._previous = np.zeros(framing.bins)

    def compute(self, spectrum: Floats, out: Floats) -> None:
        per_sample = TURN / self.framing.n_fft
        advance, middle = per_sample * self.framing.hop, per_sample * self.framing.length / 2
        _statistics(spectrum, advance, middle, self._previous, out)


@kernel
def _statistics(
    spectrum: Floats, advance: float, middle: float, previous: np.ndarray, out: Floats
) -> None:
    inner = spectrum.shape[1] - 2
    histogram = np.empty(HISTOGRAM_BINS)
    for frame in range(len(out)):
        bins = spectrum[frame // LANES, :, :, frame % LANES]
        histogram[:] = 0
        offsets = offset_squares = delays = delay_squares = 0.0
        for k in range(1, inner + 1):
            # Adding zero turns -0.0 into 0.0, so that silence has zero phase.
            phase = math.atan2(bins[k, 1] + 0.0, bins[k, 0] + 0.0)
            histogram[int((phase / TURN + 0.5) * HISTOGRAM_BINS) % HISTOGRAM_BINS] += 1 / inner
            offset = _wrap(phase - previous[k] - k * advance)
            offsets += offset
            offset_squares += offset * offset
            previous[k] = phase
            if k > 1:
                delay = _wrap(previous[k - 1] - phase - middle)
                delays += delay
                delay_squares += delay * delay
        entropy = 0.0
        for share in histogram:
            entropy -= share * math.log2(share) if share else 0.0
        out[frame, 0] = entropy
        out[frame, 1], out[frame, 2] = _moments(offsets, offset_squares, inner)
        out[frame, 3], out[frame, 4] = _moments(delays, delay_squares, inner - 1)


@helper
def _wrap(angle: float) -> float:
    return angle - TURN * math.floor(angle / TURN + 0.5)


@helper
def _moments(total: float, squares: float, count: int) -> tuple[float, float]:
    mean = total / count
    return mean, math.sqrt(max(squares / count - mean * mean, 0.0))
