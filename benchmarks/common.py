"""What the benchmarks share: speech to feed in, and ways to time and to launch."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

EXAMPLES = Path(__file__).parents[1] / "examples"
METER = Path(__file__).with_name("meter.py")
COMMAND = [sys.executable, "-m", "streamguard"]
MODEL = os.environ.get("STREAMGUARD_MODEL", "default")


def speech(seconds: float, rate: int) -> np.ndarray:
    """Continuous speech, so that the gate saves no work."""
    samples, source_rate = soundfile.read(EXAMPLES / "genuine.flac", dtype="float32")
    spoken = soxr.resample(samples[source_rate // 4 : -source_rate // 4], source_rate, rate)
    return np.resize(spoken, round(seconds * rate))


def cpu_seconds(job, repeats: int = 3) -> float:
    """The median, after one run that warms the caches."""
    times = []
    for _ in range(repeats + 1):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return float(np.median(times[1:]))


def launch(*arguments) -> tuple[float, float]:
    """Run the command to its end: (seconds on the clock, peak memory in MB)."""
    # A child's peak starts at its parent's, so a small process stands between them.
    report = subprocess.check_output([sys.executable, METER, *COMMAND, *map(str, arguments)])
    seconds, peak = map(float, report.split())
    return seconds, peak
