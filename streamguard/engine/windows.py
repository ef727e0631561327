"""The rolling window, and the batched inference that scores it for many streams at once."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from streamguard.audio.timing import BLOCK_S, BLOCK_SAMPLES, WINDOW_BLOCKS, WINDOW_S
from streamguard.engine.gate import GateState, SpeechGate
from streamguard.engine.threads import run_on
from streamguard.features.blocks import Block, BlockCutter
from streamguard.models.inference import prepare
from streamguard.models.network import Inputs, Network, window_table

# Larger batches gain no speed on a CPU, and these bound the memory.
BLOCKS_PER_BATCH = 32
WINDOWS_PER_BATCH = 8
REUSED_BYTES = 30 << 20


@dataclass(frozen=True, slots=True)
class WindowScore:
    """The network's output for the window that ends with a block."""

    end: int
    logit: float | None  # None if that block holds no speech
    speech_s: float  # in the whole window
    block_logit: float | None = None  # of that block alone, if the network can afford it
    replay: float | None = None
    outlier: float | None = None


@dataclass(slots=True)
class Window:
    """One stream's latest blocks: encoded if they hold speech, else None."""

    gate: GateState = field(default_factory=GateState)
    blocks: deque[Tensor | None] = field(default_factory=lambda: deque(maxlen=WINDOW_BLOCKS))

    def copy(self) -> Window:
        return Window(replace(self.gate, memory=self.gate.memory.copy()), self.blocks.copy())


class WindowScorer:
    """Shared by all streams, and keeps nothing of any."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network = run_on(device, lambda: prepare(network, device))
        self._device = device
        self._gate = SpeechGate()
        self.features = network.features
        run_on(device, self._warm_up)

    @torch.inference_mode()
    def _warm_up(self) -> None:
        """Compile the kernels now, not on the first packet of a live call."""
        # Once glibc has freed this much at once, it stops handing each batch's memory back.
        np.empty(REUSED_BYTES, np.uint8)
        silence = BlockCutter(self.features).push(np.zeros(BLOCK_SAMPLES, np.float32))
        self._advance([(Window(), silence)])
        self._encode(silence)

    @cached_property
    def stream_cost(self) -> float:
        """The share of one thread that a stream of unbroken speech takes, timed on first use."""
        return min(run_on(self._device, self._time_a_batch) for _ in range(3)) / WINDOW_S

    @torch.inference_mode()
    def _time_a_batch(self) -> float:
        buzz = np.resize(np.linspace(-1, 1, 128, dtype=np.float32), WINDOW_BLOCKS * BLOCK_SAMPLES)
        began = time.thread_time()  # not the clock's, or a busy moment would count for ever
        blocks = BlockCutter(self.features).push(buzz)
        self._gate.find_speech([(GateState(), blocks)])
        self._classify([self._encode(blocks)] * len(blocks))
        return max(time.thread_time() - began, 1e-3)  # Windows counts in ticks

    def advance(self, streams: Sequence[tuple[Window, list[Block]]]) -> list[list[WindowScore]]:
        """Move each window over its new blocks, with a score for each block."""
        return run_on(self._device, lambda: self._advance(streams))

    @torch.inference_mode()
    def _advance(self, streams: Sequence[tuple[Window, list[Block]]]) -> list[list[WindowScore]]:
        speech = self._gate.find_speech([(window.gate, blocks) for window, blocks in streams])
        steps = [
            (index, block, flag)
            for index, ((_, blocks), flags) in enumerate(zip(streams, speech, strict=True))
            for block, flag in zip(blocks, flags, strict=True)
        ]
        encoded = iter(self._encode([block for _, block, flag in steps if flag]))
        contents = []
        for index, block, flag in steps:
            held = streams[index][0].blocks
            if block.after_break:
                held.clear()
            held.append(next(encoded) if flag else None)
            contents.append([entry for entry in held if entry is not None] if flag else [])
        logits = iter(self._classify([content for content in contents if content]))
        scores: list[list[WindowScore]] = [[] for _ in streams]
        for (index, block, flag), content in zip(steps, contents, strict=True):
            logit, block_logit, replay, outlier = next(logits) if flag else (None,) * 4
            scores[index].append(
                WindowScore(block.end, logit, len(content) * BLOCK_S, block_logit, replay, outlier)
            )
        return scores

    def _encode(self, blocks: list[Block]) -> list[Tensor]:
        encoded: list[Tensor] = []
        for start in range(0, len(blocks), BLOCKS_PER_BATCH):
            inputs = Inputs.of(blocks[start : start + BLOCKS_PER_BATCH])
            batch = self._network.encode(inputs.to(self._device))
            # Copied, or one idle stream would keep a whole batch alive.
            encoded += [row.clone() for row in batch]
        return encoded

    def _classify(self, windows: list[list[Tensor]]) -> list[tuple[float | None, ...]]:
        """Each window's logit, that of its last block, its replay logit and its outlier score."""
        cheap = self._network.abilities.scores_single_blocks
        size = BLOCKS_PER_BATCH if cheap else WINDOWS_PER_BATCH
        results: list[tuple[float | None, ...]] = []
        for start in range(0, len(windows), size):
            rows: list[Tensor] = []
            spans = []
            for window in windows[start : start + size]:
                spans.append(range(len(rows), len(rows) + len(window)))
                rows += window
            table = window_table(spans + [span[-1:] for span in spans if cheap]).to(self._device)
            output, count = self._network.classify(torch.stack(rows), table), len(spans)
            logits = output.spoof.tolist()
            further = (
                [None] * count if output is None else output[:count].tolist()
                for output in (output.replay, output.outlier)
            )
            results += zip(logits[:count], logits[-count:], *further, strict=True)
        return results
