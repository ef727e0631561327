"""The batches that a run draws from its clips: to train on, to validate and to calibrate."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from streamguard.features.kinds import Feature
from streamguard.models.network import Network
from streamguard.models.parts.backend import BackEnd
from streamguard_training.augment.effects import Augmenter
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.assembly import Batch, Batches
from streamguard_training.fit.batches.frozen import EncodedBatches
from streamguard_training.fit.recipe import Recipe

CALIBRATION_CROPS_S = (4.0, 2.0, 4.0, 1.0)
DECIDE_A_BATCH = {"seed", "batch", "crop_s", "augmentation", "playback", "imitations"}


class Crops:
    def __init__(
        self,
        recipe: Recipe,
        network: Network,
        clips: Sequence[Clip],
        cache_folder: Path,
        more_features: Sequence[Feature] = (),
    ) -> None:
        self._recipe, self._network, self._clips = recipe, network, clips
        self._features = (*network.features, *more_features)
        self._cache = ClipCache(cache_folder)
        self._cache.fill(clip.path for clip in clips)

    def source(self, speech: Sequence[Clip], **changes: Any) -> torch.utils.data.Dataset[Batch]:
        """Batches of `speech`, under the recipe with those changes."""
        recipe = self._recipe.model_copy(update=changes)
        augmenter = Augmenter(recipe.augmentation, self._clips, self._cache)
        batches = Batches(recipe, self._features, speech, self._cache, augmenter)
        if not recipe.cached_batches:
            return batches
        folder = self._cache.folder / f"encoded-{self._identity(recipe, speech)}"
        return EncodedBatches(batches, recipe.cached_batches, self._network, folder)

    def for_calibration(
        self, speech: Sequence[Clip], count: int, **changes: Any
    ) -> Iterator[Batch]:
        changes |= {"imitations": 0}
        sources = [self.source(speech, crop_s=crop_s, **changes) for crop_s in CALIBRATION_CROPS_S]
        return (sources[n % len(sources)][n] for n in range(count))

    def _identity(self, recipe: Recipe, speech: Sequence[Clip]) -> str:
        """All that an encoded batch depends on, so that runs which differ elsewhere share it."""
        network = recipe.network.model_dump_json(include={"architecture", "encoder"})
        digest = hashlib.sha256((network + recipe.model_dump_json(include=DECIDE_A_BATCH)).encode())
        for clip in (*speech, *(other for other in self._clips if not other.is_speech)):
            digest.update(
                f"{clip.label} {clip.repo} {clip.system} {self._cache.key(clip.path)}".encode()
            )
        if isinstance(self._network, BackEnd):
            for weight in self._network.encoder.parameters():
                digest.update(weight.detach().cpu().numpy().tobytes())
        return digest.hexdigest()[:16]
