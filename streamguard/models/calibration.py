"""From a network's logit to a likelihood ratio and a label."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from pydantic import Field

from streamguard.settings import Settings


class Calibration(Settings):
    slope: float = Field(ge=0)
    offset: float
    half_trust_s: float = Field(ge=0)  # the speech after which a score has half its full weight
    spoof_at: float = Field(gt=0)
    genuine_at: float = Field(le=0)
    # A long call offers many chances to be wrong, so a stretch that is unlike the rest needs more.
    stretch_margin: float = Field(ge=0)
    # The same for an alert before the first full window, which the summary would often withdraw.
    first_margin: float = Field(default=1.5, ge=0)
    replay: tuple[float, float] | None = None  # the slope and offset of the replay logit
    replay_at: float | None = None  # the replay score from which a voice is not cleared

    def score[Value: (float, np.ndarray)](self, logit: Value, speech_s: Value) -> Value:
        """The natural-log likelihood ratio of a mean logit over `speech_s` of speech."""
        score: Value = (self.slope * logit + self.offset) * self.trust(speech_s)
        return score

    def replay_score(self, logit: float, speech_s: float) -> float | None:
        if self.replay is None:
            return None
        return (self.replay[0] * logit + self.replay[1]) * self.trust(speech_s)

    def is_played_back(self, replay_score: float | None) -> bool:
        limit = self.replay_at
        return replay_score is not None and limit is not None and replay_score >= limit

    def thresholds(self) -> str:
        return f"genuine up to {self.genuine_at:+.2f}, spoof from {self.spoof_at:+.2f}"

    def trust[Value: (float, np.ndarray)](self, speech_s: Value) -> Value:
        """Rises towards 1 and no further: a voice that misleads the network does so all call,
        so more of it is not independent evidence."""
        share: Value = speech_s / (speech_s + self.half_trust_s)
        return share


def averaged(calibrations: Sequence[Calibration]) -> Calibration:
    """For the mean of several logits, each already multiplied by its own slope."""
    names = ("offset", "half_trust_s", "spoof_at", "genuine_at", "stretch_margin", "first_margin")
    means = {name: fmean(getattr(each, name) for each in calibrations) for name in names}
    slopes, offsets = ([each.replay[n] for each in calibrations if each.replay] for n in (0, 1))
    limits = [each.replay_at for each in calibrations if each.replay_at is not None]
    replay = (fmean(slopes), fmean(offsets)) if slopes else None
    return Calibration(slope=1, replay=replay, replay_at=fmean(limits) if limits else None, **means)
