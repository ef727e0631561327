"""A first-order low-pass filter, for the speech gate."""

from streamguard_kernels.compiler import Floats, kernel


@kernel
def tilt(samples: Floats, pole: float) -> float:
    """Remove the mean of `samples` and filter them, in place. Returns their largest magnitude."""
    mean, value, peak = 0.0, 0.0, 0.0
    for sample in samples:
        mean += sample
    mean /= samples.size
    for index in range(samples.size):
        value = pole * value + (samples[index] - mean)
        samples[index] = value
        peak = max(peak, abs(value))
    return peak
