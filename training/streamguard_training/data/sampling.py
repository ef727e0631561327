"""Which clips are held out, and how often the others are drawn."""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from streamguard.errors import TrainingError
from streamguard.settings import Settings
from streamguard_training.data.manifest import Clip


class HeldOut(Settings):
    """Speech kept out of training, for validation and calibration."""

    repos: tuple[str, ...] = ()
    speaker_share: float = Field(default=0.1, ge=0, lt=1)

    def split(self, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
        """(training, held-out) speech."""
        speech = [clip for clip in clips if clip.is_speech]
        has_repos = any(clip.repo in self.repos for clip in speech)
        parts: tuple[list[Clip], list[Clip]] = ([], [])
        for clip in speech:
            # With no repository to hold out, a clip that names no speaker counts as its own.
            speaker = clip.speaker or ("" if has_repos else clip.path.name)
            drawn = zlib.crc32(speaker.encode()) / 2**32 < self.speaker_share
            parts[clip.repo in self.repos or (bool(speaker) and drawn)].append(clip)
        for name, part in zip(("training", "held-out"), parts, strict=True):
            if absent := {"genuine", "spoof"} - {clip.label for clip in part}:
                raise TrainingError(
                    f"the {name} part of {len(speech)} clips has no {min(absent)} clip; "
                    "add clips or change held_out.speaker_share"
                )
        return parts


def draw_weights(clips: Sequence[Clip]) -> np.ndarray:
    """Probabilities that give each label an equal share.

    Within a label, a repository's generator counts as the square root of its clips, so that a
    few large sources do not drown the many small ones.
    """
    sizes = Counter((clip.label, clip.repo, clip.system) for clip in clips)
    weights = np.array([sizes[clip.label, clip.repo, clip.system] ** -0.5 for clip in clips])
    _, labels = np.unique([clip.label for clip in clips], return_inverse=True)
    weights /= np.bincount(labels, weights)[labels]
    return np.asarray(weights / weights.sum())


def draw_distinct(clips: Sequence[Clip], count: int, seed: int) -> list[Clip]:
    """Up to `count` different clips, favouring small sources as `draw_weights` does."""
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(clips), min(count, len(clips)), replace=False, p=draw_weights(clips))
    return [clips[index] for index in chosen]
