"""The base of everything that is read from a recipe, a configuration or a model file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from streamguard.errors import SettingsError


class Settings(BaseModel):
    """Validated, immutable settings, in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}; give the path of a YAML file") from error
    if not isinstance(settings, dict | None):
        raise SettingsError(f"{path} is not made of `key: value` lines; see the docs' examples")
    return settings or {}


def parse_yaml(text: bytes | str, name: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SettingsError(f"{name} is not valid YAML at line {line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise SettingsError(f"{name} is not valid YAML text; save it as UTF-8") from error


def describe(error: ValidationError) -> str:
    """Each key at fault and why, without its value, which may be a secret."""
    problems = (
        f"{'.'.join(map(str, e['loc']))}: {e['msg']}".removeprefix(": ") for e in error.errors()[:5]
    )
    text = "; ".join(problems).replace("Extra inputs are not permitted", "unknown key")
    return text.replace("Value error, ", "")
