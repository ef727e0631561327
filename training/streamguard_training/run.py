"""A whole training run: from a recipe and manifests to a calibrated model file."""

from collections.abc import Sequence
from pathlib import Path

import torch

from streamguard.errors import ModelError
from streamguard.models.network import Network
from streamguard.models.store import Model, read_model, round_as_stored, write_model
from streamguard_training.calibration.held_out import calibrate_on_calls
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip, read_manifests
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.batches.trials import run_trials
from streamguard_training.fit.blending import STATISTICS_BATCHES, blend
from streamguard_training.fit.recipe import Recipe
from streamguard_training.fit.replicas import joined
from streamguard_training.fit.start import initial_network
from streamguard_training.fit.trainer import fit


def train(
    recipe: Recipe,
    manifests: Sequence[Path],
    out: Path,
    cache_folder: Path | None = None,
    compute: str = "auto",
    workers: int = 0,
) -> Path:
    """Train, or go on training, in the folder `out`. Returns the path of the finished model."""
    clips = read_manifests(manifests)
    training, held_out = recipe.held_out.split(clips)
    console.print(f"{len(training)} clips to train on, {len(held_out)} held out")
    out.mkdir(parents=True, exist_ok=True)
    checkpoint, cache = out / "checkpoint.safetensors", ClipCache(cache_folder or out / "cache")
    teacher = read_model(recipe.teacher) if recipe.teacher else None
    network = recipe.network.build() if checkpoint.exists() else initial_network(recipe)
    more_features = teacher.network.features if teacher else ()
    # Before joining, since the others would give up waiting for a large corpus to be decoded.
    crops = Crops(recipe, network, clips, cache, more_features)
    with joined(compute) as replica:
        if recipe.cached_batches and replica.device.type != "cpu":
            workers = 0  # they cannot reach the encoder
        sources = crops.source(training), crops.held_out(held_out)
        network.to(replica.device)
        digest = crops.digest(training)
        fit(recipe, network, *sources, checkpoint, digest, replica, teacher, workers)
    path = out / "model.safetensors"
    if replica.leads:
        if recipe.keep_start or recipe.average_with:
            later = range(recipe.steps + 1, recipe.steps + 1 + STATISTICS_BATCHES)
            batches = (sources[0][number].to(replica.device) for number in later)
            blend(network, recipe, out, batches)
        round_as_stored(network)
        header = calibrate_on_calls(recipe, network, held_out, clips, cache, workers)
        console.print(header.error_rates)
        write_model(path, Model(header, network))
        if recipe.start_from and recipe.steps:
            _compare(recipe, network, held_out, clips, cache, replica.device)
    return path


def _compare(
    recipe: Recipe,
    trained: Network,
    held_out: list[Clip],
    clips: list[Clip],
    cache: ClipCache,
    device: torch.device,
) -> None:
    """Print what the run gained over the model that it began with."""
    assert recipe.start_from
    try:
        before = read_model(recipe.start_from).network.to(device)
    except ModelError as error:
        return console.print(f"No figures from before: {error}")
    source = Crops(recipe, trained, clips, cache, before.features).held_out(
        held_out, cached_batches=0
    )
    batches = [source[number] for number in range(recipe.validation_batches)]
    old, new = (run_trials(network, batches, device) for network in (before, trained))
    figures = f"{old.eer:.1f} % before, {new.eer:.1f} % after"
    console.print(f"EER on {new.positive.size:,} held-out crops: {figures}")
    if new.eer > old.eer:
        console.print(f"warning: {recipe.start_from} did better on these; keep using it")
