"""Linear-frequency cepstral coefficients with deltas and double deltas."""

import numpy as np

from streamguard_kernels.compiler import Floats, kernel
from streamguard_kernels.features.filterbank import LogFilterbank, triangles
from streamguard_kernels.spectrum import Framing

HISTORY = 5  # frames that a centred double delta spans


class Lfcc:
    """Rows of `coefficients` cepstra, their deltas and their double deltas, for one stream.

    A delta is (next - previous) / 2, so a row needs two later frames: row t describes frame
    t - 2, and the first frame stands in for those before it.
    """

    def __init__(self, framing: Framing, coefficients: int = 20) -> None:
        self.framing = framing
        self.width = 3 * coefficients
        corners = np.linspace(0, framing.sample_rate / 2, coefficients + 2)
        self._filterbank = LogFilterbank(framing, triangles(framing, corners))
        index = np.arange(coefficients)
        dct = np.sqrt(2 / coefficients) * np.cos(
            np.pi / coefficients * np.outer(index, index + 0.5)
        )
        dct[0] /= np.sqrt(2)
        self._dct = dct.astype(np.float32)
        self._history = np.zeros((HISTORY, coefficients), np.float32)
        self._seen = 0

    def compute(self, spectrum: Floats, out: Floats) -> None:
        energies = np.empty((len(out), self._filterbank.width), np.float32)
        self._filterbank.compute(spectrum, energies)
        _cepstra(energies, self._dct, self._history, self._seen, out)
        self._seen += len(out)


@kernel
def _cepstra(energies: Floats, dct: Floats, history: Floats, seen: int, out: Floats) -> None:
    count = len(dct)
    for frame in range(len(energies)):
        for c in range(count):
            newest = 0.0
            for band in range(count):
                newest += dct[c, band] * energies[frame, band]
            for age in range(HISTORY - 1):
                history[age, c] = history[age + 1, c] if seen + frame else newest
            history[-1, c] = newest
            out[frame, c] = history[2, c]
            out[frame, count + c] = (history[3, c] - history[1, c]) / 2
            out[frame, 2 * count + c] = (history[4, c] - 2 * history[2, c] + history[0, c]) / 4
