"""What a network says of each window of simulated calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch

from streamguard.audio.timing import BLOCK_S, SAMPLE_RATE, WINDOW_BLOCKS
from streamguard.engine.windows import WindowScore
from streamguard.models.network import Network, window_table
from streamguard_training.augment.chain import Augmenter
from streamguard_training.calibration.simulation import LONGEST_CALL, SimulatedCalls, Speech
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.loading import loaded
from streamguard_training.fit.batches.trials import Trials, trials_of

JUDGED_AFTER_S = (1, 2, 4, 8, 16, 28)  # of speech
WINDOWS_PER_BATCH = 16


@dataclass(frozen=True, slots=True)
class Call:
    clip: Clip  # the first
    line: int  # its place in LINES
    windows: Trials  # one for each block of speech

    def scores(self, logits: np.ndarray) -> list[WindowScore]:
        """As the engine would give them, if its network gave these logits."""
        pairs = zip(logits.tolist(), self.windows.speech_s.tolist(), strict=True)
        return [WindowScore(0, logit, speech_s) for logit, speech_s in pairs]

    def whole(self) -> Trials:
        return self.summaries([LONGEST_CALL / SAMPLE_RATE])

    def summaries(self, after_s: Sequence[float] = JUDGED_AFTER_S) -> Trials:
        """The means that a summary would rest on, had the call ended at various times."""
        count = self.windows.positive.size
        ends = sorted({min(round(seconds / BLOCK_S), count) for seconds in after_s})
        shares = np.zeros((len(ends), count))
        for row, end in zip(shares, ends, strict=True):
            full = slice(min(WINDOW_BLOCKS, end) - 1, end)
            row[full] = 1 / row[full].size
        own = self.windows
        positive = np.full(len(ends), own.positive[0])
        speech_s = np.array(ends) * BLOCK_S
        return Trials(
            shares @ own.terms, shares @ own.lines, speech_s, positive, shares @ own.logits
        )


class Calls:
    def __init__(
        self, network: Network, clips: Sequence[Clip], cache: ClipCache, workers: int = 0
    ) -> None:
        self._network, self._clips, self._cache = network.eval(), clips, cache
        self._workers, self._made = workers, 0

    def through(self, augmenter: Augmenter, count: int, replay: bool = False) -> Iterator[Call]:
        """With `replay`, half come from a loudspeaker, and the trials are of the replay output."""
        calls = SimulatedCalls(self._clips, self._cache, augmenter, self._network.features, replay)
        numbers = range(self._made, self._made + count)
        self._made += count
        for speech in filter(None, loaded(calls, numbers, self._workers)):
            yield Call(speech.clip, speech.line, self._windows(speech, replay))

    @torch.inference_mode()
    def _windows(self, speech: Speech, replay: bool) -> Trials:
        network, places, parts = self._network, speech.places, []
        positive = speech.played_back if replay else speech.clip.label == "spoof"
        device = next(network.parameters()).device
        encoded = network.encode(speech.inputs.to(device))
        firsts = np.searchsorted(places, places - WINDOW_BLOCKS + 1)
        spans = (range(first, last + 1) for last, first in enumerate(firsts))
        for some in batched(spans, WINDOWS_PER_BATCH, strict=False):
            output = network.classify(encoded, (table := window_table(some)).to(device))
            parts.append(trials_of(output, table, torch.full([len(some)], positive), replay))
        return Trials.joined(parts)
