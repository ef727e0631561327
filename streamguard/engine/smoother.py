"""From the scores of overlapping windows to steady verdicts and a summary."""

import math
from dataclasses import dataclass

from streamguard.audio.timing import BLOCK_S, SAMPLE_RATE, WINDOW_S
from streamguard.engine.losses import Losses
from streamguard.engine.windows import WindowScore
from streamguard.models.calibration import Calibration
from streamguard.results import Label, Reason, Summary, Verdict

MEMORY_S = 4.0  # of speech before the window
SPEECH_TO_CLEAR_S = 1.0
SPEECH_TO_ACCUSE_S = 1.5
PAUSE_BLOCKS = 3  # a verdict stands through this many blocks without speech
PEAK_FREE_S = 30

# In units of the score.
HYSTERESIS = 0.75  # of `genuine`; `spoof` holds down to half its threshold
PEAK_DISCOUNT = 0.3  # for each factor of e by which the speech is longer than PEAK_FREE_S
CHANGE_MARGIN = 2.0  # by which windows of one voice may differ
CHANGE_LIMIT = 6.0  # the summed excess over that margin which means another voice


@dataclass(slots=True)
class Evidence:
    """The mean logits of a stretch of speech, in which each block counts once."""

    logit: float = 0.0
    replay: float = 0.0
    speech_s: float = 0.0

    def add(self, logit: float, replay: float, window_s: float, memory_s: float = math.inf) -> None:
        # A window that still holds all the speech replaces the mean. A later one shares all but
        # one block with its predecessor, and so weighs only as much as that block.
        self.speech_s += BLOCK_S
        older_s = min(max(self.speech_s - window_s, 0), memory_s)
        weight = BLOCK_S / (older_s + BLOCK_S)
        self.logit += (logit - self.logit) * weight
        self.replay += (replay - self.replay) * weight


class Smoother:
    """The evidence of one stream."""

    def __init__(self, calibration: Calibration, channel: int = 0) -> None:
        self._calibration = calibration
        self._channel = channel
        self._recent, self._whole = Evidence(), Evidence()
        self._rise = self._fall = 0.0
        self._label: Label = "uncertain"
        self._disputed = False
        self._quiet_blocks = PAUSE_BLOCKS
        self._alerts = 0
        self._peak = -math.inf
        self._outlier: float | None = None

    def update(self, window: WindowScore, unheard: bool = False) -> Verdict:
        """The verdict after one more block, which is never cleared if it is `unheard`."""
        end_s = window.end / SAMPLE_RATE
        start_s = max(0.0, math.ceil(end_s / BLOCK_S) * BLOCK_S - WINDOW_S)
        alert = False
        if window.logit is None:
            self._quiet_blocks += 1
        else:
            self._quiet_blocks, self._outlier = 0, window.outlier
            alert = self._hear(window.logit, window.replay or 0.0, window.speech_s)
        label: Label = "no_speech"
        score = replay = outlier = None
        if self._quiet_blocks <= PAUSE_BLOCKS:
            label = "uncertain" if self._disputed else self._label
            score, replay = self._score(self._recent), self._replay_score(self._recent)
            outlier = self._outlier
        reason: Reason | None = None
        if unheard and label != "spoof":
            label, score, reason = "uncertain", score or 0.0, "lost_audio"
        return Verdict(
            label,
            score,
            self._channel,
            start_s,
            end_s,
            alert,
            outlier,
            replay_score=replay,
            reason=reason,
        )

    def summary(self, losses: Losses) -> Summary:
        """All the speech taken together, unless a stretch of it was a spoof on its own."""
        label, score = self.judge_whole()
        reason: Reason | None = None
        if not losses.fully_heard and label != "spoof":
            label, score, reason = "uncertain", score or 0.0, "lost_audio"
        return Summary(
            label,
            score,
            self._channel,
            losses.duration_s,
            min(self._whole.speech_s, losses.duration_s),
            losses.heard_fraction,
            self._alerts,
            losses.cause,
            replay_score=self._replay_score(self._whole),
            reason=reason,
        )

    def judge_whole(self) -> tuple[Label, float | None]:
        """The label and score of what was heard."""
        if not (speech_s := self._whole.speech_s):
            return "no_speech", None
        # The longer a genuine call, the higher its worst moment is by chance.
        peak = self._peak - PEAK_DISCOUNT * math.log(max(speech_s / PEAK_FREE_S, 1))
        score = max(self._score(self._whole), peak)
        label = judge(self._calibration, score, speech_s)
        return "uncertain" if label == "genuine" and self._alerts else label, score

    def _hear(self, logit: float, replay: float, window_s: float) -> bool:
        """Take in a window, and say whether it turned the label to `spoof`."""
        if self._voice_changed(logit, window_s):
            self._recent = Evidence(speech_s=window_s - BLOCK_S)
            self._rise = self._fall = 0.0
        self._recent.add(logit, replay, window_s, MEMORY_S)
        self._whole.add(logit, replay, window_s)
        score = self._score(self._recent)
        previous = self._label
        margin = stretch_margin(self._calibration, self._score(self._whole))
        self._label = judge(self._calibration, score, self._recent.speech_s, previous, margin)
        # A first impression does not count: it gives way to the full window that contains it.
        settled = self._label == "spoof" and self._whole.speech_s >= WINDOW_S
        if settled and score >= self._calibration.spoof_at + self._calibration.stretch_margin:
            self._peak = max(self._peak, score)
        alert = self._label == "spoof" != previous
        self._alerts += alert
        # Whoever speaks after a synthetic prompt must not inherit its label.
        leans_genuine = self._calibration.score(logit, window_s) < 0
        self._disputed = self._label == "spoof" and not alert and leans_genuine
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

    def _replay_score(self, evidence: Evidence) -> float | None:
        if not evidence.speech_s:
            return None
        return self._calibration.replay_score(evidence.replay, evidence.speech_s)


def stretch_margin(calibration: Calibration, whole_score: float) -> float:
    """How far beyond the spoof threshold part of a stream must be to be called a spoof."""
    return calibration.stretch_margin if whole_score < calibration.spoof_at else 0


def judge(
    calibration: Calibration,
    score: float,
    speech_s: float,
    held: Label = "uncertain",
    margin: float = 0,
) -> Label:
    """The label for a score. One that is already `held` is given up less readily."""
    spoof_at = calibration.spoof_at / 2 if held == "spoof" else calibration.spoof_at + margin
    genuine_at = calibration.genuine_at + HYSTERESIS * (held == "genuine")
    if score >= spoof_at and (speech_s >= SPEECH_TO_ACCUSE_S or held == "spoof"):
        return "spoof"
    if score <= min(genuine_at, 0) and speech_s >= SPEECH_TO_CLEAR_S:
        return "genuine"
    return "uncertain"
