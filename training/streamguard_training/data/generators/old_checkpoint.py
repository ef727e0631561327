"""Checkpoints from before torch 1.6, which torch now opens only if they may run any code."""

import pickle
from types import SimpleNamespace
from typing import IO, Any

import torch

from streamguard.errors import TrainingError

TENSOR_PARTS = {
    "collections.OrderedDict",
    "torch._utils._rebuild_tensor_v2",
    "torch.FloatStorage",
}


class _TensorsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in TENSOR_PARTS:
            raise TrainingError(f"a checkpoint holds {module}.{name}; clone its repository again")
        return super().find_class(module, name)


def read_old_checkpoint(file: IO[bytes]) -> Any:
    reader = SimpleNamespace(
        __name__=__name__,
        Unpickler=_TensorsOnly,
        load=lambda source, **options: _TensorsOnly(source, **options).load(),
    )
    return torch.load(file, "cpu", reader, weights_only=False)
