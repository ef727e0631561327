"""The speech gate: Silero VAD's weights, run on a whole block at a time."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from streamguard.audio.timing import BLOCK_SAMPLES
from streamguard.errors import ModelError
from streamguard.features.blocks import Block
from streamguard_kernels.inference.silero import CHUNK_SAMPLES, CHUNKS, MEMORY_WIDTH, Silero
from streamguard_kernels.inference.tilt import tilt

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"
# The thresholds below, and every model's calibration, hold for these weights only.
WEIGHTS_SHA256 = "64cf7fecff23d5f1c4053940a94290b21959efae78b32b6e535f69758591797d"

CHUNK_STEP = BLOCK_SAMPLES // CHUNKS  # Silero steps by 512 samples, but 500 fits a block exactly
CONTEXT = CHUNK_SAMPLES - CHUNK_STEP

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


def _read_weights() -> dict[str, NDArray[np.float32]]:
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
        self._silero = Silero(_read_weights(), CHUNK_STEP)

    def find_speech(self, streams: Sequence[tuple[GateState, list[Block]]]) -> list[list[bool]]:
        """For each stream, whether each of its next blocks holds speech."""
        rows = iter(self.probabilities(streams))
        return [[state.admits(next(rows)) for _ in blocks] for state, blocks in streams]

    def probabilities(self, streams: Sequence[tuple[GateState, list[Block]]]) -> np.ndarray:
        """(blocks, CHUNKS) probabilities of speech, one stream's blocks after another's."""
        steps = ((state, block) for state, blocks in streams for block in blocks)
        return np.array([self._silero.run(s.levelled(block), s.memory) for s, block in steps])
