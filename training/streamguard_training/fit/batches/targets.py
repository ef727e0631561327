"""What a network should say of each crop."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from streamguard.models.architectures.mosaic import GENERATOR_CLASSES
from streamguard_training.data.manifest import Clip

UNKNOWN = -1


class Targets(NamedTuple):
    labels: Tensor
    playback: Tensor  # the loudspeaker's grade; UNKNOWN if there was none
    generators: Tensor  # one of the commonest, or UNKNOWN


def generator_classes(clips: Sequence[Clip]) -> dict[str, int]:
    """In ASVspoof 2019 LA's training part these are A01 to A06."""
    made = Counter(c.system for c in clips if c.label == "spoof" and c.system and not c.replayed)
    return {system: n for n, (system, _) in enumerate(made.most_common(GENERATOR_CLASSES))}


def recorded_playback(clip: Clip) -> int:
    """ASVspoof 2019 PA ends an attack's name with the loudspeaker's grade; others give none."""
    return {"A": 0, "C": 2}.get(clip.system[-1:], 1) if clip.replayed else UNKNOWN
