"""The feature kernels against the libraries that would otherwise compute the same."""

import librosa
import numpy as np
import torch
from scipy import fft, signal

from common import cpu_seconds, speech
from streamguard.features import cues
from streamguard.features.kinds import PhaseCoherence
from streamguard_kernels import (
    Extractor,
    Framing,
    Lfcc,
    PhaseStatistics,
    log_mel,
    mel_filters,
    sub_bands,
)
from streamguard_kernels.features.filterbank import triangles

RATE = 16_000


def cost(job, samples: np.ndarray, total_s: float = 60) -> float:
    rounds = range(max(round(total_s * RATE / samples.size), 1))
    return cpu_seconds(lambda: [job(samples) is None for _ in rounds]) / len(rounds)


def log_mels() -> None:
    framing = Framing(1024, 1024, 160, "hamming")
    filters = torch.tensor(mel_filters(framing, 160), dtype=torch.float32)
    window = torch.hamming_window(1024)

    def with_torch(samples):
        spectrum = torch.stft(
            torch.from_numpy(samples), 1024, 160, window=window, return_complex=True
        )
        return (filters @ (spectrum.real.square() + spectrum.imag.square())).log()

    def with_librosa(samples):
        settings = {"n_fft": 1024, "hop_length": 160, "n_mels": 160, "window": "hamming"}
        return np.log(librosa.feature.melspectrogram(y=samples, sr=RATE, **settings))

    for seconds in (0.5, 4, 60):
        jobs = Extractor(log_mel(framing, 160)).push, with_torch, with_librosa
        ours, stft, rosa = (cost(job, speech(seconds, RATE)) for job in jobs)
        print(
            f"log-Mel of {seconds:g} s: {stft / ours:.1f}x torch.stft, {rosa / ours:.1f}x librosa"
        )


def scipy_spectrum(samples: np.ndarray) -> np.ndarray:
    return signal.stft(samples, RATE, "hamming", 320, 160, 512)[2].T


def other_kernels() -> None:
    block, framing = speech(0.5, RATE), cues.FRAMING
    baseline = cost(scipy_spectrum, block)
    for name, job in {
        "LFCC": Extractor(Lfcc(framing)).push,
        "sub-bands": Extractor(sub_bands(framing, cues.BAND_EDGES_HZ)).push,
        "phase statistics": Extractor(PhaseStatistics(framing)).push,
        "phase coherence": PhaseCoherence().start(),
    }.items():
        print(f"{name} of 0.5 s: {baseline / cost(job, block):.1f}x SciPy's STFT alone")


def mosaic_cues() -> None:
    linear = triangles(cues.FRAMING, np.linspace(0, RATE / 2, 22)).T
    edges = np.searchsorted(cues.FRAMING.frequencies, cues.BAND_EDGES_HZ)

    def recomputed(window):
        spectrum = scipy_spectrum(window)
        power, phase = np.abs(spectrum) ** 2 + 1e-20, np.angle(spectrum)
        cepstra = fft.dct(np.log(power @ linear), norm="ortho")
        deltas = np.gradient(cepstra, axis=0)
        bands = np.log(np.add.reduceat(power, edges, axis=1)[:, :-1])
        counts = np.array([np.histogram(frame, 16, (-np.pi, np.pi))[0] for frame in phase]) + 1e-9
        slopes = [np.diff(np.unwrap(phase, axis=axis), axis=axis) for axis in (0, 1)]
        frames = [cepstra, deltas, np.gradient(deltas, axis=0), bands, counts * np.log2(counts)]
        return cues.voice_quality(window), [(x.mean(0), x.std(0)) for x in (*frames, *slopes)]

    def by_hop(window):
        for block in window.reshape(8, -1):
            held.append(analyse(block))
            cues.window_cues(
                torch.from_numpy(np.array(held[-8:]))[None], torch.full((1, 1, 1), 1 / 8)
            )

    window, analyse, held = speech(4, RATE), cues.Cues().start(), []
    ratio = cost(recomputed, window, 8) / (cost(by_hop, window, 8) / 8)
    print(f"MOSAIC's 152 values for a hop: {ratio:.1f}x recomputing the window")


def main() -> None:
    log_mels()
    other_kernels()
    mosaic_cues()
