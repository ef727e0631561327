"""YAML recipes: everything that decides a training run, apart from its clips."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator
from safetensors import SafetensorError, safe_open

from streamguard.audio.timing import BLOCK_S, WINDOW_S
from streamguard.errors import SettingsError
from streamguard.models.architecture import NetworkSettings
from streamguard.models.parts.pooled import Pooled
from streamguard.models.parts.published import Published
from streamguard.models.store import read_model
from streamguard.settings import Settings, describe, parse_yaml, read_yaml
from streamguard_training.augment.chain import Augmentation
from streamguard_training.data.sampling import HeldOut
from streamguard_training.fit.losses import Loss
from streamguard_training.fit.optimiser import Optimiser

SHIPPED = Path(__file__).parents[1] / "recipes"


class Recipe(Settings):
    network: NetworkSettings
    pretrained: Published | None = None
    # Models, as --model takes them.
    start_from: str | None = None
    teacher: str | None = None
    earlier_start: str | None = None  # what keep_start goes back to, if not start_from
    keep_start: float = Field(default=0, ge=0, lt=1)  # its share in the finished weights
    average_with: tuple[PositiveInt, ...] = ()  # steps whose weights count as the last one's do
    seed: int = Field(default=0, ge=0, lt=2**31)
    steps: int = Field(ge=0)
    batch: int = Field(default=32, ge=2)
    crop_s: float = Field(default=WINDOW_S, ge=BLOCK_S, le=WINDOW_S)
    precision: Literal["fp32", "bf16"] = "fp32"
    cached_batches: int = Field(default=0, ge=0)  # encoded once, and then gone through repeatedly
    reuse: int = Field(default=1, ge=1, le=16)  # different crops of each simulated call
    optimiser: Optimiser = Optimiser()
    loss: Loss = Loss()
    augmentation: Augmentation = Augmentation()
    playback: float = Field(default=0, ge=0, lt=1)  # the share of crops played from a loudspeaker
    imitations: float = Field(default=0, ge=0, lt=1)  # the share of genuine crops made into fakes
    emphasis: dict[str, PositiveFloat] = Field(default_factory=dict)  # on some generators' clips
    held_out: HeldOut = HeldOut()
    checkpoint_every: int = Field(default=100, ge=1)
    validate_every: int = Field(default=1000, ge=1)
    validation_batches: int = Field(default=20, ge=1)
    calibration_batches: int = Field(default=40, ge=1)  # of whole calls

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        if self.teacher and self.cached_batches:
            raise ValueError("a teacher needs the audio; remove teacher or cached_batches")
        if self.keep_start and not self.start_from:
            raise ValueError("keep_start needs a model to start from; give one with --from")
        if any(step >= self.steps for step in self.average_with):
            raise ValueError("average_with takes steps before the last; remove the others")
        return self


def read_recipe(
    name_or_path: str, overrides: Sequence[str] = (), start_from: str | None = None
) -> Recipe:
    """A shipped recipe, a file or a checkpoint's, with overrides such as `batch=16`.

    What the network leaves unsaid comes from the model in `start_from`.
    """
    path = _locate(name_or_path, Path())
    settings = _saved_in(path) if path.suffix == ".safetensors" else _extended(path, ())
    for override in overrides:
        _apply(settings, override)
    settings |= {"start_from": start_from} if start_from else {}
    network, source = settings.get("network", {}), settings.get("start_from")
    if isinstance(source, str) and isinstance(network, dict):
        settings["network"] = _completed(network, source)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise SettingsError(f"{path}: {describe(error)}") from error


def _completed(network: dict[str, Any], source: str) -> dict[str, Any]:
    """With the architecture of the model `source`, or its encoders, if they are not named."""
    if "architecture" not in network:
        return read_model(source).header.network.model_dump() | network
    encoder = network.get("encoder")
    if not isinstance(encoder, dict) or encoder.get("source") != "own" or "members" in encoder:
        return network
    backbones = read_model(source).network.backbones()
    if not (members := [each.settings for each in backbones if isinstance(each, Pooled)]):
        raise SettingsError(f"{source} has no encoder to lend; give another with --from")
    return network | {"encoder": encoder | {"members": members}}


def _locate(name_or_path: str, folder: Path) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name_or_path, folder / name_or_path)
    if not path.exists():
        raise SettingsError(
            f"no recipe {name_or_path!r}; give a YAML file or one of {', '.join(shipped)}"
        )
    return path


def _saved_in(checkpoint: Path) -> dict[str, Any]:
    try:
        with safe_open(checkpoint, "np") as file:
            return dict(json.loads((file.metadata() or {})["recipe"]))
    except (SafetensorError, KeyError, ValueError) as error:
        raise SettingsError(
            f"{checkpoint} holds no recipe; give a run's checkpoint.safetensors"
        ) from error


def _extended(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """A file's keys, over those of the recipe that it extends."""
    if path.resolve() in children:
        raise SettingsError(f"{path} extends itself; remove one `extends` from the circle")
    settings = read_yaml(path)
    if (parent := settings.pop("extends", None)) is None:
        return settings
    inherited = _extended(_locate(str(parent), path.parent), (*children, path.resolve()))
    return dict(_merged(inherited, settings))


def _merged(old: Any, new: Any) -> Any:
    """Mappings merge key by key. A network that names its architecture is whole by itself."""
    if not (isinstance(old, dict) and isinstance(new, dict)) or "architecture" in new:
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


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
