"""From a network's logit to a likelihood ratio and a label."""

from typing import TypeVar

import numpy as np
from pydantic import Field

from streamguard.settings import Settings

Value = TypeVar("Value", float, np.ndarray)


class Calibration(Settings):
    slope: float = Field(ge=0)
    offset: float
    half_trust_s: float = Field(ge=0)  # the speech after which a score has half its full weight
    spoof_at: float = Field(gt=0)
    genuine_at: float = Field(le=0)

    def score(self, logit: Value, speech_s: Value) -> Value:
        """The natural-log likelihood ratio of a mean logit over `speech_s` of speech."""
        score: Value = (self.slope * logit + self.offset) * self.trust(speech_s)
        return score

    def trust(self, speech_s: Value) -> Value:
        """Rises towards 1 and no further: a voice that misleads the network does so all call,
        so more of it is not independent evidence."""
        share: Value = speech_s / (speech_s + self.half_trust_s)
        return share
