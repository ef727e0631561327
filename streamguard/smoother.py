"""From the readings of overlapping windows to steady verdicts and a summary."""

from dataclasses import dataclass

from streamguard.calibration import Calibration
from streamguard.results import Label, Summary, Verdict
from streamguard.timing import BLOCK_S, SAMPLE_RATE, WINDOW_S
from streamguard.windows import Reading

MEMORY_S = 8.0  # of speech before the window
SPEECH_TO_CLEAR_S = 1.0
SPEECH_TO_ACCUSE_S = 1.5
PAUSE_BLOCKS = 3  # a verdict stands through this many blocks without speech
LEAST_HEARD_TO_CLEAR = 0.9

# In units of the score.
HYSTERESIS = 0.75
CHANGE_MARGIN = 2.0  # by which windows of one voice may differ
CHANGE_LIMIT = 2.0  # the summed excess over that margin which means another voice


@dataclass(slots=True)
class Evidence:
    """The mean logit of a stretch of speech, in which each block counts once."""

    logit: float = 0.0
    speech_s: float = 0.0

    def add(self, logit: float, window_s: float, memory_s: float = float("inf")) -> None:
        # A window that still holds all the speech replaces the mean. A later one shares all but
        # one block with its predecessor, and so weighs only as much as that block.
        self.speech_s += BLOCK_S
        older_s = min(max(self.speech_s - window_s, 0), memory_s)
        self.logit += (logit - self.logit) * BLOCK_S / (older_s + BLOCK_S)


class Smoother:
    """The evidence of one stream."""

    def __init__(self, calibration: Calibration, channel: int = 0) -> None:
        self._calibration = calibration
        self._channel = channel
        self._recent, self._whole = Evidence(), Evidence()
        self._rise = self._fall = 0.0
        self._label: Label = "uncertain"
        self._quiet_blocks = PAUSE_BLOCKS
        self._alerts = 0
        self._peak = float("-inf")

    def update(self, reading: Reading) -> Verdict:
        end_s = reading.end / SAMPLE_RATE
        start_s = max(0.0, (-(-end_s // BLOCK_S) * BLOCK_S) - WINDOW_S)
        alert = False
        if reading.logit is None:
            self._quiet_blocks += 1
            if self._quiet_blocks > PAUSE_BLOCKS:
                return Verdict("no_speech", None, self._channel, start_s, end_s, alert)
        else:
            self._quiet_blocks = 0
            alert = self._hear(reading.logit, reading.speech_s)
        return Verdict(self._label, self._score(self._recent), self._channel, start_s, end_s, alert)

    def summary(self, duration_s: float, heard_fraction: float) -> Summary:
        """All the speech taken together, unless a stretch of it was a spoof on its own."""
        label: Label = "no_speech"
        score = None
        if speech_s := self._whole.speech_s:
            score = self._score(self._whole)
            if self._peak >= self._calibration.spoof_at:
                score = max(score, self._peak)
            label = self._judge(score, speech_s, held="uncertain")
            if label == "genuine" and (self._alerts or heard_fraction < LEAST_HEARD_TO_CLEAR):
                label = "uncertain"
        speech_s = min(speech_s, duration_s)
        return Summary(
            label, score, self._channel, duration_s, speech_s, heard_fraction, self._alerts
        )

    def _hear(self, logit: float, window_s: float) -> bool:
        """Take in a window, and say whether it turned the label to `spoof`."""
        if self._voice_changed(logit, window_s):
            self._recent = Evidence(speech_s=window_s - BLOCK_S)
            self._rise = self._fall = 0.0
        self._recent.add(logit, window_s, MEMORY_S)
        self._whole.add(logit, window_s)
        score = self._score(self._recent)
        # A first impression gives way to the full window that contains it.
        if self._whole.speech_s >= WINDOW_S and self._recent.speech_s >= SPEECH_TO_ACCUSE_S:
            self._peak = max(self._peak, score)
        previous, self._label = self._label, self._judge(score, self._recent.speech_s, self._label)
        alert = self._label == "spoof" != previous
        self._alerts += alert
        return alert

    def _voice_changed(self, logit: float, window_s: float) -> bool:
        """A two-sided cumulative-sum test of the window against the recent mean."""
        if not self._recent.speech_s:
            return False
        scale = self._calibration.slope * self._calibration.trust(window_s)
        difference = scale * (logit - self._recent.logit)
        self._rise = max(0.0, self._rise + difference - CHANGE_MARGIN)
        self._fall = max(0.0, self._fall - difference - CHANGE_MARGIN)
        return max(self._rise, self._fall) > CHANGE_LIMIT

    def _score(self, evidence: Evidence) -> float:
        return self._calibration.score(evidence.logit, evidence.speech_s)

    def _judge(self, score: float, speech_s: float, held: Label) -> Label:
        spoof_at = self._calibration.spoof_at - HYSTERESIS * (held == "spoof")
        genuine_at = self._calibration.genuine_at + HYSTERESIS * (held == "genuine")
        if score >= max(spoof_at, 0) and (speech_s >= SPEECH_TO_ACCUSE_S or held == "spoof"):
            return "spoof"
        if score <= min(genuine_at, 0) and speech_s >= SPEECH_TO_CLEAR_S:
            return "genuine"
        return "uncertain"
