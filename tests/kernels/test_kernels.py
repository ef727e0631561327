import librosa
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, ndimage, signal, stats

from helpers import packets
from streamguard_kernels import (
    Extractor,
    Framing,
    Lfcc,
    PhaseStatistics,
    RingBuffer,
    RollingStatistics,
    extractor,
    log_mel,
    sub_bands,
)

FRAMING = Framing(512, 320, 160)
EDGES = (0, 300, 1000, 2000, 4000, 8000)


@pytest.fixture(scope="module")
def audio(genuine):
    # The noise keeps every bin above float32's rounding, where phases are well defined.
    return genuine[:24_000] + np.random.default_rng(0).normal(0, 3e-3, 24_000).astype(np.float32)


def with_past(audio, framing):
    return np.pad(audio.astype(float), (framing.length - framing.hop, 0))


def scipy_spectrum(audio, framing=FRAMING):
    frames = sliding_window_view(with_past(audio, framing), framing.length)[:: framing.hop]
    return fft.rfft(frames * signal.get_window(framing.window, framing.length), framing.n_fft)


def every_feature():
    features = (log_mel(FRAMING, 40), Lfcc(FRAMING), sub_bands(FRAMING, EDGES))
    return Extractor(*features, PhaseStatistics(FRAMING))


@pytest.mark.parametrize("n_fft, window, bands", [(1024, "hamming", 160), (512, "hann", 80)])
def test_log_mel_matches_librosa_and_torch(audio, n_fft, window, bands):
    framing = Framing(n_fft, n_fft, 160, window)
    (ours,) = Extractor(log_mel(framing, bands)).push(audio)
    padded = with_past(audio, framing)
    settings = {"sr": 16_000, "n_fft": n_fft, "n_mels": bands}
    theirs = librosa.feature.melspectrogram(
        y=padded, hop_length=160, window=window, center=False, **settings
    )
    assert_allclose(ours, np.log(theirs.T), atol=1e-3)
    taper = getattr(torch, f"{window}_window")(n_fft, dtype=torch.float64)
    spectrum = torch.stft(
        torch.tensor(padded), n_fft, 160, window=taper, center=False, return_complex=True
    )
    theirs = librosa.filters.mel(**settings) @ spectrum.abs().square().numpy()
    assert_allclose(ours, np.log(theirs.T), atol=1e-3)


@pytest.mark.parametrize("n_fft", [8, 16, 32, 256, 2048])
def test_every_bin_matches_scipy(audio, n_fft):
    framing = Framing(n_fft, n_fft - 2, n_fft // 4 + 1)
    edges = np.r_[framing.frequencies, 9000]
    (ours,) = Extractor(sub_bands(framing, edges)).push(audio)
    assert_allclose(np.exp(ours / 2), abs(scipy_spectrum(audio, framing)), rtol=1e-5, atol=1e-5)


def test_sub_bands_match_scipy(audio):
    power = abs(scipy_spectrum(audio)) ** 2
    bins = [0, 10, 32, 64, 128]
    expected = np.log(np.add.reduceat(power[:, :256], bins, axis=1))
    assert_allclose(every_feature().push(audio)[2], expected, atol=1e-4)


def test_lfcc_matches_scipy(audio):
    spacing = 8000 / 21
    distance = abs(fft.rfftfreq(512, 1 / 16_000) - spacing * np.arange(1, 21)[:, None])
    energies = abs(scipy_spectrum(audio)) ** 2 @ np.maximum(1 - distance / spacing, 0).T
    cepstra = np.pad(fft.dct(np.log(energies), norm="ortho"), ((4, 0), (0, 0)), "edge")
    deltas = ndimage.correlate1d(cepstra, [-0.5, 0, 0.5], axis=0)
    doubles = ndimage.correlate1d(deltas, [-0.5, 0, 0.5], axis=0)
    expected = np.hstack([cepstra, deltas, doubles])[2:-2]
    assert_allclose(every_feature().push(audio)[1], expected, atol=1e-3)


def test_phase_statistics_match_scipy(audio):
    spectrum = scipy_spectrum(audio)[:, 1:-1]
    counts = [np.histogram(np.angle(row), 16, (-np.pi, np.pi))[0] for row in spectrum]
    previous = np.vstack([np.ones(255), spectrum[:-1]])
    offset = np.angle(spectrum / previous * np.exp(-2j * np.pi * np.arange(1, 256) * 160 / 512))
    delay = np.angle(spectrum[:, :-1] / spectrum[:, 1:] * np.exp(-2j * np.pi * 160 / 512))
    moments = [moment(x, axis=1) for x in (offset, delay) for moment in (np.mean, np.std)]
    expected = np.column_stack([stats.entropy(counts, base=2, axis=1), *moments])
    error = abs(every_feature().push(audio)[3] - expected)
    # An angle on the edge of a histogram bin, or at pi, may round to the other side.
    assert error.max() < 0.03
    assert np.quantile(error, 0.98) < 1e-4


def test_a_centred_click_has_no_group_delay():
    click = np.zeros(480, np.float32)
    click[320] = 1
    (rows,) = Extractor(PhaseStatistics(FRAMING)).push(click)
    assert_allclose(rows[2, 3:], 0, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_packet_size_never_changes_a_feature(audio, seed):
    streamed = every_feature()
    parts = [streamed.push(packet) for packet in packets(audio, seed)]
    for pieces, whole in zip(zip(*parts, strict=True), every_feature().push(audio), strict=True):
        assert_array_equal(np.concatenate(pieces), whole)


def test_features_share_one_spectrum_for_each_frame(audio, monkeypatch):
    frames, transform = [], extractor.transform

    def counted(samples, framing, spectrum):
        frames.append(spectrum.shape[0] * spectrum.shape[-1])
        transform(samples, framing, spectrum)

    monkeypatch.setattr(extractor, "transform", counted)
    every_feature().push(audio[: 144 * 160])
    assert sum(frames) == 144


def test_silence_gives_finite_features():
    assert all(np.isfinite(rows).all() for rows in every_feature().push(np.zeros(2000, np.float32)))


def test_features_with_different_framings_are_refused():
    with pytest.raises(ValueError, match="one framing"):
        Extractor(Lfcc(FRAMING), Lfcc(Framing(512, 400, 160)))


@pytest.mark.parametrize("seed", range(4))
def test_the_ring_holds_the_latest_samples(audio, seed):
    ring, history = RingBuffer(777), np.zeros(777, np.float32)
    for packet in packets(audio, seed):
        ring.write(packet)
        history = np.r_[history, packet]
        assert_array_equal(ring.view(ring.written - 777, 777), history[-777:])
    with pytest.raises(ValueError, match="the ring holds"):
        ring.view(ring.written - 778, 1)


@pytest.mark.parametrize("window", [1, 7, 400])
def test_rolling_statistics_match_numpy_in_any_packets(window):
    rows = np.random.default_rng(window).normal(30, 2, (3000, 3)).astype(np.float32)
    rolling, whole, seen = RollingStatistics(3, window), RollingStatistics(3, window), 0
    for packet in np.split(rows, [1, 2, 5, 399, 400, 401, 1500, 1500]):
        rolling.push(packet)
        seen += len(packet)
        recent = rows[:seen][-window:].astype(float)
        assert_allclose(rolling.mean, recent.mean(axis=0), rtol=1e-6)
        assert_allclose(rolling.deviation, recent.std(axis=0), atol=1e-5)
    whole.push(rows)
    assert_array_equal([rolling.mean, rolling.deviation], [whole.mean, whole.deviation])


def test_rolling_statistics_do_not_drift_in_a_day():
    rng, rolling = np.random.default_rng(0), RollingStatistics(1, 400)
    for _ in range(24):
        rolling.push(1e6 * rng.standard_normal((360_000, 1), np.float32))
    quiet = 1e-3 * rng.standard_normal((850, 1), np.float32)
    rolling.push(quiet)
    assert_allclose(rolling.deviation, quiet[-400:].std(), rtol=1e-5)
    assert_allclose(rolling.mean, quiet[-400:].mean(), rtol=1e-4)
