"""A whole training run: from a recipe and manifests to a calibrated model file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from streamguard.compute import choose_device
from streamguard.models.store import Header, Model, write_model
from streamguard_training.augment import Augmentation, Augmenter
from streamguard_training.batches import Batch, Batches
from streamguard_training.cache import ClipCache
from streamguard_training.calibrate import describe_errors, fit_calibration
from streamguard_training.console import console
from streamguard_training.manifest import Clip, read_manifests
from streamguard_training.recipe import Recipe
from streamguard_training.trainer import fit
from streamguard_training.trials import run_trials

CALIBRATION_CROPS_S = (4.0, 2.0, 4.0, 1.0)


def train(
    recipe: Recipe,
    manifests: Sequence[Path],
    out: Path,
    cache_folder: Path | None = None,
    compute: str = "auto",
    workers: int = 0,
) -> Path:
    """Train, or go on training, in the folder `out`. Returns the path of the finished model."""
    device = choose_device(compute)
    clips = read_manifests(manifests)
    training, held_out = recipe.held_out.split(clips)
    console.print(f"{len(training)} clips to train on, {len(held_out)} held out")
    out.mkdir(parents=True, exist_ok=True)
    cache = ClipCache(cache_folder or out / "cache")
    cache.fill(clip.path for clip in clips)

    def batches(speech: list[Clip], chances: Augmentation, crop_s: float) -> Batches:
        settings = recipe.model_copy(update={"crop_s": crop_s})
        return Batches(settings, speech, cache, Augmenter(chances, clips, cache))

    def calibration_batches(chances: Augmentation) -> Iterator[Batch]:
        sources = [batches(held_out, chances, crop_s) for crop_s in CALIBRATION_CROPS_S]
        return (sources[n % len(sources)][n] for n in range(recipe.calibration_batches))

    network = fit(
        recipe,
        batches(training, recipe.augmentation, recipe.crop_s),
        batches(held_out, recipe.augmentation, recipe.crop_s),
        out / "checkpoint.safetensors",
        device,
        workers,
    )
    network.half().float()  # calibrate the weights as they will be stored
    channels = {
        "as recorded": Augmentation(),
        "through a telephone": Augmentation(telephone=1),
        "augmented": recipe.augmentation,
    }
    trials = []
    for name, chances in channels.items():
        trials.append(run_trials(network, calibration_batches(chances)))
        console.print(f"Calibrating on held-out crops {name}: EER {trials[-1].eer:.1f} %")
    calibration = fit_calibration(trials)
    console.print(rates := describe_errors(calibration, trials))
    header = Header(network=recipe.network, calibration=calibration, error_rates=rates)
    write_model(path := out / "model.safetensors", Model(header, network))
    return path
