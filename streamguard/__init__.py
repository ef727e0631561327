"""A streaming detector of fake voices.

>>> for verdict in streamguard.load().scan("call.flac"):
...     print(verdict.end_s, verdict.label)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamguard.errors import AudioError, DeviceError, ModelError, StreamguardError
from streamguard.results import Label, Segment, Summary, Verdict

if TYPE_CHECKING:
    from streamguard.audio.pcm import decode
    from streamguard.detector import Detector, load
    from streamguard.engine.pool import Pool, PooledStream
    from streamguard.engine.stream import Stream
    from streamguard.recordings.scan import Scan

__all__ = [
    "AudioError",
    "Detector",
    "DeviceError",
    "Label",
    "ModelError",
    "Pool",
    "PooledStream",
    "Scan",
    "Segment",
    "Stream",
    "StreamguardError",
    "Summary",
    "Verdict",
    "decode",
    "load",
]

# These need NumPy or torch, which `streamguard --help` should not wait for.
_LAZY = {
    "decode": "audio.pcm",
    "Detector": "detector",
    "load": "detector",
    "Pool": "engine.pool",
    "PooledStream": "engine.pool",
    "Scan": "recordings.scan",
    "Stream": "engine.stream",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'streamguard' has no attribute {name!r}")
    return getattr(import_module(f"streamguard.{_LAZY[name]}"), name)
