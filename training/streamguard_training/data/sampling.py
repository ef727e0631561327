"""Which clips are held out, and how often the others are drawn."""

import zlib
from bisect import bisect
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from pydantic import Field

from streamguard.errors import TrainingError
from streamguard.settings import Settings
from streamguard_training.data.manifest import Clip
from streamguard_training.data.traits import Traits

LONGEST_S = 60  # more of one clip adds little
DEPTHS_DB = (20, 28, 36, 45, 55)
MOST_BOOST = 2.5


class HeldOut(Settings):
    """Speech kept out of training, for validation and calibration."""

    repos: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()  # generators, in whatever repository
    speaker_share: float = Field(default=0.1, ge=0, lt=1)
    # Leave out the held-out fakes whose generator training has heard, since they flatter it.
    only_new_systems: bool = False

    def split(self, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
        """(training, held-out) speech."""
        speech = [clip for clip in clips if clip.is_speech]
        in_repos = [clip for clip in speech if clip.repo in self.repos]
        their_speakers = {clip.speaker for clip in in_repos}
        training: list[Clip] = []
        held: list[Clip] = []
        for clip in speech:
            # With no repository to hold out, a clip that names no speaker counts as its own.
            speaker = clip.speaker or ("" if in_repos else clip.path.name)
            drawn = zlib.crc32(speaker.encode()) / 2**32 < self.speaker_share
            by_speaker = bool(speaker) and (drawn or speaker in their_speakers)
            by_name = clip.repo in self.repos or clip.system in self.systems
            (held if by_speaker or by_name else training).append(clip)
        if self.only_new_systems:
            heard = {clip.system for clip in training if clip.label == "spoof"} - {""}
            held = [clip for clip in held if clip.label == "genuine" or clip.system not in heard]
        parts = training, held
        for name, part in zip(("training", "held-out"), parts, strict=True):
            if absent := {"genuine", "spoof"} - {clip.label for clip in part}:
                raise TrainingError(
                    f"the {name} part of {len(speech)} clips has no {min(absent)} clip; "
                    "add clips or change held_out.speaker_share"
                )
        return parts


def draw_weights(
    clips: Sequence[Clip], traits: Sequence[Traits] = (), emphasis: Mapping[str, float] = {}
) -> np.ndarray:
    """Probabilities that give each label an equal share.

    Within a label, a repository's generator counts as the square root of its size, so that a few
    large sources do not drown the many small ones. With `traits`, size is in seconds, and the
    labels are also brought towards equal shares of each bandwidth and noise level.
    """
    sizes = np.array([min(each.seconds, LONGEST_S) for each in traits] or [1.0] * len(clips))
    groups = _numbered([(clip.label, clip.repo, clip.system) for clip in clips])
    labels = _numbered([clip.label for clip in clips])
    weights = sizes / np.sqrt(np.bincount(groups, sizes)[groups] + 1e-9)
    weights *= [emphasis.get(clip.system, 1) for clip in clips]
    weights /= np.bincount(labels, weights)[labels]
    if traits:
        kinds = _numbered([(t.is_narrow, bisect(DEPTHS_DB, t.depth_db)) for t in traits])
        cells = 2 * kinds + labels
        shares = np.bincount(cells, weights, 2 * kinds.max() + 2) + 1e-9
        # Limited, or a handful of clips of a rare kind would be learnt by heart.
        weights *= np.sqrt(shares[cells ^ 1] / shares[cells]).clip(1 / MOST_BOOST, MOST_BOOST)
        weights /= np.bincount(labels, weights)[labels]
    return np.asarray(weights / weights.sum())


def _numbered(keys: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def draw_distinct(clips: Sequence[Clip], count: int, seed: int) -> list[Clip]:
    """Up to `count` different clips, favouring small sources as `draw_weights` does."""
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(clips), min(count, len(clips)), replace=False, p=draw_weights(clips))
    return [clips[index] for index in chosen]
