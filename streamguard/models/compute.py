"""Where the network runs."""

from collections.abc import Callable

import torch

from streamguard.errors import ModelError

AVAILABLE: dict[str, Callable[[], bool]] = {
    "cuda": torch.cuda.is_available,
    "mps": torch.backends.mps.is_available,
    "cpu": lambda: True,
}


def choose_device(compute: str) -> torch.device:
    if compute == "auto":
        return torch.device(next(name for name, available in AVAILABLE.items() if available()))
    if compute not in AVAILABLE:
        raise ModelError(f"unknown compute {compute!r}; use auto, cpu, mps or cuda")
    if not AVAILABLE[compute]():
        raise ModelError(f"{compute} is not available to this build of torch; use cpu or auto")
    return torch.device(compute)
