"""What a network should say of each crop."""

from collections import Counter
from collections.abc import Sequence

from streamguard.models.architectures.mosaic import GENERATOR_CLASSES
from streamguard.models.network import LINES, UNKNOWN
from streamguard_training.augment.chain import Voice
from streamguard_training.data.manifest import Clip
from streamguard_training.data.traits import measure


def line_of(voice: Voice) -> int:
    if measure(voice.samples).is_narrow:
        return LINES.index("mobile" if voice.coded else "telephone")
    return LINES.index("noisy" if voice.noisy else "compressed" if voice.coded else "clear")


def generator_classes(clips: Sequence[Clip]) -> dict[str, int]:
    """In ASVspoof 2019 LA's training part these are A01 to A06."""
    made = Counter(c.system for c in clips if c.label == "spoof" and c.system and not c.replayed)
    return {system: n for n, (system, _) in enumerate(made.most_common(GENERATOR_CLASSES))}


def recorded_playback(clip: Clip) -> int:
    """ASVspoof 2019 PA ends an attack's name with the loudspeaker's grade; others give none."""
    return {"A": 0, "C": 2}.get(clip.system[-1:], 1) if clip.replayed else UNKNOWN
