"""Fitting a calibration and thresholds to held-out speech."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from streamguard.calibration import Calibration
from streamguard_training.trials import Trials

FALSE_ALARM_SHARE = 0.01  # of genuine windows, on the worst channel
MISS_SHARE = 0.05  # of spoofed windows, on all channels together
LOWEST_SPOOF_THRESHOLD = 2.0  # odds of 7 to 1, however few held-out clips there are
HIGHEST_SCALE = 20.0


def fit_calibration(channels: Sequence[Trials]) -> Calibration:
    spoofed = np.concatenate([trials.spoofed for trials in channels])

    def scores(parameters: np.ndarray) -> np.ndarray:
        return np.concatenate([_scores(trials, *parameters) for trials in channels])

    def cost(parameters: np.ndarray) -> float:
        """Cllr, whose minimum makes the scores likelihood ratios."""
        surprise = np.logaddexp(0, np.where(spoofed, -1, 1) * scores(parameters))
        return float(surprise[spoofed].mean() + surprise[~spoofed].mean())

    bounds = [(0, HIGHEST_SCALE), (-HIGHEST_SCALE, HIGHEST_SCALE), (0, 2)]
    best = minimize(cost, [1.0, 0.0, 0.5], bounds=bounds).x
    alarms = [np.quantile(_scores(t, *best)[~t.spoofed], 1 - FALSE_ALARM_SHARE) for t in channels]
    return Calibration(
        slope=best[0],
        offset=best[1],
        half_trust_s=best[2],
        spoof_at=max(LOWEST_SPOOF_THRESHOLD, *alarms),
        genuine_at=min(0, np.quantile(scores(best)[spoofed], MISS_SHARE)),
    )


def describe_errors(calibration: Calibration, channels: Sequence[Trials]) -> str:
    spoofed = np.concatenate([trials.spoofed for trials in channels])
    scores = np.concatenate([calibration.score(t.logits, t.speech_s) for t in channels])
    flagged = 100 * (scores >= calibration.spoof_at)
    cleared = 100 * (scores <= calibration.genuine_at)
    return (
        f"On the {scores.size:,} held-out windows that set its thresholds, this model flagged "
        f"{flagged[~spoofed].mean():.1f} % of the genuine and {flagged[spoofed].mean():.0f} % of "
        f"the fake, and called {cleared[spoofed].mean():.1f} % of the fake genuine."
    )


def _scores(trials: Trials, slope: float, offset: float, half_trust_s: float) -> np.ndarray:
    unchecked = Calibration.model_construct(slope=slope, offset=offset, half_trust_s=half_trust_s)
    return unchecked.score(trials.logits.astype(float), trials.speech_s)
