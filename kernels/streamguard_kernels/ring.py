"""The most recent samples of a stream, readable as one contiguous view."""

import numpy as np

from streamguard_kernels.compiler import Floats, kernel


class RingBuffer:
    """Holds the last `capacity` samples written. It starts full of zeros."""

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise ValueError(f"capacity must be at least 1, got {capacity}")
        self.capacity = capacity
        self.written = 0
        # Every sample is stored twice, one capacity apart, so that no read has to wrap.
        self._data = np.zeros(2 * capacity, np.float32)

    def write(self, samples: Floats) -> None:
        kept = samples[-self.capacity :]
        self.written += samples.size
        _write(self._data, (self.written - kept.size) % self.capacity, kept)

    def view(self, start: int, length: int) -> Floats:
        """`length` samples from stream position `start`, valid until the next write.

        Positions before 0 read as zeros; positions not yet written hold stale samples.
        """
        if not self.written - self.capacity <= start <= self.written or length > self.capacity:
            raise ValueError(
                f"cannot read {length} samples from {start}: the ring holds "
                f"{self.written - self.capacity} to {self.written}"
            )
        offset = start % self.capacity
        return self._data[offset : offset + length]


@kernel
def _write(data: Floats, offset: int, samples: Floats) -> None:
    capacity = data.size // 2
    before_wrap = min(samples.size, capacity - offset)
    _copy(samples, data[offset:])
    _copy(samples[:before_wrap], data[capacity + offset :])
    _copy(samples[before_wrap:], data)


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for index in range(source.size):
        target[index] = source[index]
