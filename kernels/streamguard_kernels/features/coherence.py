"""How orderly the phase of a spectrum is, band by band.

One glottal pulse drives all the harmonics of a real voice, so their phases move together.
Vocoders and neural codecs are trained mostly on magnitudes, and keep less of that order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamguard_kernels.compiler import Floats, Indices, helper, kernel
from streamguard_kernels.lanes import LANES, delay, load, multiply_add, root, splat, store
from streamguard_kernels.spectrum import Framing

# In bins. At 31.25 Hz a bin, all but the first two are the spacing of some voice's harmonics.
LAGS = (1, 2, 3, 4, 5, 6, 8, 10)
PITCH_LAGS = 2  # where those begin
DOUBLED_LAGS = ((2, 5), (3, 6), (4, 7))  # places in LAGS of a lag and of twice that lag
FLOOR = 3e-4  # of a frame's norm; weaker bins hold rounding noise, and so count for little
TINY = 1e-9

# Where each group starts among a band's values.
BENDS = 0
PULSES = BENDS + 12
SHAPES = PULSES + len(LAGS)
LOCKS = SHAPES + 4
ARCS = LOCKS + len(LAGS) - PITCH_LAGS
SPREAD = ARCS + 4
POWER = SPREAD + 3
VALUES = POWER + 1

# Rows of the work space for each bin; a complex number takes two.
UNIT, STEP, SLOPE, BEND, MAGNITUDE, FAIR = 0, 2, 4, 6, 8, 9
# A weighted angle, its weight, and twice that angle with the same weight.
SOFT, SOFT_WEIGHT = 10, 12  # the phase, weighted by the root of the magnitude
MOVE, MOVE_WEIGHT = 15, 17  # its step, weighted so for both frames
ROWS = 20


class Coherence:
    """A (VALUES, bands) table for each frame of one stream, flattened.

    BENDS: the mean cosine and sine of the phase's second difference over time, over both time and
    frequency, and over frequency; weighted by magnitude, and then evenly.
    PULSES: for each lag, how alike the phase differences between bins that far apart are.
    SHAPES: how those differences align with the next band's, and with those at twice the lag.
    LOCKS: like PULSES, for the phase's step between frames, which no fixed filter changes.
    ARCS: the second difference across harmonics, of the phase and of its step.
    SPREAD: two measures of flatness, and the likeness of the magnitudes to the last frame's.
    POWER: the band's energy. It alone depends on level.
    """

    def __init__(self, framing: Framing, edges_hz: Sequence[float]) -> None:
        self.framing = framing
        self._edges = np.searchsorted(framing.frequencies, edges_hz).astype(np.int64)
        bins = self._edges[-1] + 2 * LAGS[-1]
        if self._edges[0] < 1 or bins > framing.bins or (np.diff(self._edges) < 1).any():
            raise ValueError(
                f"expected rising edges, a bin or more apart, above 0 Hz and {2 * LAGS[-1]} bins "
                f"under the top, got {edges_hz}"
            )
        self.width = VALUES * (len(edges_hz) - 1)
        self._past = np.zeros((bins, 5), np.float32)

    def compute(self, spectrum: Floats, out: Floats) -> None:
        _coherence(spectrum, self._edges, self._past, out)


@kernel
def _coherence(spectrum: Floats, edges: Indices, past: Floats, out: Floats) -> None:
    bands = edges.size - 1
    work = np.empty((len(past), ROWS, LANES), np.float32)
    table = np.empty((VALUES, bands, LANES), np.float32)
    pulses = np.empty((bands, 2 * len(LAGS), LANES), np.float32)
    locks = np.empty_like(pulses[0])
    rows = table.reshape(-1, LANES)
    for group in range(spectrum.shape[0]):
        frames = min(LANES, len(out) - group * LANES)
        norm = _prepare(spectrum[group], past, frames - 1, work)
        for band in range(bands):
            low, high = edges[band], edges[band + 1]
            _bends(work, low, high, MAGNITUDE, FLOOR, table, BENDS * bands + band)
            _bends(work, low, high, FAIR, 1.0, table, (BENDS + 6) * bands + band)
            _set(table, ARCS * bands + band, _across(work, low, high, SOFT, pulses[band]))
            _set(table, (ARCS + 2) * bands + band, _across(work, low, high, MOVE, locks))
            for index in range(len(LAGS)):
                store(table, (PULSES + index) * bands + band, _size(_get(pulses[band], 2 * index)))
            for index in range(PITCH_LAGS, len(LAGS)):
                lock = _size(_get(locks, 2 * index))
                store(table, (LOCKS + index - PITCH_LAGS) * bands + band, lock)
            _spread(work, low, high, norm, table, SPREAD * bands + band)
        _shapes(pulses, table)
        for lane in range(frames):
            row = out[group * LANES + lane]
            for column in range(row.size):
                row[column] = rows[column, lane]


@helper
def _prepare(data: Floats, past: Floats, last: int, work: Floats) -> Any:
    """Fill the work space for a spectrum scaled to unit norm, and return that norm."""
    energy = splat(1e-24)
    for k in range(len(past)):
        re, im = _get(data, 2 * k)
        energy = energy + re * re + im * im
    scale, below = splat(1.0) / root(energy), (splat(0.0), splat(0.0))
    for k in range(len(past)):
        at, value = k * ROWS, _scaled(_get(data, 2 * k), scale)
        magnitude = _size(value) + splat(TINY)
        unit, weight = _scaled(value, splat(1.0) / magnitude), root(magnitude)
        step = _against(unit, (delay(unit[0], past[k, 0]), delay(unit[1], past[k, 1])))
        bend = _against(step, (delay(step[0], past[k, 2]), delay(step[1], past[k, 3])))
        move_weight = weight * delay(weight, past[k, 4])
        _put(work, at + UNIT, unit)
        _put(work, at + STEP, step)
        _put(work, at + SLOPE, _against(unit, below))
        _put(work, at + BEND, bend)
        store(work, at + MAGNITUDE, magnitude)
        store(work, at + FAIR, magnitude / (magnitude + splat(FLOOR)))
        _put_weighted(work, at + SOFT, unit, weight)
        _put_weighted(work, at + MOVE, step, move_weight)
        below = unit
    for k in range(len(past)):
        for row in range(4):
            past[k, row] = work[k, UNIT + row, last]
        past[k, 4] = work[k, SOFT_WEIGHT, last]
    return root(energy)


@helper
def _put_weighted(work: Floats, row: int, unit: Any, weight: Any) -> None:
    _put(work, row, _scaled(unit, weight))
    store(work, row + 2, weight)
    _put(work, row + 3, _scaled(_times(unit, unit), weight))


@helper
def _bends(
    work: Floats, low: int, high: int, weights: int, floor: float, table: Floats, row: int
) -> None:
    time = both = frequency = (splat(0.0), splat(0.0))
    total = splat(floor)
    for k in range(low, high):
        at = k * ROWS
        weight = load(work, at + weights)
        twist = _against(_get(work, at + STEP), _get(work, at - ROWS + STEP))
        curve = _against(_get(work, at + ROWS + SLOPE), _get(work, at + SLOPE))
        time = _plus(time, _scaled(_get(work, at + BEND), weight))
        both = _plus(both, _scaled(twist, weight))
        frequency = _plus(frequency, _scaled(curve, weight))
        total = total + weight
    scale, bands = splat(1.0) / total, table.shape[1]
    _set(table, row, _scaled(time, scale))
    _set(table, row + 2 * bands, _scaled(both, scale))
    _set(table, row + 4 * bands, _scaled(frequency, scale))


@helper
def _across(work: Floats, low: int, high: int, kind: int, likenesses: Floats) -> Any:
    """Fill in how alike the angles are at each lag, and return their second difference."""
    floor = FLOOR if kind == SOFT else FLOOR**2
    arc, arc_total = (splat(0.0), splat(0.0)), splat(8 * floor**1.5)
    for index in range(0 if kind == SOFT else PITCH_LAGS, len(LAGS)):
        mean, total, reach = (splat(0.0), splat(0.0)), splat(floor), LAGS[index] * ROWS
        for k in range(low, high):
            lower = k * ROWS + kind
            middle, upper = lower + reach, lower + 2 * reach
            weight = load(work, lower + 2) * load(work, middle + 2)
            mean, total = (
                _plus(mean, _against(_get(work, lower), _get(work, middle))),
                total + weight,
            )
            if index >= PITCH_LAGS:
                outer = _times(_get(work, lower), _get(work, upper))
                arc = _plus(arc, _against(outer, _get(work, middle + 3)))
                arc_total = arc_total + weight * load(work, upper + 2)
        _put(likenesses, 2 * index, _scaled(mean, splat(1.0) / total))
    return _scaled(arc, splat(1.0) / arc_total)


@helper
def _spread(work: Floats, low: int, high: int, norm: Any, table: Floats, row: int) -> None:
    roots = magnitudes = energy = shared = moved = splat(0.0)
    for k in range(low, high):
        magnitude, move = load(work, k * ROWS + MAGNITUDE), load(work, k * ROWS + MOVE_WEIGHT)
        roots, magnitudes = roots + load(work, k * ROWS + SOFT_WEIGHT), magnitudes + magnitude
        energy, shared = energy + magnitude * magnitude, shared + move
        moved = moved + move * move / magnitude  # the last frame's magnitude
    count, floor, bands = splat(high - low), splat(FLOOR), table.shape[1]
    store(table, row, roots * roots / (count * (magnitudes + floor)))
    store(table, row + bands, magnitudes * magnitudes / (count * (energy + floor * floor)))
    store(table, row + 2 * bands, shared / (root(magnitudes * moved) + floor))
    store(table, row + 3 * bands, energy * norm * norm)


@helper
def _shapes(pulses: Floats, table: Floats) -> None:
    bands, size = pulses.shape[:2]
    for band in range(bands):
        own, neighbour = band * size, (band + 1 if band + 1 < bands else 0) * size
        aligned = skewed = (splat(0.0), splat(0.0))
        for index in range(PITCH_LAGS, len(LAGS)):
            pair = _against(_get(pulses, own + 2 * index), _get(pulses, neighbour + 2 * index))
            aligned = _plus(aligned, pair)
        for single, double in DOUBLED_LAGS:
            pulse = _get(pulses, own + 2 * single)
            skewed = _plus(skewed, _against(_times(pulse, pulse), _get(pulses, own + 2 * double)))
        _set(table, SHAPES * bands + band, aligned)
        _set(table, (SHAPES + 2) * bands + band, skewed)


# Complex numbers, as pairs of vectors.


@helper
def _get(array: Floats, row: int) -> Any:
    return load(array, row), load(array, row + 1)


@helper
def _put(array: Floats, row: int, value: Any) -> None:
    store(array, row, value[0])
    store(array, row + 1, value[1])


@helper
def _set(table: Floats, row: int, value: Any) -> None:
    """As two values of one band."""
    store(table, row, value[0])
    store(table, row + table.shape[1], value[1])


@helper
def _plus(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1]


@helper
def _scaled(a: Any, factor: Any) -> Any:
    return a[0] * factor, a[1] * factor


@helper
def _times(a: Any, b: Any) -> Any:
    return multiply_add(a[0], b[0], splat(-0.0) - a[1] * b[1]), multiply_add(
        a[0], b[1], a[1] * b[0]
    )


@helper
def _against(a: Any, b: Any) -> Any:
    """a times the conjugate of b, whose angle is the difference of theirs."""
    return multiply_add(a[0], b[0], a[1] * b[1]), multiply_add(
        a[1], b[0], splat(-0.0) - a[0] * b[1]
    )


@helper
def _size(a: Any) -> Any:
    return root(a[0] * a[0] + a[1] * a[1])
