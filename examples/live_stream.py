"""Follow a call in which a synthetic voice takes over: python examples/live_stream.py"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

import streamguard

RATE = 16_000
PACKET = RATE // 50


def call_packets() -> Iterator[np.ndarray]:
    """Stands in for a call's socket."""
    for name in ["genuine.flac"] + 3 * ["synthetic.flac"]:
        samples, rate = soundfile.read(Path(__file__).with_name(name), dtype="int16")
        samples = soxr.resample(samples, rate, RATE)
        yield from np.split(samples, range(PACKET, samples.size, PACKET))


def show(verdicts: list[streamguard.Verdict]) -> None:
    for verdict in verdicts:
        print(f"{verdict.end_s:5.1f} s  {verdict.label}{'  ALERT' if verdict.alert else ''}")


stream = streamguard.load().stream(sample_rate=RATE)
for packet in call_packets():
    show(stream.push(packet))
show(stream.finish())
print(f"the call: {stream.summary.label}")
