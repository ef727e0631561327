"""HiFi-GAN V2 (Kong, Kim and Bae, 2020), from the LJSpeech weights in roatienza/efficientspeech."""

import io
from pathlib import Path

import numpy as np
import soxr
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from streamguard.audio.timing import SAMPLE_RATE
from streamguard_kernels import Framing, mel_filters
from streamguard_training.data.clones import Clone
from streamguard_training.data.generators.old_checkpoint import read_old_checkpoint

FRAMING = Framing(n_fft=1024, length=1024, hop=256, sample_rate=22_050)
UPSAMPLING = (8, 8, 2, 2)
BRANCHES = 3
DILATIONS = (1, 3, 5)
SLOPE = 0.1
REPO, COMMIT = "roatienza/efficientspeech", "218f62f43cdfe3950961d6d92a1e60c33605c5e1"


class HifiGan:
    def __init__(self, clones: Path) -> None:
        file = io.BytesIO(Clone(REPO, clones).read(f"{COMMIT}:hifigan/LJ_V2/generator_v2"))
        saved = read_old_checkpoint(file)["generator"]
        self._layers: dict[str, tuple[Tensor, Tensor]] = {}
        for name in (key.removesuffix(".bias") for key in saved if key.endswith(".bias")):
            direction = saved[f"{name}.weight_v"]
            direction = direction / direction.norm(dim=(1, 2), keepdim=True)
            self._layers[name] = saved[f"{name}.weight_g"] * direction, saved[f"{name}.bias"]
        self._filters = torch.tensor(mel_filters(FRAMING, 80, top_hz=8000), dtype=torch.float32)

    @torch.inference_mode()
    def copy(self, samples: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        audio = torch.from_numpy(soxr.resample(samples, SAMPLE_RATE, FRAMING.sample_rate))
        window = torch.hann_window(FRAMING.length)
        spectrum = torch.stft(audio, FRAMING.n_fft, FRAMING.hop, window=window, return_complex=True)
        values = self._convolve("conv_pre", (self._filters @ spectrum.abs()).clamp(min=1e-5).log())
        for stage, factor in enumerate(UPSAMPLING):
            values = functional.conv_transpose1d(
                functional.leaky_relu(values, SLOPE),
                *self._layers[f"ups.{stage}"],
                factor,
                factor // 2,
            )
            branches = [self._branch(stage * BRANCHES + n, values) for n in range(BRANCHES)]
            values = torch.stack(branches).mean(dim=0)
        copied = self._convolve("conv_post", functional.leaky_relu(values)).tanh()[0]
        return np.asarray(soxr.resample(copied.numpy(), FRAMING.sample_rate, SAMPLE_RATE))

    def _branch(self, number: int, values: Tensor) -> Tensor:
        for step, dilation in enumerate(DILATIONS):
            change = values
            for name, spacing in (("convs1", dilation), ("convs2", 1)):
                change = functional.leaky_relu(change, SLOPE)
                change = self._convolve(f"resblocks.{number}.{name}.{step}", change, spacing)
            values = values + change
        return values

    def _convolve(self, name: str, values: Tensor, dilation: int = 1) -> Tensor:
        return functional.conv1d(values, *self._layers[name], padding="same", dilation=dilation)
