"""What is kept of each block of a channel: 16 bytes, so that ten hours take about a megabyte."""

import math
from array import array
from dataclasses import dataclass, field

from streamguard.engine.windows import WindowScore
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

    def add(self, window: WindowScore, verdict: Verdict) -> None:
        self.end_s = verdict.end_s
        self.peaks.append(window.peak)
        self.logits.append(math.nan if window.block_logit is None else window.block_logit)
        self.scores.append(math.nan if verdict.spoof_score is None else verdict.spoof_score)
        self.replays.append(math.nan if verdict.replay_score is None else verdict.replay_score)
