"""Short-time Fourier transform, LANES frames at a time.

A spectrum is a (groups, bins, 2, LANES) array: bin k of frame f has its real and imaginary parts
at [f // LANES, k, :, f % LANES].
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from streamguard_kernels.compiler import Floats, Indices, helper, kernel
from streamguard_kernels.lanes import LANES, gather, load, splat, store

WindowName = Literal["hann", "hamming"]


@dataclass(frozen=True, slots=True)
class Framing:
    """Frames of `length` samples every `hop`, under a periodic window, zero-padded to `n_fft`."""

    n_fft: int
    length: int
    hop: int
    window: WindowName = "hann"
    sample_rate: int = 16_000

    def __post_init__(self) -> None:
        if self.n_fft < 8 or self.n_fft & (self.n_fft - 1):
            raise ValueError(f"n_fft must be a power of two from 8 up, got {self.n_fft}")
        if not 0 < self.hop <= self.length <= self.n_fft or self.length % 2:
            raise ValueError(f"expected 0 < hop <= length <= n_fft and an even length, got {self}")
        if self.window not in ("hann", "hamming"):
            raise ValueError(f"window must be hann or hamming, got {self.window!r}")

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def frequencies(self) -> np.ndarray:
        return np.fft.rfftfreq(self.n_fft, 1 / self.sample_rate)

    def span(self, frames: int) -> int:
        """How many samples `frames` consecutive frames cover."""
        return (frames - 1) * self.hop + self.length


def transform(samples: Floats, framing: Framing, spectrum: Floats) -> None:
    """Fill `spectrum` from contiguous `samples`, which must cover all of its frames."""
    _transform(samples, framing.hop, *_tables(framing), spectrum)


@cache
def _tables(framing: Framing) -> tuple[Floats, Indices, Floats]:
    level = 0.5 if framing.window == "hann" else 0.54
    phase = 2 * np.pi * np.arange(framing.length) / framing.length
    # Halved here, which saves a product per bin in _untangle.
    window = (level - (1 - level) * np.cos(phase)) / 2
    size = framing.n_fft // 2
    reversed_bits = [int(f"{n:0{size.bit_length() - 1}b}"[::-1], 2) for n in range(size)]
    twiddles = np.exp(-2j * np.pi * np.arange(framing.n_fft) / framing.n_fft).astype(np.complex64)
    return window.astype(np.float32), np.array(reversed_bits, np.int64), twiddles.view(np.float32)


@kernel
def _transform(
    samples: Floats, hop: int, window: Floats, order: Indices, twiddles: Floats, spectrum: Floats
) -> None:
    """A real FFT as a complex one of half the size: even samples real, odd ones imaginary."""
    size = order.size
    for group in range(spectrum.shape[0]):
        data = spectrum[group]
        for n in range(window.size):
            sample = gather(samples, group * LANES * hop + n, hop)
            store(data, 2 * order[n >> 1] + (n & 1), sample * splat(window[n]))
        for n in range(window.size, 2 * size):
            store(data, 2 * order[n >> 1] + (n & 1), splat(0.0))
        done = 1
        if size & 0x55555555 == 0:  # not a power of four
            _radix2_pass(data, size)
            done = 2
        while done < size:
            _radix4_pass(data, size, done, twiddles)
            done *= 4
        _untangle(data, size, twiddles)


@helper
def _radix2_pass(data: Floats, size: int) -> None:
    for first in range(0, 2 * size, 4):
        for row in range(first, first + 2):
            a, b = load(data, row), load(data, row + 2)
            store(data, row, a + b)
            store(data, row + 2, a - b)


@helper
def _rotate(re: Any, im: Any, twiddles: Floats, turn: int) -> tuple[Any, Any]:
    cos, sin = splat(twiddles[2 * turn]), splat(twiddles[2 * turn + 1])
    return re * cos - im * sin, re * sin + im * cos


@helper
def _radix4_pass(data: Floats, size: int, done: int, twiddles: Floats) -> None:
    """Join each four transforms of `done` points, held in bit-reversed order, into one."""
    step = size // (2 * done)
    for first in range(0, 2 * size, 8 * done):
        for k in range(done):
            a = first + 2 * k
            b, c, d = a + 2 * done, a + 4 * done, a + 6 * done
            a_re, a_im = load(data, a), load(data, a + 1)
            b_re, b_im = _rotate(load(data, b), load(data, b + 1), twiddles, 2 * k * step)
            c_re, c_im = _rotate(load(data, c), load(data, c + 1), twiddles, k * step)
            d_re, d_im = _rotate(load(data, d), load(data, d + 1), twiddles, 3 * k * step)
            store(data, a, (a_re + b_re) + (c_re + d_re))
            store(data, c, (a_re + b_re) - (c_re + d_re))
            store(data, a + 1, (a_im + b_im) + (c_im + d_im))
            store(data, c + 1, (a_im + b_im) - (c_im + d_im))
            store(data, b, (a_re - b_re) + (c_im - d_im))
            store(data, d, (a_re - b_re) - (c_im - d_im))
            store(data, b + 1, (a_im - b_im) - (c_re - d_re))
            store(data, d + 1, (a_im - b_im) + (c_re - d_re))


@helper
def _untangle(data: Floats, size: int, twiddles: Floats) -> None:
    """Separate the even and odd samples' spectra and join them, two mirrored bins at a time."""
    store(data, 2 * size, load(data, 0))
    store(data, 2 * size + 1, load(data, 1))
    for k in range(size // 2 + 1):
        low, high = 2 * k, 2 * (size - k)
        low_re, low_im = load(data, low), load(data, low + 1)
        high_re, high_im = load(data, high), load(data, high + 1)
        even_re, even_im = low_re + high_re, low_im - high_im
        odd_re, odd_im = _rotate(low_im + high_im, high_re - low_re, twiddles, k)
        store(data, low, even_re + odd_re)
        store(data, low + 1, even_im + odd_im)
        store(data, high, even_re - odd_re)
        store(data, high + 1, odd_im - even_im)
