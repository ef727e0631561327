"""The noise suppressors of headsets, phones and meeting programs, and a likeness of them."""

from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_int, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, Literal

import av.filter
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import fft, ndimage, signal

from streamguard.audio.timing import SAMPLE_RATE
from streamguard_training.augment.codecs import joined, mono_frame
from streamguard_training.augment.gtcrn import gtcrn_mask
from streamguard_training.augment.signals import Samples, from_db, from_pcm, pcm_frames, resampled
from streamguard_training.runtimes import data_extra, onnx_session, system_library

Suppressor = Literal["subtraction", "afftdn", "speex", "webrtc", "rnnoise", "gtcrn", "dtln", "mask"]
NEURAL = ("rnnoise", "gtcrn", "dtln")  # these take model files from the corpus
FRAME = 512
SPEEX_SET_NOISE_SUPPRESS = 18

_session = cache(onnx_session)


def masked(mixed: Samples, voice: Samples, rng: Generator) -> np.ndarray:
    """What neural suppressors aim at, for a fraction of their cost: a mask made from the clean
    voice, with errors. It leaves no noise to hear, but the noise's mark on the phase."""
    size = int(rng.choice([320, FRAME]))
    heard, clean = (signal.stft(np.pad(x, (0, FRAME)), nperseg=size)[2] for x in (mixed, voice))
    blur = rng.uniform(0, 1.2, 2)  # in bins and in frames
    wanted, noise = (ndimage.gaussian_filter(np.abs(x) ** 2, blur) for x in (clean, heard - clean))
    errors = ndimage.gaussian_filter(rng.standard_normal((2, *heard.shape)), (0, 2, 0.7))
    errors *= rng.uniform(0, 1) / errors.std()
    share = wanted / (wanted + noise * np.exp(errors[0]) + 1e-20)
    mask = share ** rng.uniform(0.4, 1.1) * np.exp(1j * errors[1] * (1 - share))
    return np.asarray(signal.istft(heard * mask, nperseg=size)[1])


def _subtraction(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    spectrum = signal.stft(np.pad(samples, (0, FRAME)), nperseg=FRAME)[2]
    power = np.abs(spectrum) ** 2 + 1e-20
    noise = rng.uniform(1, 6) * np.quantile(power, 0.2, axis=1, keepdims=True)
    gain = np.maximum(1 - noise / power, from_db(rng.uniform(-30, -10)))
    return np.asarray(signal.istft(spectrum * gain)[1])


def _afftdn(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    # It must be told the noise floor, which the opening shows, and is often told too high a one.
    floor_db = 20 * np.log10(samples[: SAMPLE_RATE // 4].std() + 1e-9) + rng.uniform(0, 14)
    settings = {"nr": rng.uniform(8, 35), "nf": np.clip(floor_db, -80, -20)}
    return _filtered(samples, SAMPLE_RATE, "afftdn", settings)


def _rnnoise(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    model = models[rng.integers(len(models))]
    cleaned = _filtered(resampled(samples, SAMPLE_RATE, 48_000), 48_000, "arnndn", {"m": model})
    return resampled(cleaned, 48_000, SAMPLE_RATE)


def _filtered(samples: Samples, rate: int, name: str, settings: dict[str, Any]) -> Samples:
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(sample_rate=rate, format="flt", layout="mono"),
        graph.add(name, **{key: str(value) for key, value in settings.items()}),
        graph.add("abuffersink"),
    ).configure()
    # Whole frames of 10 ms: RNNoise's filter reads past the end of a shorter one.
    graph.push(mono_frame(np.pad(samples, (0, -samples.size % (rate // 100))), rate))
    graph.push(None)
    frames: list[Any] = []
    with suppress(av.EOFError):
        while True:
            frames.append(graph.pull())
    return joined(frames, rate)


def _speex(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    library, frames = system_library("speexdsp", "libspeexdsp1"), pcm_frames(samples, 320)
    library.speex_preprocess_state_init.restype = c_void_p
    state = c_void_p(library.speex_preprocess_state_init(320, SAMPLE_RATE))
    depth_db = c_int(int(rng.integers(-40, -12)))
    library.speex_preprocess_ctl(state, SPEEX_SET_NOISE_SUPPRESS, byref(depth_db))
    for frame in frames:
        library.speex_preprocess_run(state, frame.ctypes)
    library.speex_preprocess_state_destroy(state)
    return from_pcm(frames)


def _webrtc(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    rtc, frames = data_extra("livekit.rtc"), pcm_frames(samples, 160)
    high_pass, gain_control = (rng.random(2) < 0.5).tolist()
    module = rtc.AudioProcessingModule(
        noise_suppression=True, high_pass_filter=high_pass, auto_gain_control=gain_control
    )
    for row in frames:
        module.process_stream(frame := rtc.AudioFrame(bytearray(row), SAMPLE_RATE, 1, row.size))
        row[:] = frame.data
    return from_pcm(frames)


def _gtcrn(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    window = signal.get_window("hann", FRAME) ** 0.5
    spectrum = signal.stft(np.pad(samples, (0, FRAME)), window=window, nperseg=FRAME)[2]
    mask = gtcrn_mask(spectrum.T * window.sum(), models[rng.integers(len(models))])
    return np.asarray(signal.istft(spectrum * mask.T, window=window)[1])


def _dtln(samples: Samples, models: list[Path], rng: Generator) -> np.ndarray:
    mask, refine = map(_recurrent, models)
    padded, hop = np.pad(samples, (0, FRAME)), FRAME // 4
    out = np.zeros_like(padded)
    for number, frame in enumerate(sliding_window_view(padded, FRAME)[::hop]):
        spectrum = fft.rfft(frame)
        out[number * hop :][:FRAME] += refine(fft.irfft(spectrum * mask(np.abs(spectrum))))
    return out


def _recurrent(model: Path) -> Callable[[np.ndarray], np.ndarray]:
    """For a model whose first input and output are a frame, and whose others are its state."""
    session = _session(model)
    first, *others = session.get_inputs()
    state = {each.name: np.zeros(each.shape, np.float32) for each in others}

    def step(values: np.ndarray) -> np.ndarray:
        output, *later = session.run(None, {first.name: values.reshape(first.shape), **state})
        state.update(zip(list(state), later, strict=True))
        return np.asarray(output.ravel())

    return step


SUPPRESSORS: dict[Suppressor, Callable[[Samples, list[Path], Generator], np.ndarray]] = {
    "subtraction": _subtraction,
    "afftdn": _afftdn,
    "speex": _speex,
    "webrtc": _webrtc,
    "rnnoise": _rnnoise,
    "gtcrn": _gtcrn,
    "dtln": _dtln,
}
