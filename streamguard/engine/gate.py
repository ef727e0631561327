"""The speech gate: Silero VAD's weights, run on whole blocks of many streams at once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch import Tensor
from torch.nn import functional

from streamguard.audio.timing import BLOCK_SAMPLES
from streamguard.errors import ModelError
from streamguard.features.blocks import Block
from streamguard_kernels.inference.lstm import run_lstm
from streamguard_kernels.inference.tilt import tilt

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"
# The thresholds below, and every model's calibration, hold for these weights only.
WEIGHTS_SHA256 = "64cf7fecff23d5f1c4053940a94290b21959efae78b32b6e535f69758591797d"

CHUNKS = 16  # Silero steps by 512 samples; stepping by 500 fits a block exactly
CHUNK_STEP = BLOCK_SAMPLES // CHUNKS
CHUNK_SAMPLES = 576
CONTEXT = CHUNK_SAMPLES - CHUNK_STEP
MEMORY_WIDTH = 128

# (probability, chunks of a block that must reach it). One word opens the gate, most barks and
# notes do not, and the weak ends of words do not close it.
TO_OPEN = (0.85, 5)
WHILE_OPEN = (0.6, 5)
OPEN_BLOCKS = 4

# Silero goes by the bass, which telephones and loudspeakers take away, so it is raised again.
BASS_POLE = 0.9
# Silero misses quiet speech, so it hears audio scaled by a slowly falling peak.
TARGET_PEAK = 0.5
PEAK_DECAY = 10 ** (-1 / 20)  # per block
QUIETEST_PEAK = 1e-6


@dataclass(slots=True)
class GateState:
    """What the gate remembers of one stream."""

    peak: float = QUIETEST_PEAK
    context: NDArray[np.float32] = field(default_factory=lambda: np.zeros(CONTEXT, np.float32))
    memory: NDArray[np.float32] = field(
        default_factory=lambda: np.zeros((2, MEMORY_WIDTH), np.float32)
    )
    open_blocks: int = 0

    def admits(self, probabilities: NDArray[np.float32]) -> bool:
        """Whether the next block, with these probabilities for its chunks, is speech."""
        opens = np.count_nonzero(probabilities > TO_OPEN[0]) >= TO_OPEN[1]
        self.open_blocks = OPEN_BLOCKS + 1 if opens else max(self.open_blocks - 1, 0)
        passes = np.count_nonzero(probabilities > WHILE_OPEN[0]) >= WHILE_OPEN[1]
        return bool(self.open_blocks and passes)

    def levelled(self, block: Block) -> NDArray[np.float32]:
        samples = np.concatenate([self.context, block.samples])
        self.context = block.samples[-CONTEXT:].copy()
        self.peak = max(tilt(samples, BASS_POLE), self.peak * PEAK_DECAY, QUIETEST_PEAK)
        samples *= TARGET_PEAK / self.peak
        return samples


def _read_weights() -> dict[str, Tensor]:
    # Found by path, because importing silero_vad sets torch to one thread for everyone.
    package = distribution("silero-vad")
    path = Path(str(package.locate_file(WEIGHTS)))
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != WEIGHTS_SHA256:
        raise ModelError(
            f"silero-vad {package.version} lacks the weights that the speech gate was tuned with; "
            "run pip install --force-reinstall --no-deps silero-vad==6.3"
        )
    return load(content)


class SpeechGate:
    """Shared by all streams. It always runs on the CPU, where it costs less than a transfer."""

    def __init__(self) -> None:
        self._weights = _read_weights()
        cell = {name.removeprefix("lstm_cell."): value for name, value in self._weights.items()}
        self._lstm_input = cell["weight_ih"], cell["bias_ih"] + cell["bias_hh"]
        self._lstm_recurrent = cell["weight_hh"].T.contiguous().numpy()

    def find_speech(self, streams: Sequence[tuple[GateState, list[Block]]]) -> list[list[bool]]:
        """For each stream, whether each of its next blocks holds speech."""
        rows = iter(self.probabilities(streams))
        return [[state.admits(next(rows)) for _ in blocks] for state, blocks in streams]

    @torch.inference_mode()
    def probabilities(self, streams: Sequence[tuple[GateState, list[Block]]]) -> np.ndarray:
        """(blocks, CHUNKS) probabilities of speech, one stream's blocks after another's."""
        audio = np.array([state.levelled(block) for state, blocks in streams for block in blocks])
        if not audio.size:
            return audio
        chunks = torch.from_numpy(audio).unfold(1, CHUNK_SAMPLES, CHUNK_STEP).flatten(0, 1)
        inputs = functional.linear(self._encode(chunks)[:, 0], *self._lstm_input).numpy()
        hidden, start = np.empty((len(inputs), MEMORY_WIDTH), np.float32), 0
        # Not torch's LSTM, which keeps memory for every batch size that it has seen.
        for state, blocks in streams:
            if blocks:
                steps = slice(start, start := start + CHUNKS * len(blocks))
                run_lstm(inputs[steps], self._lstm_recurrent, state.memory, hidden[steps])
        logits = functional.linear(torch.from_numpy(hidden).relu(), *self._layer("final_conv"))
        return logits.sigmoid().view(-1, CHUNKS).numpy()

    def _encode(self, chunks: Tensor) -> Tensor:
        frames = functional.pad(chunks, (0, 64), "reflect").unfold(1, 256, 128)
        spectrum = functional.linear(frames.contiguous(), self._weights["stft_conv.weight"][:, 0])
        real, imaginary = spectrum.square().chunk(2, dim=-1)
        values = (real + imaginary).sqrt()
        # Convolutions over four frames or fewer are quicker as plain matrix products.
        for name, stride in (("conv1", 1), ("conv2", 2), ("conv3", 2), ("conv4", 1)):
            taps = functional.pad(values, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
            values = functional.linear(taps.contiguous(), *self._layer(name)).relu()
        return values

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"].flatten(1), self._weights[f"{name}.bias"]
