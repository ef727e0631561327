"""The speech gate: Silero VAD's weights, run on whole blocks of many streams at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from streamguard.blocks import Block
from streamguard.timing import BLOCK_SAMPLES

CHUNKS = 16  # Silero steps by 512 samples; stepping by 500 fits a block exactly
CHUNK_STEP = BLOCK_SAMPLES // CHUNKS
CHUNK_SAMPLES = 576
CONTEXT = CHUNK_SAMPLES - CHUNK_STEP
MEMORY_WIDTH = 128

# (probability, chunks of a block that must reach it). Barks and notes do not open the gate, and
# the weak ends of words do not close it.
TO_OPEN = (0.9, 8)
WHILE_OPEN = (0.6, 6)
OPEN_BLOCKS = 4

# Silero misses quiet speech, so it hears audio scaled by a slowly falling peak.
TARGET_PEAK = 0.5
PEAK_DECAY = 10 ** (-1 / 20)  # per block
QUIETEST_PEAK = 1e-6


@dataclass(slots=True)
class GateState:
    """What the gate remembers of one stream."""

    peak: float = QUIETEST_PEAK
    context: NDArray[np.float32] = field(default_factory=lambda: np.zeros(CONTEXT, np.float32))
    memory: Tensor = field(default_factory=lambda: torch.zeros(2, MEMORY_WIDTH))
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
        samples -= samples.mean()
        self.peak = max(float(np.abs(samples).max()), self.peak * PEAK_DECAY, QUIETEST_PEAK)
        samples *= TARGET_PEAK / self.peak
        return samples


class SpeechGate:
    """Shared by all streams. It always runs on the CPU, where it costs less than a transfer."""

    def __init__(self) -> None:
        # Found by path, because importing silero_vad sets torch to one thread for everyone.
        path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
        self._weights = load_file(str(path))
        self._lstm = nn.LSTM(MEMORY_WIDTH, MEMORY_WIDTH, batch_first=True, device="meta")
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        cell = {f"{name}_l0": self._weights[f"lstm_cell.{name}"] for name in names}
        self._lstm.load_state_dict(cell, assign=True)

    def find_speech(self, streams: Sequence[tuple[GateState, list[Block]]]) -> list[list[bool]]:
        """For each stream, whether each of its next blocks holds speech."""
        by_length = defaultdict(list)
        for index, (_, blocks) in enumerate(streams):
            if blocks:
                by_length[len(blocks)].append(index)
        found: list[list[bool]] = [[] for _ in streams]
        for members in by_length.values():
            probabilities = self.probabilities([streams[index] for index in members]).numpy()
            for index, rows in zip(members, probabilities, strict=True):
                found[index] = [streams[index][0].admits(row) for row in rows]
        return found

    @torch.inference_mode()
    def probabilities(self, streams: Sequence[tuple[GateState, list[Block]]]) -> Tensor:
        """(streams, blocks, CHUNKS) probabilities of speech, for equal numbers of blocks."""
        audio = np.array([state.levelled(block) for state, blocks in streams for block in blocks])
        chunks = torch.from_numpy(audio).unfold(1, CHUNK_SAMPLES, CHUNK_STEP).flatten(0, 1)
        encoded = self._encode(chunks).view(len(streams), -1, MEMORY_WIDTH)
        hidden, cell = torch.stack([state.memory for state, _ in streams], dim=1).split(1)
        outputs, memory = self._lstm(encoded, (hidden, cell))
        for (state, _), own in zip(streams, torch.cat(memory).unbind(1), strict=True):
            state.memory = own.clone()
        logits = functional.linear(outputs.relu(), *self._layer("final_conv"))
        return logits.sigmoid().view(len(streams), -1, CHUNKS)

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
