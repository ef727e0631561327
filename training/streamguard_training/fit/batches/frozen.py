"""Batches that have passed through a frozen encoder, kept on disk so that this happens once."""

import hashlib
import os
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from streamguard.errors import TrainingError
from streamguard.models.inference import prepare
from streamguard.models.network import Inputs, Network, Targets
from streamguard_training.fit.batches.assembly import Batch, Batches


class EncodedBatches(torch.utils.data.Dataset[Batch]):
    """The first `count` of some batches, over and over. `parent` must be theirs alone."""

    def __init__(self, batches: Batches, count: int, network: Network, parent: Path) -> None:
        if not network.abilities.has_frozen_encoder:
            raise TrainingError("cached_batches needs a frozen encoder; remove it from the recipe")
        self._batches, self._count, self._network, self._parent = batches, count, network, parent

    @cached_property
    def _folder(self) -> Path:
        """Named by the encoder's weights at first use, when a resumed run has restored them."""
        digest = hashlib.sha256()
        for backbone in self._network.backbones():
            for weight in (each for each in backbone.parameters() if not each.requires_grad):
                digest.update(weight.detach().cpu().numpy().tobytes())
        (folder := self._parent / digest.hexdigest()[:16]).mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def _encoder(self) -> Network:
        """As it runs in use, which can be twice as fast."""
        return prepare(self._network, self._device)

    @property
    def _device(self) -> torch.device:
        return next(self._network.parameters()).device

    def __getitem__(self, number: int) -> Batch:
        path = self._folder / f"{number % self._count}.safetensors"
        if not path.exists():
            partial = path.with_suffix(f".{os.getpid()}.part")
            save_file(self._encode(self._batches[number % self._count]), partial)
            partial.replace(path)
        stored = load_file(path)
        return Batch(stored["rows"].float(), stored["windows"], Targets(*stored["targets"]))

    @torch.no_grad()
    def _encode(self, batch: Batch) -> dict[str, torch.Tensor]:
        inputs, windows, targets = batch.to(self._device)
        assert isinstance(inputs, Inputs)
        rows, windows = self._encoder.frozen_rows(inputs, windows)
        return {"rows": rows.half(), "windows": windows, "targets": torch.stack(targets)}
