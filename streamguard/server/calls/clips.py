"""The stretch of a leg's audio around each of its alerts."""

from collections import deque

import numpy as np

from streamguard.audio.samples import Samples, as_float32
from streamguard.server.store.writing import Clip

BEFORE_S, AFTER_S = 10, 5
MOST_CLIPS = 10  # of a leg
MOST_HELD_S = 150  # however far scoring is behind


class Clips:
    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._held: deque[tuple[int, Samples]] = deque()  # by first sample
        self._open: dict[int, tuple[int, int]] = {}  # by alert: first and last sample
        self._ready: dict[int, Clip] = {}
        self._count = 0

    def add(self, start: int, samples: Samples) -> None:
        self._held.append((start, samples))
        self._forget_before(start - MOST_HELD_S * self._rate)

    def begin(self, alert: int, at_s: float) -> float | None:
        """Keep the audio around this moment. Gives where it starts, unless there are too many."""
        if self._count == MOST_CLIPS:
            return None
        self._count += 1
        start_s = max(at_s - BEFORE_S, 0.0)
        self._open[alert] = round(start_s * self._rate), round((at_s + AFTER_S) * self._rate)
        self._cut(alert)  # at once, in case this process does not live to hear the rest
        return start_s

    def scored_until(self, end_s: float) -> None:
        """Infinity completes every clip."""
        for alert in [alert for alert, (_, end) in self._open.items() if end <= end_s * self._rate]:
            self._cut(alert)
            del self._open[alert]
        starts = [start for start, _ in self._open.values()]
        self._forget_before(min([(end_s - BEFORE_S) * self._rate, *starts]))

    def take(self) -> dict[int, Clip]:
        ready, self._ready = self._ready, {}
        return ready

    def _cut(self, alert: int) -> None:
        """What was lost or paused is silence."""
        start, end = self._open[alert]
        clip, length = np.zeros(end - start, np.float32), 0
        for first, samples in self._held:
            part = samples[max(start - first, 0) : max(end - first, 0)]
            if part.size:
                length = max(first - start, 0) + part.size
                clip[length - part.size : length] = as_float32(part)
        self._ready[alert] = Clip(clip[:length], self._rate)

    def _forget_before(self, sample: float) -> None:
        while self._held and self._held[0][0] + self._held[0][1].size <= sample:
            self._held.popleft()
