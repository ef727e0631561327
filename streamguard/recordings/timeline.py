"""What is kept of each block of a channel: 16 bytes, so that ten hours take about a megabyte."""

import math
from array import array
from dataclasses import dataclass, field

from streamguard.engine.windows import Reading
from streamguard.results import Verdict


@dataclass(slots=True)
class Timeline:
    """One entry in each array for each block; NaN where there is no speech."""

    channel: int
    start_s: float
    end_s: float
    peaks: "array[float]" = field(default_factory=lambda: array("f"))
    logits: "array[float]" = field(default_factory=lambda: array("f"))
    scores: "array[float]" = field(default_factory=lambda: array("f"))
    replays: "array[float]" = field(default_factory=lambda: array("f"))

    def add(self, reading: Reading, verdict: Verdict) -> None:
        self.end_s = verdict.end_s
        self.peaks.append(reading.peak)
        self.logits.append(math.nan if reading.block_logit is None else reading.block_logit)
        self.scores.append(math.nan if verdict.spoof_score is None else verdict.spoof_score)
        self.replays.append(math.nan if verdict.replay_score is None else verdict.replay_score)
