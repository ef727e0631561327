"""Model files: safetensors with the network's settings and calibration in the header."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from streamguard.errors import ModelError
from streamguard.models import NetworkSettings, int8
from streamguard.models.architectures.fusion import Fusion, FusionSettings, MemberSettings
from streamguard.models.calibration import Calibration, averaged
from streamguard.models.network import Network
from streamguard.models.rates import Rates
from streamguard.settings import Settings

FORMAT_VERSION = "1"
FOLDER = Path(__file__).parents[1] / "weights"
DEFAULT = "fused"


class Header(Settings):
    network: NetworkSettings
    calibration: Calibration
    error_rates: str  # in plain words, for reports
    rates: tuple[Rates, ...] = ()


@dataclass(frozen=True, slots=True)
class Model:
    header: Header
    network: Network
    version: str = "unsaved"  # the file's name and the start of its checksum


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}


def round_as_stored(network: Network) -> None:
    """Give a trained network's weights the values that they will have in use."""
    network.load_state_dict(_stored(network))  # first, so that a second rounding changes nothing
    int8.round_weights(network)
    network.load_state_dict(_stored(network))


def _stored(network: Network) -> dict[str, torch.Tensor]:
    """fp16, but for variances, which can lie outside its range."""
    return {
        name: (value.half() if value.is_floating_point() and "_var" not in name else value)
        .cpu()
        .contiguous()
        for name, value in network.state_dict().items()
    }


def write_model(path: Path, model: Model) -> None:
    weights = _stored(model.network)
    header = model.header.model_dump_json()
    metadata = {
        "streamguard_format": FORMAT_VERSION,
        "header": header,
        "sha256": _checksum(header, weights),
    }
    partial = path.with_suffix(".part")
    partial.write_bytes(save(weights, metadata))
    partial.replace(path)


def read_model(name_or_path: str | os.PathLike[str]) -> Model:
    """A shipped model, a file, or several of those joined by `+`."""
    models = [_read_file(_locate(part)) for part in _parts(os.fspath(name_or_path))]
    return models[0] if len(models) == 1 else _fuse(models)


def from_anywhere(name: str) -> str:
    """The same choice of model, for a process in another folder."""
    return "+".join(str(Path(p).absolute()) if Path(p).is_file() else p for p in _parts(name))


def _parts(name: str) -> list[str]:
    return [name] if Path(name).is_file() else name.split("+")


def _locate(name: str) -> Path:
    shipped = shipped_models()
    path = shipped.get(DEFAULT if name == "default" else name, Path(name))
    if not path.is_file():
        raise ModelError(
            f"no model {name!r}; use default, {', '.join(shipped)} or the path of a model file"
        )
    return path


def _fuse(models: list[Model]) -> Model:
    """The mean of the models' calibrated scores. A sum would count the same evidence twice."""
    members: list[MemberSettings] = []
    networks: list[Network] = []
    weights: list[float] = []
    for model in models:
        settings, network = model.header.network, model.network
        own = settings.weights if isinstance(settings, FusionSettings) else (1,)
        members += settings.members if isinstance(settings, FusionSettings) else [settings]
        networks += network.networks if isinstance(network, Fusion) else [network]
        weights += [weight * model.header.calibration.slope / len(models) for weight in own]
    header = Header(
        network=FusionSettings(members=tuple(members), weights=tuple(weights)),
        calibration=averaged([model.header.calibration for model in models]),
        error_rates="The error rates of this combination of models have not been measured.",
    )
    version = " + ".join(model.version for model in models)
    return Model(header, Fusion(networks, tuple(weights)), version)


def _read_file(path: Path) -> Model:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        _check_format(path, metadata.get("streamguard_format"))
        weights = load_file(path)
        if metadata["sha256"] != _checksum(metadata["header"], weights):
            raise ValueError("its checksum is wrong")
        header = Header.model_validate_json(metadata["header"])
        with torch.random.fork_rng(devices=[]):
            network = header.network.build()
        network.load_state_dict(weights)
    except ModelError:
        raise
    except (OSError, SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"{path} is damaged or not a model ({reason}); copy it again or reinstall streamguard"
        ) from error
    return Model(header, network, f"{path.stem} {metadata['sha256'][:12]}")


def _check_format(path: Path, version: str | None) -> None:
    if version is None:
        raise ModelError(
            f"{path} is not a streamguard model; use the model.safetensors that training writes"
        )
    if version != FORMAT_VERSION:
        raise ModelError(
            f"{path} has format {version!r} and this release reads {FORMAT_VERSION}; "
            "upgrade streamguard"
        )


def _checksum(header: str, weights: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(weights):
        digest.update(weights[name].numpy().tobytes())
    return digest.hexdigest()
