"""YAML recipes: everything that decides a training run, apart from its clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from streamguard.audio.timing import BLOCK_S, WINDOW_S
from streamguard.errors import SettingsError
from streamguard.models import NetworkSettings
from streamguard.models.store import read_model
from streamguard.settings import Settings, describe, parse_yaml, read_yaml
from streamguard_training.augment.effects import Augmentation
from streamguard_training.data.sampling import HeldOut
from streamguard_training.fit.losses import Loss
from streamguard_training.fit.optimiser import Optimiser
from streamguard_training.fit.pretrained import Pretrained

SHIPPED = Path(__file__).parents[1] / "recipes"


class Recipe(Settings):
    network: NetworkSettings
    pretrained: Pretrained | None = None
    # Models, as --model takes them.
    start_from: str | None = None
    teacher: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    steps: int = Field(ge=0)
    batch: int = Field(default=32, ge=2)
    crop_s: float = Field(default=WINDOW_S, ge=BLOCK_S, le=WINDOW_S)
    precision: Literal["fp32", "bf16"] = "fp32"
    cached_batches: int = Field(default=0, ge=0)  # encoded once, and then gone through repeatedly
    optimiser: Optimiser = Optimiser()
    loss: Loss = Loss()
    augmentation: Augmentation = Augmentation()
    playback: float = Field(default=0, ge=0, lt=1)  # the share of crops played from a loudspeaker
    imitations: float = Field(default=0, ge=0, lt=1)  # the share of genuine crops made into fakes
    held_out: HeldOut = HeldOut()
    checkpoint_every: int = Field(default=100, ge=1)
    validate_every: int = Field(default=1000, ge=1)
    validation_batches: int = Field(default=20, ge=1)
    calibration_batches: int = Field(default=40, ge=1)  # for each of three channels

    @model_validator(mode="after")
    def _check_teacher(self) -> Self:
        if self.teacher and self.cached_batches:
            raise ValueError("a teacher needs the audio; remove teacher or cached_batches")
        return self


def read_recipe(
    name_or_path: str, overrides: Sequence[str] = (), start_from: str | None = None
) -> Recipe:
    """A shipped recipe or a file, with overrides such as `optimiser.learning_rate=1e-4`.

    Without an architecture, the network is that of the model in `start_from`.
    """
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.exists():
        raise SettingsError(
            f"no recipe {name_or_path!r}; give a YAML file or one of {', '.join(shipped)}"
        )
    settings = read_yaml(path)
    for override in overrides:
        _apply(settings, override)
    settings |= {"start_from": start_from} if start_from else {}
    changes, source = settings.get("network", {}), settings.get("start_from")
    if isinstance(source, str) and isinstance(changes, dict) and "architecture" not in changes:
        settings["network"] = read_model(source).header.network.model_dump() | changes
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise SettingsError(f"{path}: {describe(error)}") from error


def _apply(settings: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    *parents, leaf = key.strip().split(".")
    for parent in parents:
        settings = settings.setdefault(parent, {}) if isinstance(settings, dict) else settings
    if not equals or not isinstance(settings, dict):
        raise SettingsError(
            f"cannot apply {override!r}; write it like optimiser.learning_rate=1e-4"
        )
    settings[leaf] = parse_yaml(value, repr(override))
