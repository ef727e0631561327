"""Whole calls made of held-out clips, and what a network says of each of their windows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator

from streamguard.audio.timing import BLOCK_S, SAMPLE_RATE, WINDOW_BLOCKS
from streamguard.engine.gate import GateState, SpeechGate
from streamguard.engine.windows import WindowScore
from streamguard.features.blocks import BlockCutter
from streamguard.models.network import Inputs, Network, window_table
from streamguard_training.augment.chain import Augmenter
from streamguard_training.augment.playback import GRADES
from streamguard_training.augment.signals import Samples
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import draw_weights
from streamguard_training.fit.batches.targets import line_of
from streamguard_training.fit.batches.trials import Trials, trials_of

LONGEST_CALL = 36 * SAMPLE_RATE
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
    """A call is one speaker on one line. A clip that names no speaker is a call by itself, since
    joining several voices would average away the errors that one voice makes all call long."""

    def __init__(self, network: Network, clips: Sequence[Clip], cache: ClipCache) -> None:
        self._network, self._clips, self._cache = network.eval(), clips, cache
        self._weights = draw_weights(clips)
        self._rng = np.random.default_rng([0, len(clips)])
        self._gate = SpeechGate()
        self._voices: dict[tuple[str, ...], list[Clip]] = defaultdict(list)
        for clip in clips:
            self._voices[_voice(clip)].append(clip)

    def through(self, augmenter: Augmenter, count: int, replay: bool = False) -> Iterator[Call]:
        """With `replay`, half come from a loudspeaker, and the trials are of the replay output."""
        rng = self._rng
        for number, index in enumerate(rng.choice(len(self._clips), count, p=self._weights)):
            clip, samples = self._clips[index], self._speech(self._clips[index], rng)
            if played := replay and number % 2 == 1:
                samples = augmenter.acoustics.play_back(
                    samples, int(rng.integers(len(GRADES))), rng
                )
            voice = augmenter(samples, rng)
            positive = played or clip.replayed if replay else clip.label == "spoof"
            if windows := self._windows(voice.samples, positive, replay):
                yield Call(clip, line_of(voice), windows)

    def _speech(self, clip: Clip, rng: Generator) -> Samples:
        parts = [self._cache.crop(clip, LONGEST_CALL, rng)]
        others = [other for other in self._voices[_voice(clip)] if other != clip]
        for index in rng.permutation(len(others)):
            if (room := LONGEST_CALL - sum(part.size for part in parts)) < SAMPLE_RATE:
                break
            parts.append(self._cache.crop(others[index], room, rng))
        return np.concatenate(parts)[rng.integers(min(parts[0].size, SAMPLE_RATE) // 4 + 1) :]

    @torch.inference_mode()
    def _windows(self, samples: Samples, positive: bool, replay: bool) -> Trials | None:
        network = self._network
        blocks = BlockCutter(network.features).push(samples, last=True)
        places = np.flatnonzero(self._gate.find_speech([(GateState(), blocks)])[0])
        if not places.size:
            return None
        device = next(network.parameters()).device
        encoded = network.encode(Inputs.of([blocks[place] for place in places]).to(device))
        firsts = np.searchsorted(places, places - WINDOW_BLOCKS + 1)
        spans, parts = (range(first, last + 1) for last, first in enumerate(firsts)), []
        while some := list(islice(spans, WINDOWS_PER_BATCH)):
            output = network.classify(encoded, (table := window_table(some)).to(device))
            parts.append(trials_of(output, table, torch.full([len(some)], positive), replay))
        return Trials.joined(parts)


def _voice(clip: Clip) -> tuple[str, ...]:
    return clip.label, clip.repo, clip.system, clip.speaker or str(clip.path)
