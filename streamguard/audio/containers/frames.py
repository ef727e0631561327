"""Decoded frames, gathered into large arrays of floats at one rate.

PyAV's own resampler is not used: only the garbage collector frees it, and thousands pile up.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np
import soxr
from numpy.typing import NDArray

TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def form_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


class Gatherer:
    """For frames that have the form of the `first`."""

    def __init__(self, first: av.AudioFrame, rate: int, piece_s: float) -> None:
        self.form = form_of(first)
        self._channels = first.layout.nb_channels
        self._size = round(first.sample_rate * piece_s)
        self._queue = av.AudioFifo()
        self._resampler = None
        if first.sample_rate != rate:
            self._resampler = soxr.ResampleStream(first.sample_rate, rate, self._channels)

    def add(self, frame: av.AudioFrame | None) -> Iterator[NDArray[np.float32]]:
        """Whole (channels, samples) pieces, and without a frame also the rest."""
        if frame is not None:
            frame.pts = None  # or the queue would refuse a jump in time
            self._queue.write(frame)
        while piece := self._queue.read(self._size, partial=frame is None):
            yield self._resampled(_as_floats(piece), last=False)
        if frame is None and self._resampler:
            yield self._resampled(np.empty((self._channels, 0), np.float32), last=True)

    def _resampled(self, samples: NDArray[np.float32], last: bool) -> NDArray[np.float32]:
        if not self._resampler:
            return samples
        return np.asarray(self._resampler.resample_chunk(np.ascontiguousarray(samples.T), last).T)


def _as_floats(frame: av.AudioFrame) -> NDArray[np.float32]:
    kind, channels = np.dtype(TYPES[frame.format.packed.name]), frame.layout.nb_channels
    planes: Sequence[Any] = frame.planes  # buffers, which their annotations do not say
    if frame.format.is_planar:
        values = np.stack([np.frombuffer(plane, kind, frame.samples) for plane in planes])
    else:
        values = np.frombuffer(planes[0], kind, frame.samples * channels)
        values = values.reshape(-1, channels).T
    with np.errstate(over="ignore"):  # bad samples are reported when they are scored
        samples = values.astype(np.float32)
    if kind.kind == "u":
        samples -= 128
    if kind.kind != "f":
        samples *= 2.0 ** (1 - 8 * kind.itemsize)
    return samples
