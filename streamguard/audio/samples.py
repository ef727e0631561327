"""What the engine accepts as audio."""

from numbers import Real

import numpy as np
from numpy.typing import NDArray

from streamguard.errors import AudioError

Samples = NDArray[np.floating] | NDArray[np.int16]

LOWEST_RATE, HIGHEST_RATE = 4_000, 768_000
LARGEST_SAMPLE = 1e10  # beyond this a frame's energy would overflow float32


def check_rate(rate: int) -> int:
    if not (isinstance(rate, Real) and LOWEST_RATE <= rate <= HIGHEST_RATE) or rate % 1:
        raise AudioError(
            f"sample rate {rate!r} is not a whole number from {LOWEST_RATE} to {HIGHEST_RATE}; "
            "give it in hertz, such as 8000"
        )
    return int(rate)


def check_samples(samples: Samples) -> None:
    if not isinstance(samples, np.ndarray):
        raise AudioError(
            f"expected a NumPy array, got {type(samples).__name__}; "
            "for PCM or G.711 bytes use streamguard.decode(data, encoding)"
        )
    if samples.ndim != 1:
        raise AudioError(
            f"expected mono audio, got shape {samples.shape}; "
            "open one stream per channel and push one-dimensional arrays"
        )
    if samples.dtype.kind == "f":
        for extreme in (float(samples.min(initial=0)), float(samples.max(initial=0))):
            if not abs(extreme) <= LARGEST_SAMPLE:
                raise AudioError(
                    f"the audio holds the sample value {extreme}; samples must be finite and "
                    "near -1 to 1, so check what produced it"
                )
    elif samples.dtype.type is not np.int16:
        raise AudioError(f"expected float or int16 samples, got {samples.dtype}; convert them")


def as_float32(samples: Samples) -> NDArray[np.float32]:
    if samples.dtype.kind == "i":
        return samples.astype(np.float32) * np.float32(2**-15)
    return np.ascontiguousarray(samples, np.float32)


def silence(count: int) -> NDArray[np.int16]:
    """`count` zeros that take no memory."""
    if count < 0:
        raise AudioError(f"cannot skip {count} samples; give the number lost, 0 or more")
    return np.broadcast_to(np.int16(0), count)
