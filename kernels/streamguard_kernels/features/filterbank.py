"""Log energies under a bank of filters: log-Mel frames and sub-band energies."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from streamguard_kernels.compiler import Floats, Indices, helper, kernel
from streamguard_kernels.lanes import LANES, load, splat, split_exponent, store
from streamguard_kernels.spectrum import Framing

ENERGY_FLOOR = 1e-20  # keeps silence finite, and lies far below any recording's noise


class LogFilterbank:
    """ln(filters @ power + ENERGY_FLOOR) for (bands, bins) filters. Streams can share one."""

    def __init__(self, framing: Framing, filters: np.ndarray) -> None:
        if filters.ndim != 2 or filters.shape[1] != framing.bins or (filters < 0).any():
            raise ValueError(
                f"expected non-negative (bands, {framing.bins}) filters, got shape {filters.shape}"
            )
        self.framing = framing
        self.width = len(filters)
        bands, bins = np.nonzero(filters)
        self._weights = filters[bands, bins].astype(np.float32)
        self._bins = np.ascontiguousarray(bins)
        self._starts = np.searchsorted(bands, np.arange(self.width + 1))

    def compute(self, spectrum: Floats, out: Floats) -> None:
        _log_energies(spectrum, self._starts, self._bins, self._weights, out)


@cache
def log_mel(framing: Framing, bands: int) -> LogFilterbank:
    return LogFilterbank(framing, mel_filters(framing, bands))


def sub_bands(framing: Framing, edges_hz: Sequence[float]) -> LogFilterbank:
    """Band b has the bins from edges_hz[b] up to, but not including, edges_hz[b + 1]."""
    edges = np.asarray(edges_hz)[:, None]
    inside = (edges[:-1] <= framing.frequencies) & (framing.frequencies < edges[1:])
    return LogFilterbank(framing, inside.astype(np.float32))


def mel_filters(framing: Framing, bands: int, top_hz: float | None = None) -> np.ndarray:
    """Triangles of unit area on Slaney's mel scale, which is linear up to 1 kHz (15 mel)."""
    log_step = np.log(6.4) / 27
    top_mel = 15 + np.log((top_hz or framing.sample_rate / 2) / 1000) / log_step
    mels = np.linspace(0, top_mel, bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
    return np.asarray(triangles(framing, corners) * (2 / (corners[2:] - corners[:-2]))[:, None])


def triangles(framing: Framing, corners_hz: np.ndarray) -> np.ndarray:
    """Filter b rises from corner b to 1 at corner b + 1, and falls to corner b + 2."""
    corners = np.lib.stride_tricks.sliding_window_view(corners_hz, 3)
    return np.array([np.interp(framing.frequencies, three, (0, 1, 0)) for three in corners])


@kernel
def _log_energies(
    spectrum: Floats, starts: Indices, bins: Indices, weights: Floats, out: Floats
) -> None:
    frames, bands = out.shape
    energies = np.empty((bands, LANES), np.float32)
    for group in range(spectrum.shape[0]):
        data = spectrum[group]
        for band in range(bands):
            total = splat(ENERGY_FLOOR)
            for tap in range(np.uint64(starts[band]), np.uint64(starts[band + 1])):
                re, im = load(data, 2 * bins[tap]), load(data, 2 * bins[tap] + 1)
                total = total + splat(weights[tap]) * (re * re + im * im)
            store(energies, band, total)
        for band in range(bands):
            store(energies, band, _log(load(energies, band)))
        for lane in range(min(LANES, frames - group * LANES)):
            row = out[group * LANES + lane]
            for band in range(bands):
                row[band] = energies[band, lane]


@helper
def _log(value: Any) -> Any:
    """ln m = 2 artanh((m - 1) / (m + 1)); four terms of its series reach float32 precision."""
    mantissa, exponent = split_exponent(value)
    x = (mantissa - splat(1.0)) / (mantissa + splat(1.0))
    square = x * x
    series = splat(2.0) + square * (splat(2 / 3) + square * (splat(2 / 5) + square * splat(2 / 7)))
    return x * series + exponent * splat(np.log(2.0))
