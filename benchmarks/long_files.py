"""Time and peak memory of `scan` for ten hours of speech, against one hour."""

import tempfile
from pathlib import Path

import soundfile

from common import launch, speech

with tempfile.TemporaryDirectory() as scratch:
    path, minute, costs = Path(scratch, "long.wav"), speech(60, 8000), []
    for hours in (1, 10):
        with soundfile.SoundFile(path, "w", 8000, 1, "ULAW") as file:
            for _ in range(60 * hours):
                file.write(minute)
        costs.append(launch("scan", path, "--json", "--threads", 2))
        print(f"{hours} h: {costs[-1][0]:.0f} s, {costs[-1][1]:.0f} MB", flush=True)
    print(f"time {costs[1][0] / costs[0][0]:.1f}x, memory {costs[1][1] / costs[0][1]:.3f}x")
