"""From the scores of overlapping windows to steady verdicts and a summary."""

import math
from dataclasses import dataclass

from streamguard.audio.timing import BLOCK_S, SAMPLE_RATE, WINDOW_BLOCKS, WINDOW_S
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
BELOW_FLAGGED = 0.01  # a doubt ranks under any flagged stretch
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


@dataclass(slots=True)
class Suspicion:
    """A stretch, counted in blocks, over which the score was at the spoof threshold."""

    first: int
    last: int
    score: float  # the highest
    peak: float = -math.inf  # the same, if it was high enough to flag the stretch by itself


class Smoother:
    """The evidence of one stream."""

    def __init__(self, calibration: Calibration, channel: int = 0) -> None:
        self.calibration = calibration
        self.whole = Evidence()
        self.suspicions: list[Suspicion] = []
        self._channel = channel
        self._recent = Evidence()
        self._rise = self._fall = 0.0
        self._label: Label = "uncertain"
        self._shown: Label = "uncertain"  # in the latest verdict that was not `no_speech`
        self._disputed = self._suspecting = False
        self._block = -1
        self._quiet_blocks = PAUSE_BLOCKS
        self._since_pause_s = 0.0
        self._alerts = 0
        self._peak = self._doubt = -math.inf
        self._outlier: float | None = None

    def update(self, window: WindowScore, unheard: bool = False) -> Verdict:
        """The verdict after one more block, which is never cleared if it is `unheard`."""
        self._block += 1
        if window.logit is None:
            self._quiet_blocks += 1
        else:
            paused = self._quiet_blocks > PAUSE_BLOCKS
            self._since_pause_s = BLOCK_S + (0 if paused else self._since_pause_s)
            self._quiet_blocks, self._outlier = 0, window.outlier
            self._hear(window.logit, window.replay or 0.0, window.speech_s)
        label: Label = "no_speech"
        score = replay = outlier = None
        if self._quiet_blocks <= PAUSE_BLOCKS and self.whole.speech_s:
            label = "uncertain" if self._disputed else self._label
            score, replay = self._score(self._recent), self._replay_score(self._recent)
            outlier = self._outlier
        reason: Reason | None = None
        if unheard and label != "spoof":
            label, score, reason = "uncertain", score or 0.0, "lost_audio"
        elif label in ("genuine", "uncertain") and self.calibration.is_played_back(replay):
            label, reason = "uncertain", "loudspeaker"
        alert = label == "spoof" != self._shown
        self._alerts += alert
        self._shown = self._shown if label == "no_speech" else label
        end_s = window.end / SAMPLE_RATE
        times = max(0.0, math.ceil(end_s / BLOCK_S) * BLOCK_S - WINDOW_S), end_s
        return Verdict(
            label, score, self._channel, *times, alert, outlier, replay_score=replay, reason=reason
        )

    def summary(
        self, losses: Losses, doubt: float = -math.inf, played_back: bool = False
    ) -> Summary:
        """Hindsight may have found a stretch that is `played_back`, or suspect and not flagged.
        `doubt` is the highest score of the latter."""
        label, score = self.judge_whole(doubt)
        reason: Reason | None = None
        if label == "uncertain" and (self.suspicions or doubt > -math.inf):
            reason = "suspect_stretch"
        elif label != "spoof" and not losses.fully_heard:
            label, score, reason = "uncertain", score or 0.0, "lost_audio"
        elif label != "spoof" and (played_back or self.is_played_back):
            label, reason = "uncertain", "loudspeaker"
        return Summary(
            label,
            score,
            self._channel,
            losses.duration_s,
            min(self.whole.speech_s, losses.duration_s),
            losses.heard_fraction,
            self._alerts,
            losses.cause,
            replay_score=self._replay_score(self.whole),
            reason=reason,
        )

    def judge_whole(self, doubt: float = -math.inf) -> tuple[Label, float | None]:
        """All the speech taken together, unless a stretch of it was suspect on its own."""
        if not (speech_s := self.whole.speech_s):
            return "no_speech", None
        calibration = self.calibration
        score = max(self._score(self.whole), self._peak - self._discount)
        label = judge(calibration, score, speech_s)
        if label == "spoof" or not (self.suspicions or doubt > -math.inf):
            return label, score
        doubt = max(doubt, self._doubt) - max(calibration.stretch_margin, self._discount)
        return "uncertain", max(score, min(doubt, calibration.spoof_at - BELOW_FLAGGED))

    def flags(self, suspicion: Suspicion) -> bool:
        """Whether this stretch alone makes the summary `spoof`."""
        return suspicion.peak - self._discount >= self.calibration.spoof_at

    @property
    def is_played_back(self) -> bool:
        return self.calibration.is_played_back(self._replay_score(self.whole))

    @property
    def is_spoof_throughout(self) -> bool:
        return judge(self.calibration, self._score(self.whole), self.whole.speech_s) == "spoof"

    @property
    def _discount(self) -> float:
        """The longer a genuine call, the higher its worst moment is by chance."""
        return PEAK_DISCOUNT * math.log(max(self.whole.speech_s / PEAK_FREE_S, 1))

    def _hear(self, logit: float, replay: float, window_s: float) -> None:
        if self._voice_changed(logit, window_s):
            self._recent = Evidence(speech_s=window_s - BLOCK_S)
            self._rise = self._fall = 0.0
        self._recent.add(logit, replay, window_s, MEMORY_S)
        self.whole.add(logit, replay, window_s)
        score, previous = self._score(self._recent), self._label
        margin = stretch_margin(self.calibration, self._score(self.whole))
        if self.whole.speech_s < WINDOW_S:
            margin = self.calibration.first_margin
        self._label = judge(self.calibration, score, self._recent.speech_s, previous, margin)
        self._disputed = self._label == previous == "spoof" and self._disputes(logit)
        self._note_suspicion(score)

    def _disputes(self, logit: float) -> bool:
        """Whoever speaks after a synthetic prompt must not inherit its label."""
        spoof_at = self.calibration.spoof_at
        after_pause = self._since_pause_s <= WINDOW_S
        needed = spoof_at if self._disputed else spoof_at / 2 if after_pause else 0
        return self.calibration.score(logit, WINDOW_S) < needed

    def _note_suspicion(self, score: float) -> None:
        spoof_at = self.calibration.spoof_at
        # A first impression gives way to the full window that contains it.
        settled = self.whole.speech_s >= WINDOW_S and self._recent.speech_s >= SPEECH_TO_ACCUSE_S
        self._suspecting &= score >= spoof_at / 2 and not self._disputed
        if score < spoof_at or self._disputed or not (settled or self._label == "spoof"):
            return
        if not self._suspecting:
            self._suspecting = True
            self.suspicions.append(Suspicion(self._block + 1 - WINDOW_BLOCKS, self._block, score))
        latest = self.suspicions[-1]
        latest.last, latest.score = self._block, max(latest.score, score)
        if settled:
            self._doubt = max(self._doubt, score)
            if score >= spoof_at + self.calibration.stretch_margin:
                latest.peak = max(latest.peak, score)
                self._peak = max(self._peak, score)

    def _voice_changed(self, logit: float, window_s: float) -> bool:
        """A two-sided cumulative-sum test of the window against the recent mean."""
        if not self._recent.speech_s:
            return False
        scale = self.calibration.slope * self.calibration.trust(window_s)
        difference = scale * (logit - self._recent.logit)
        self._rise = max(0.0, self._rise + difference - CHANGE_MARGIN)
        self._fall = max(0.0, self._fall - difference - CHANGE_MARGIN)
        return max(self._rise, self._fall) > CHANGE_LIMIT

    def _score(self, evidence: Evidence) -> float:
        return self.calibration.score(evidence.logit, evidence.speech_s)

    def _replay_score(self, evidence: Evidence) -> float | None:
        if not evidence.speech_s:
            return None
        return self.calibration.replay_score(evidence.replay, evidence.speech_s)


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
