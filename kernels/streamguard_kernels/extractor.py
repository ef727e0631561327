"""From packets of samples to rows of features, one spectrum per frame for all of them."""

from typing import Protocol

import numpy as np

from streamguard_kernels.compiler import Floats
from streamguard_kernels.lanes import LANES
from streamguard_kernels.ring import RingBuffer
from streamguard_kernels.spectrum import Framing, transform

MAX_FRAMES = 64  # per pass: over half a second of 10 ms hops, and small enough to stay in cache


class Feature(Protocol):
    """Something computed from each frame's spectrum. It may keep the state of one stream."""

    framing: Framing
    width: int

    def compute(self, spectrum: Floats, out: Floats) -> None:
        """Write a row of `out` (frames, width) for each of the spectrum's first frames."""


class Extractor:
    """Features of one stream. Frame k ends at sample (k + 1) * hop, after a past of zeros.

    >>> framing = Framing(n_fft=512, length=320, hop=160)
    >>> extractor = Extractor(log_mel(framing, 80), Lfcc(framing))
    >>> mel, lfcc = extractor.push(np.zeros(1600, np.float32))  # (10, 80) and (10, 60)
    """

    def __init__(self, *features: Feature) -> None:
        framings = {feature.framing for feature in features}
        if len(framings) != 1:
            raise ValueError(f"expected one framing, got {framings}; use an Extractor for each")
        self._features = features
        self._framing = framings.pop()
        self._ring = RingBuffer(self._framing.span(MAX_FRAMES + 1))

    def push(self, samples: Floats) -> list[Floats]:
        """For each feature, a (frames, width) array of the frames that `samples` complete."""
        if samples.ndim != 1:
            raise ValueError(f"expected mono samples, got shape {samples.shape}")
        samples = np.ascontiguousarray(samples, np.float32)
        framing, ring, hop = self._framing, self._ring, self._framing.hop
        first = ring.written // hop
        count = (ring.written + samples.size) // hop - first
        outputs = [np.empty((count, feature.width), np.float32) for feature in self._features]
        scratch = _aligned_spectrum(_groups(min(count, MAX_FRAMES)), framing.bins)
        for offset in range(0, samples.size, MAX_FRAMES * hop):
            begin = ring.written // hop
            ring.write(samples[offset : offset + MAX_FRAMES * hop])
            end = ring.written // hop
            if end == begin:
                continue
            spectrum = scratch[: _groups(end - begin)]
            span = framing.span(len(spectrum) * LANES)
            transform(ring.view((begin + 1) * hop - framing.length, span), framing, spectrum)
            for feature, output in zip(self._features, outputs, strict=True):
                feature.compute(spectrum, output[begin - first : end - first])
        return outputs


def _groups(frames: int) -> int:
    return -(-frames // LANES)


def _aligned_spectrum(groups: int, bins: int) -> Floats:
    """Vectors that straddle cache lines are slower, and NumPy aligns only to 16 bytes."""
    size = groups * bins * 2 * LANES
    memory = np.empty(size + LANES, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % LANES
    return memory[skip : skip + size].reshape(groups, bins, 2, LANES)
