"""Headerless audio: linear PCM and G.711."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamguard.audio.codecs.table import Encoding
from streamguard.audio.samples import Samples
from streamguard.errors import AudioError


def _mulaw_table() -> NDArray[np.int16]:
    code = np.arange(256) ^ 0xFF
    magnitude = ((8 * (code & 15) + 132) << (code >> 4 & 7)) - 132
    return np.asarray(np.where(code & 128, -magnitude, magnitude), np.int16)


def _alaw_table() -> NDArray[np.int16]:
    code = np.arange(256) ^ 0x55
    exponent, steps = code >> 4 & 7, 16 * (code & 15)
    magnitude = np.where(exponent, (steps + 264) << exponent >> 1, steps + 8)
    return np.where(code & 128, magnitude, -magnitude).astype(np.int16)


TABLES: dict[str, NDArray[np.int16]] = {
    Encoding.MULAW: _mulaw_table(),
    Encoding.ALAW: _alaw_table(),
}
TYPES: dict[str, np.dtype[Any]] = {
    Encoding.S16LE: np.dtype("<i2"),
    Encoding.S16BE: np.dtype(">i2"),
    Encoding.F32LE: np.dtype("<f4"),
    **dict.fromkeys(TABLES, np.dtype("u1")),
}


def sample_bytes(encoding: str) -> int:
    if encoding not in TYPES:
        raise AudioError(f"unknown encoding {encoding!r}; use one of {', '.join(Encoding)}")
    return TYPES[encoding].itemsize


def decode(data: bytes, encoding: str = "s16le") -> Samples:
    """Bytes of s16le, s16be, f32le, mulaw or alaw as an array that a stream accepts."""
    if len(data) % sample_bytes(encoding):
        raise AudioError(f"{len(data)} bytes are not whole {encoding} samples; check the encoding")
    samples = np.frombuffer(data, TYPES[encoding])
    return TABLES[encoding].take(samples) if encoding in TABLES else samples


class PcmDecoder:
    """Interleaved channels that arrive in pieces, which may end within a sample."""

    def __init__(self, encoding: str, channels: int = 1) -> None:
        self._encoding = encoding
        self._channels = channels
        self._frame_bytes = channels * sample_bytes(encoding)
        self._rest = b""

    def decode(self, data: bytes) -> Samples:
        """A (channels, samples) array."""
        data = self._rest + data
        whole = len(data) - len(data) % self._frame_bytes
        self._rest = data[whole:]
        return decode(data[:whole], self._encoding).reshape(-1, self._channels).T
