"""Mimi (Défossez et al., 2024), the neural codec under several current voice agents."""

from pathlib import Path

import numpy as np
import soxr
import torch
from numpy.typing import NDArray

from streamguard.audio.timing import SAMPLE_RATE

RATE = 24_000
CODEBOOKS = (8, 8, 16, 32)


class Mimi:
    def __init__(self, clones: Path) -> None:
        from transformers import MimiModel  # takes seconds

        self._model = MimiModel.from_pretrained("kyutai/mimi").eval()

    @torch.inference_mode()
    def copy(self, samples: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        audio = torch.from_numpy(soxr.resample(samples, SAMPLE_RATE, RATE))[None, None]
        copied = self._model(audio, num_quantizers=int(rng.choice(CODEBOOKS))).audio_values
        return np.asarray(soxr.resample(copied[0, 0].numpy(), RATE, SAMPLE_RATE))
