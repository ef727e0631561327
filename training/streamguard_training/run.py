"""A whole training run: from a recipe and manifests to a calibrated model file."""

from collections.abc import Sequence
from pathlib import Path

import torch

from streamguard.models.network import Network
from streamguard.models.store import Header, Model, read_model, round_as_stored, write_model
from streamguard_training.augment.effects import Augmentation
from streamguard_training.calibration.fitting import calibrated_header
from streamguard_training.console import console
from streamguard_training.data.manifest import Clip, read_manifests
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.batches.trials import run_trials
from streamguard_training.fit.recipe import Recipe
from streamguard_training.fit.start import initial_network
from streamguard_training.fit.trainer import fit
from streamguard_training.fit.workers import joined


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
    teacher = read_model(recipe.teacher) if recipe.teacher else None
    network = initial_network(recipe)
    more_features = teacher.network.features if teacher else ()
    # Before joining, since the others would give up waiting for a large corpus to be decoded.
    crops = Crops(recipe, network, clips, cache_folder or out / "cache", more_features)
    with joined(compute) as team:
        if recipe.cached_batches and team.device.type != "cpu":
            workers = 0  # they cannot reach the encoder
        sources = crops.source(training), crops.source(held_out, imitations=0)
        checkpoint = out / "checkpoint.safetensors"
        fit(recipe, network.to(team.device), *sources, checkpoint, team, teacher, workers)
    path = out / "model.safetensors"
    if team.leads:
        round_as_stored(network)
        header = _calibrate(recipe, network, crops, held_out, team.device)
        console.print(header.error_rates)
        write_model(path, Model(header, network))
    return path


def _calibrate(
    recipe: Recipe, network: Network, crops: Crops, held_out: list[Clip], device: torch.device
) -> Header:
    channels = {
        "as recorded": Augmentation(),
        "through a telephone": Augmentation(telephone=1),
        "augmented": recipe.augmentation,
    }
    count, trials, replays = recipe.calibration_batches, [], None
    for name, chances in channels.items():
        batches = crops.for_calibration(held_out, count, augmentation=chances, playback=0)
        trials.append(run_trials(network, batches, device))
        console.print(f"Calibrating on held-out crops {name}: EER {trials[-1].eer:.1f} %")
    if network.detects_replay:
        batches = crops.for_calibration(held_out, -(-count // 2), playback=0.5)
        replays = run_trials(network, batches, device, replay=True)
        console.print(f"Calibrating on simulated playback: EER {replays.eer:.1f} %")
    return calibrated_header(recipe.network, trials, replays)
