"""The batches that a run draws from its clips: to train on, and to validate."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch

from streamguard.features.kinds import Feature
from streamguard.models.network import Network
from streamguard_training.augment.chain import Augmenter
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.assembly import Batch, Batches
from streamguard_training.fit.batches.frozen import EncodedBatches
from streamguard_training.fit.batches.takes import Takes
from streamguard_training.fit.recipe import Recipe

DECIDE_A_BATCH = {
    "seed",
    "batch",
    "crop_s",
    "augmentation",
    "playback",
    "imitations",
    "reuse",
    "emphasis",
}


class Crops:
    def __init__(
        self,
        recipe: Recipe,
        network: Network,
        clips: Sequence[Clip],
        cache: ClipCache,
        more_features: Sequence[Feature] = (),
    ) -> None:
        self._recipe, self._network, self._clips = recipe, network, clips
        self._features = (*network.features, *more_features)
        self._cache = cache
        self._cache.fill(clips)

    def source(self, speech: Sequence[Clip], **changes: Any) -> torch.utils.data.Dataset[Batch]:
        """Batches of `speech`, under the recipe with those changes."""
        recipe = self._recipe.model_copy(update=changes)
        augmenter = Augmenter(recipe.augmentation, self._clips, self._cache)
        identity = _digest(recipe.model_dump_json(include=DECIDE_A_BATCH), self.digest(speech))
        takes = Takes(
            recipe, speech, self._cache, augmenter, self._cache.folder / f"takes-{identity}"
        )
        batches = Batches(recipe, self._features, takes)
        if not recipe.cached_batches:
            return batches
        # Only these add to a batch, so that runs which differ elsewhere share the result.
        encoder = recipe.network.model_dump_json(include={"architecture", "encoder"})
        folder = self._cache.folder / f"encoded-{_digest(identity, encoder)}"
        return EncodedBatches(batches, recipe.cached_batches, self._network, folder)

    def held_out(self, speech: Sequence[Clip], **changes: Any) -> torch.utils.data.Dataset[Batch]:
        """The same with no imitated fakes, and no call heard twice."""
        return self.source(speech, imitations=0, reuse=1, **changes)

    def digest(self, speech: Sequence[Clip]) -> str:
        """Changes with any of these clips, their labels, or the sounds that are mixed in."""
        clips = (*speech, *(other for other in self._clips if not other.is_speech))
        return _digest(*(f"{c.label} {c.repo} {c.system} {self._cache.key(c)}" for c in clips))


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
