"""Other people's models and libraries, which only the building of corpora and lines needs."""

import ctypes
from ctypes.util import find_library
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from streamguard.errors import TrainingError


def data_extra(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise TrainingError(
            f"{name} is missing; install it with `pip install '.[data]'`"
        ) from error


def onnx_session(path: str | Path) -> Any:
    runtime = data_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(path, options, ["CPUExecutionProvider"])


@cache
def system_library(name: str, debian_package: str) -> ctypes.CDLL:
    if not (path := find_library(name)):
        raise TrainingError(f"lib{name} is missing; on Debian, install {debian_package}")
    return ctypes.CDLL(path)
