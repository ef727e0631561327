"""YAML recipes: everything that decides a training run, apart from its clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, ValidationError

from streamguard.errors import TrainingError
from streamguard.models import NetworkSettings
from streamguard.settings import Settings
from streamguard.timing import BLOCK_S, WINDOW_S
from streamguard_training.augment import Augmentation
from streamguard_training.losses import Loss
from streamguard_training.optimiser import Optimiser
from streamguard_training.pretrained import Pretrained
from streamguard_training.sampling import HeldOut

SHIPPED = Path(__file__).parent / "recipes"


class Recipe(Settings):
    network: NetworkSettings
    pretrained: Pretrained | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    steps: int = Field(ge=1)
    batch: int = Field(default=32, ge=2)
    crop_s: float = Field(default=WINDOW_S, ge=BLOCK_S, le=WINDOW_S)
    optimiser: Optimiser = Optimiser()
    loss: Loss = Loss()
    augmentation: Augmentation = Augmentation()
    held_out: HeldOut = HeldOut()
    checkpoint_every: int = Field(default=100, ge=1)
    validate_every: int = Field(default=1000, ge=1)
    validation_batches: int = Field(default=20, ge=1)
    calibration_batches: int = Field(default=40, ge=1)  # for each of three channels


def read_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a file, with overrides such as `optimiser.learning_rate=1e-4`."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name_or_path, Path(name_or_path))
    try:
        settings = yaml.safe_load(path.read_bytes())
        if not isinstance(settings, dict):
            raise TrainingError(f"{path} is not a list of `key: value` lines; see docs/training.md")
        for override in overrides:
            _apply(settings, override)
        return Recipe.model_validate(settings)
    except OSError as error:
        raise TrainingError(
            f"{path}: {error.strerror}; give a YAML file or one of {', '.join(shipped)}"
        ) from error
    except yaml.YAMLError as error:
        raise TrainingError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        message = "; ".join(problems).replace("Extra inputs are not permitted", "unknown key")
        raise TrainingError(f"{path}: {message}") from error


def _apply(settings: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    *parents, leaf = key.strip().split(".")
    for parent in parents:
        settings = settings.setdefault(parent, {}) if isinstance(settings, dict) else settings
    if not equals or not isinstance(settings, dict):
        raise TrainingError(
            f"cannot apply {override!r}; write it like optimiser.learning_rate=1e-4"
        )
    settings[leaf] = yaml.safe_load(value)
