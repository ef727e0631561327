"""Model files: safetensors with the network's settings and calibration in the header."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from streamguard.calibration import Calibration
from streamguard.errors import ModelError
from streamguard.models import NetworkSettings
from streamguard.models.network import Network
from streamguard.settings import Settings

FORMAT_VERSION = "1"
FOLDER = Path(__file__).parents[1] / "weights"
DEFAULT = "blockwise"


class Header(Settings):
    network: NetworkSettings
    calibration: Calibration
    error_rates: str  # in plain words, for reports


@dataclass(frozen=True, slots=True)
class Model:
    header: Header
    network: Network
    version: str = "unsaved"  # the file's name and the start of its checksum


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}


def write_model(path: Path, model: Model) -> None:
    weights = {
        name: value.cpu().half() if value.is_floating_point() else value.cpu()
        for name, value in model.network.state_dict().items()
    }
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
    shipped, name = shipped_models(), os.fspath(name_or_path)
    path = shipped.get(DEFAULT if name == "default" else name, Path(name))
    if not path.is_file():
        raise ModelError(
            f"no model {name!r}; use default, {', '.join(shipped)} or the path of a model file"
        )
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
