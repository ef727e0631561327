from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from helpers import packets
from streamguard_kernels import Coherence, Extractor, Framing
from streamguard_kernels.features import coherence as layout
from streamguard_kernels.features.audible import audible

FRAMING = Framing(512, 512, 160)
EDGES = (62.5, 500, 1500, 4000)
BINS = (2, 16, 48, 128)


def tables(parts):
    extractor = Extractor(Coherence(FRAMING, EDGES))
    return np.concatenate([extractor.push(part)[0] for part in parts]).reshape(-1, layout.VALUES, 3)


def reference(samples):
    """The same values from angles, in double precision; the first two frames are left out."""
    frames = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(352), samples], 512)[::160]
    spectrum = np.fft.rfft(frames * signal.get_window("hann", 512))[:, : BINS[-1] + 20]
    size = abs(spectrum) / np.linalg.norm(spectrum, axis=1, keepdims=True)
    phase, floor = np.angle(spectrum), layout.FLOOR
    step, slope = phase - np.roll(phase, 1, 0), phase - np.roll(phase, 1, 1)
    bends = step - np.roll(step, 1, 0), step - np.roll(step, 1, 1), np.roll(slope, -1, 1) - slope
    soft, move = size**0.5, (size * np.roll(size, 1, 0)) ** 0.5
    bands = [np.arange(low, high) for low, high in pairwise(BINS)]

    def mean(angle, weight, least):
        return (weight * np.exp(1j * angle)).sum(1) / (weight.sum(1) + least)

    def likeness(k, lag, angle, weight, least):
        return mean(angle[:, k] - angle[:, k + lag], weight[:, k] * weight[:, k + lag], least)

    pulses = [{lag: likeness(k, lag, phase, soft, floor) for lag in layout.LAGS} for k in bands]
    columns = []
    for k, own, after in zip(bands, pulses, pulses[1:] + pulses[:1], strict=True):
        pitches = layout.LAGS[2:]
        low, lags = np.tile(k, 6), np.repeat(pitches, k.size)
        middle, high = low + lags, low + 2 * lags
        weights = (size[:, k], floor), (size[:, k] / (size[:, k] + floor), 1)
        values = [mean(bend[:, k], *weight) for weight in weights for bend in bends]
        values += [abs(pulse) for pulse in own.values()]
        values.append(sum(own[lag] * after[lag].conj() for lag in pitches))
        values.append(sum(own[lag] ** 2 * own[2 * lag].conj() for lag in (3, 4, 5)))
        values += [abs(likeness(k, lag, step, move, floor**2)) for lag in pitches]
        for angle, w, least in ((phase, soft, 8 * floor**1.5), (step, move, 8 * floor**3)):
            arc = angle[:, low] + angle[:, high] - 2 * angle[:, middle]
            values.append(mean(arc, w[:, low] * w[:, middle] * w[:, high], least))
        total = size[:, k].sum(1)
        values.append(soft[:, k].sum(1) ** 2 / k.size / (total + floor))
        values.append(total**2 / k.size / ((size[:, k] ** 2).sum(1) + floor**2))
        values.append(move[:, k].sum(1) / (np.sqrt(total * np.roll(total, 1)) + floor))
        values.append((abs(spectrum[:, k]) ** 2).sum(1))
        columns.append(
            [p for v in values for p in ((v.real, v.imag) if np.iscomplexobj(v) else [v])]
        )
    return np.transpose(columns)[2:]


def test_the_kernel_agrees_with_numpy(genuine):
    assert_allclose(tables([genuine[8000:24_000]])[2:], reference(genuine[8000:24_000]), 1e-3, 3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_packet_size_changes_nothing(genuine, seed):
    assert_array_equal(tables(packets(genuine, seed)), tables([genuine]))


def test_only_the_power_depends_on_level_and_nothing_on_polarity(genuine):
    loud, quiet = tables([genuine])[5:], tables([genuine / -16])[5:]
    quiet[:, layout.POWER] *= 256
    assert_allclose(quiet, loud, rtol=1e-4, atol=1e-4)


def test_silence_is_finite():
    assert np.isfinite(tables([np.zeros(1600, np.float32)])).all()


def test_pulses_are_more_coherent_than_the_same_harmonics_in_random_phase():
    harmonics = 2 * np.pi * 125 * np.arange(1, 40)[:, None] * np.arange(8000) / 16_000
    scattered = harmonics + np.random.default_rng(0).uniform(0, 2 * np.pi, (39, 1))
    at_pitch = (slice(5, None), layout.PULSES + layout.LAGS.index(4), 2)
    ordered, random = (tables([np.cos(x).sum(0)])[at_pitch].mean() for x in (harmonics, scattered))
    assert ordered > 0.9 and random < 0.5


@pytest.mark.parametrize("edges", [(0, 500), (500, 500), (500, 7900)])
def test_edges_that_would_read_past_the_spectrum_are_refused(edges):
    with pytest.raises(ValueError, match="expected rising edges"):
        Coherence(FRAMING, edges)


@pytest.mark.parametrize("frames_a_row", [1, 2])
def test_bands_fade_out_as_they_sink_under_the_loudest(frames_a_row):
    table = np.random.default_rng(0).standard_normal((4, layout.VALUES, 3), np.float32)
    down_db = np.array([[0, 55, 90], [20, 62.5, 70], [5, 40, 200], [65, 0, 60]])
    table[:, layout.POWER] = 7 * 10 ** (-down_db / 10)
    expected = table * ((70 - down_db) / 15).clip(0, 1)[:, None]
    expected[:, layout.POWER] = -np.log(10) / 10 * down_db.clip(max=70)
    expected = expected.reshape(4 // frames_a_row, frames_a_row, -1).mean(axis=1)
    assert_allclose(audible(table.reshape(4, -1), 70.0, frames_a_row), expected, atol=1e-5)
