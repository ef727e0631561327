"""Blending the last step's weights with earlier ones.

They all lie in one basin, and a point between them can do better on unheard generators than any.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from streamguard.errors import TrainingError
from streamguard.models.network import Network
from streamguard.models.store import read_model
from streamguard_training.fit.batches.assembly import Batch
from streamguard_training.fit.recipe import Recipe

STATISTICS_BATCHES = 30


def keep_for_blending(network: Network, out: Path, step: int) -> None:
    weights = {name: weight.detach().contiguous() for name, weight in network.named_parameters()}
    save_file(weights, _kept(out, step))


@torch.no_grad()
def blend(network: Network, recipe: Recipe, out: Path, batches: Iterable[Batch]) -> None:
    """As the recipe asks, and then measure the layers' statistics anew."""
    for count, step in enumerate(recipe.average_with, 2):
        try:
            _move(network, load_file(_kept(out, step)), 1 / count)
        except (OSError, SafetensorError) as error:
            raise TrainingError(
                f"{_kept(out, step)} is missing or damaged; take {step} out of average_with"
            ) from error
    if recipe.start_from and recipe.keep_start:
        start = read_model(recipe.earlier_start or recipe.start_from).network
        _move(network, network.inherited_weights(start), recipe.keep_start)
    for layer in network.train().modules():
        # A frozen encoder stays out of training, and keeps its own.
        if layer.training and isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None  # a plain mean
    for batch in batches:
        batch.output(network)


def _move(network: Network, towards: Mapping[str, Tensor], share: float) -> None:
    for name, weight in network.named_parameters():
        if name in towards:
            weight.lerp_(towards[name].to(weight.device), share)


def _kept(out: Path, step: int) -> Path:
    return out / f"step-{step}.safetensors"
