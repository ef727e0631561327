"""Model files: safetensors with the network's settings and calibration in the header."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from streamguard.errors import ModelError
from streamguard.models import int8
from streamguard.models.architecture import NetworkSettings
from streamguard.models.architectures.fusion import fused
from streamguard.models.calibration import Calibration, averaged
from streamguard.models.network import Network
from streamguard.models.rates import Rates
from streamguard.settings import Settings

FORMAT_VERSION = "2"
FOLDER = Path(__file__).parents[1] / "weights"
DEFAULT = "coherence"
LENT_PREFIX = "encoder.members.0."  # under which a shipped back end finds its lender's weights

Weights = dict[str, torch.Tensor]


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
    return dict(sorted((path.stem, path) for path in FOLDER.glob("*.safetensors")))


def round_as_stored(network: Network) -> None:
    """Give a trained network's weights the values that they will have in use."""
    network.load_state_dict(_stored(network))  # first, so that a second rounding changes nothing
    int8.round_weights(network)
    network.load_state_dict(_stored(network))


def _stored(network: Network) -> Weights:
    """fp16, but for variances, which can lie outside its range."""
    return {
        name: (value.half() if value.is_floating_point() and "_var" not in name else value)
        .cpu()
        .contiguous()
        for name, value in network.state_dict().items()
    }


def write_model(path: Path, model: Model, lender: Path | None = None) -> None:
    """With a shipped `lender`, its weights are left out, and it is named by its checksum."""
    weights, header = _stored(model.network), model.header.model_dump_json()
    metadata = {
        "streamguard_format": FORMAT_VERSION,
        "header": header,
        "eight_bit": json.dumps(model.network.eight_bit),
        "sha256": _checksum(header, weights),
    }
    if lender:
        metadata["lender"], lent = _metadata(lender)["sha256"], _lent(lender)
        weights = {n: w for n, w in weights.items() if not (n in lent and w.equal(lent[n]))}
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
    shares = [model.header.calibration.slope / len(models) for model in models]
    settings, network = fused(
        [(m.header.network, m.network, share) for m, share in zip(models, shares, strict=True)]
    )
    header = Header(
        network=settings,
        calibration=averaged([model.header.calibration for model in models]),
        error_rates="The error rates of this combination of models have not been measured.",
    )
    version = " + ".join(model.version for model in models)
    return Model(header, network, version)


def _read_file(path: Path) -> Model:
    try:
        metadata = _metadata(path)
        _check_format(path, version := metadata.get("streamguard_format"))
        weights = load_file(path)
        if "lender" in metadata:
            weights = _lent(_shipped_with(metadata["lender"])) | weights
        if metadata["sha256"] != _checksum(metadata["header"], weights):
            raise ValueError("its checksum is wrong")
        stored = json.loads(metadata["header"])
        header = Header.model_validate(_header_from_1(stored) if version == "1" else stored)
        with torch.random.fork_rng(devices=[]):
            network = header.network.build()
        network.load_state_dict(weights)
        network.eight_bit = (
            _eight_bit_from_1(network) if version == "1" else json.loads(metadata["eight_bit"])
        )
    except ModelError:
        raise
    except (OSError, SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"{path} is damaged or not a model ({reason}); copy it again or reinstall streamguard"
        ) from error
    return Model(header, network, f"{path.stem} {metadata['sha256'][:12]}")


def _metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return dict(file.metadata() or {})


def _shipped_with(checksum: str) -> Path:
    for path in shipped_models().values():
        if _metadata(path)["sha256"] == checksum:
            return path
    raise ValueError(f"its encoder is in the model {checksum[:12]}, which is not installed")


def _lent(lender: Path) -> Weights:
    return {LENT_PREFIX + name: weight for name, weight in load_file(lender).items()}


def _header_from_1(header: dict[str, Any]) -> dict[str, Any]:
    """The first files of format 1 did not state their margin, which was then fixed."""
    return header | {"calibration": {"stretch_margin": 1.75} | header["calibration"]}


def _eight_bit_from_1(network: Network) -> bool:
    """Format 1 did not say whether its weights were rounded."""
    samples = (int8.levels_of(weight[:8])[0] for weight in int8.large_matrices(network))
    return all((levels - levels.round()).abs().max() <= 0.2 for levels in samples)


def _check_format(path: Path, version: str | None) -> None:
    if version is None:
        raise ModelError(
            f"{path} is not a streamguard model; use the model.safetensors that training writes"
        )
    if version not in ("1", FORMAT_VERSION):
        raise ModelError(
            f"{path} has format {version!r} and this release reads up to {FORMAT_VERSION}; "
            "upgrade streamguard"
        )


def _checksum(header: str, weights: Weights) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(weights):
        digest.update(weights[name].numpy().tobytes())
    return digest.hexdigest()
