"""The thresholds at which the smoother raises few enough wrong alerts on whole recordings."""

import math
from collections.abc import Callable, Sequence

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.engine.smoother import Smoother
from streamguard.engine.windows import WindowScore
from streamguard.errors import TrainingError
from streamguard.models.calibration import Calibration
from streamguard.results import Label

LOWEST_THRESHOLD = 0.5  # below it, a score is hardly evidence
HIGHEST_THRESHOLD = 100.0

Recording = Sequence[Sequence[WindowScore]]  # for each channel


def allowed_alarms(recordings: int, share: float) -> int:
    """One fewer than their share, since the next recording is as likely as any to be the worst."""
    if (allowed := math.floor(share * (recordings + 1) + 1e-9) - 1) < 0:
        raise TrainingError(
            f"a false-alarm rate of {100 * share:g} % takes {math.ceil(1 / share - 1e-9) - 1} "
            f"genuine recordings with speech, not {recordings}; add more, or allow a higher rate"
        )
    return allowed


def lowest_threshold(
    old: Calibration, recordings: Sequence[Recording], allowed: int, low: float
) -> Calibration:
    """From `low` upwards, the first at which no more than `allowed` recordings are accused."""
    return _lowest("spoof_at", old, accused, recordings, allowed, low)


def lowest_first_margin(old: Calibration, recordings: Sequence[Recording]) -> Calibration:
    """The first at which no recording's first impression raises an alert that it then withdraws."""
    return _lowest("first_margin", old, withdrawn, recordings, 0, 0)


def _lowest(
    field: str,
    old: Calibration,
    fails: Callable[[Calibration, Recording], bool],
    recordings: Sequence[Recording],
    allowed: int,
    low: float,
) -> Calibration:
    high = HIGHEST_THRESHOLD
    while high - low > 0.01:
        tried = old.model_copy(update={field: (middle := (low + high) / 2)})
        if len(failed := [each for each in recordings if fails(tried, each)]) > allowed:
            low, recordings = middle, failed  # the rest pass any higher value too
        else:
            high = middle
    return old.model_copy(update={field: high})


def withdrawn(calibration: Calibration, recording: Recording) -> bool:
    return any(
        outcome(calibration, windows[: WINDOW_BLOCKS - 1])[0]
        and outcome(calibration, windows)[1] != "spoof"
        for windows in ([w for w in channel if w.logit is not None] for channel in recording)
    )


def accused(calibration: Calibration, recording: Recording) -> bool:
    outcomes = (outcome(calibration, windows) for windows in recording)
    return any(alerted or label == "spoof" for alerted, label in outcomes)


def outcome(calibration: Calibration, windows: Sequence[WindowScore]) -> tuple[bool, Label]:
    """Whether a channel raises an alert, and the label of its summary."""
    smoother = Smoother(calibration)
    alerts = sum(smoother.update(window).alert for window in windows)
    return alerts > 0, smoother.judge_whole()[0]
