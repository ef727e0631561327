"""Whole calls made of clips, as a network would be given them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from streamguard.audio.timing import SAMPLE_RATE
from streamguard.engine.gate import GateState, SpeechGate
from streamguard.features.blocks import BlockCutter
from streamguard.features.kinds import Feature
from streamguard.models.network import Inputs
from streamguard_training.augment.chain import Augmenter
from streamguard_training.augment.playback import GRADES
from streamguard_training.augment.signals import Samples
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import draw_weights
from streamguard_training.fit.batches.targets import line_of

LONGEST_CALL = 36 * SAMPLE_RATE


class Speech(NamedTuple):
    clip: Clip  # the first
    line: int  # its place in LINES
    played_back: bool
    inputs: Inputs  # of the blocks that hold speech
    places: np.ndarray  # of those blocks in the call


class SimulatedCalls(torch.utils.data.Dataset[Speech | None]):
    """A call is one speaker on one line. A clip that names no speaker is a call by itself, since
    joining several voices would average away the errors that one voice makes all call long.

    Call n depends only on n. With `playback`, every other one comes from a loudspeaker.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        cache: ClipCache,
        augmenter: Augmenter,
        features: Sequence[Feature],
        playback: bool,
    ) -> None:
        self._clips, self._cache, self._augmenter = clips, cache, augmenter
        self._features, self._playback = features, playback
        self._weights = draw_weights(clips)
        self._gate = SpeechGate()
        self._voices: dict[tuple[str, ...], list[Clip]] = defaultdict(list)
        for clip in clips:
            self._voices[_voice(clip)].append(clip)

    def __getitem__(self, number: int) -> Speech | None:
        """None if the gate finds no speech."""
        rng = np.random.default_rng([len(self._clips), number])
        clip = self._clips[rng.choice(len(self._clips), p=self._weights)]
        samples = self._joined(clip, rng)
        if played := self._playback and number % 2 == 1:
            grade = int(rng.integers(len(GRADES)))
            samples = self._augmenter.acoustics.play_back(samples, grade, rng)
        voice = self._augmenter(samples, rng)
        blocks = BlockCutter(self._features).push(voice.samples, last=True)
        places = np.flatnonzero(self._gate.find_speech([(GateState(), blocks)])[0])
        if not places.size:
            return None
        inputs = Inputs.of([blocks[place] for place in places])
        return Speech(clip, line_of(voice), played or clip.replayed, inputs, places)

    def _joined(self, clip: Clip, rng: Generator) -> Samples:
        parts = [self._cache.crop(clip, LONGEST_CALL, rng)]
        others = [other for other in self._voices[_voice(clip)] if other != clip]
        for index in rng.permutation(len(others)):
            if (room := LONGEST_CALL - sum(part.size for part in parts)) < SAMPLE_RATE:
                break
            parts.append(self._cache.crop(others[index], room, rng))
        return np.concatenate(parts)[rng.integers(min(parts[0].size, SAMPLE_RATE) // 4 + 1) :]


def _voice(clip: Clip) -> tuple[str, ...]:
    return clip.label, clip.repo, clip.system, clip.speaker or str(clip.path)
