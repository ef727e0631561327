"""The settings that build a network. Each file in architectures/ adds those named after it."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Self

from pydantic import BeforeValidator, SerializeAsAny

from streamguard.models import architectures
from streamguard.models.network import Network
from streamguard.settings import Settings


class Architecture(Settings, ABC):
    architecture: str

    @abstractmethod
    def build(self) -> Network: ...

    def calibrated(self, shares: Sequence[float], line_offsets: Sequence[float]) -> Self:
        """With the weights that calibration found for the network's `terms` and `line`."""
        return self


def _resolve(settings: object) -> object:
    if not isinstance(settings, dict):
        return settings
    names = [module.name for module in pkgutil.iter_modules(architectures.__path__)]
    if (name := settings.get("architecture")) not in names:
        raise ValueError(f"architecture must be one of {', '.join(names)}")
    module = import_module(f"{architectures.__name__}.{name}")
    return getattr(module, f"{str(name).capitalize()}Settings").model_validate(settings)


NetworkSettings = Annotated[SerializeAsAny[Architecture], BeforeValidator(_resolve)]
