"""Fitting a calibration and thresholds to held-out speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from streamguard.models import NetworkSettings
from streamguard.models.architectures.fusion import FusionSettings
from streamguard.models.calibration import Calibration
from streamguard.models.store import Header
from streamguard_training.fit.batches.trials import Trials

FALSE_ALARM_SHARE = 0.005  # of genuine windows, on the worst channel
MISS_SHARE = 0.05  # of spoofed windows, on all channels together
LOWEST_SPOOF_THRESHOLD = 2.0  # odds of 7 to 1, however few held-out clips there are
STRETCH_MARGIN = 1.0  # found on five-minute calls joined from held-out clips
HIGHEST_SCALE = 20.0


class Fit(NamedTuple):
    weights: np.ndarray  # one for each member
    offset: float
    half_trust_s: float

    def scores(self, trials: Trials) -> np.ndarray:
        unchecked = Calibration.model_construct(
            slope=1, offset=self.offset, half_trust_s=self.half_trust_s
        )
        return unchecked.score(trials.logits @ self.weights, trials.speech_s.astype(float))


def calibrated_header(
    network: NetworkSettings, channels: Sequence[Trials], replays: Trials | None = None
) -> Header:
    """The settings, with a fusion's weights fitted, and their calibration."""
    fit = minimise_cllr(channels)
    slope, replay = float(fit.weights.sum()), None
    if isinstance(network, FusionSettings):
        shares = fit.weights / max(slope, 1e-9)
        network = network.model_copy(update={"weights": tuple(shares.tolist())})
    if replays:
        weights, offset, _ = minimise_cllr([replays], fit.half_trust_s)
        replay = (weights[0], offset)
    alarms = [np.quantile(fit.scores(t)[~t.positive], 1 - FALSE_ALARM_SHARE) for t in channels]
    scores = np.concatenate([fit.scores(trials) for trials in channels])
    spoofed = np.concatenate([trials.positive for trials in channels])
    calibration = Calibration(
        slope=slope,
        offset=fit.offset,
        half_trust_s=fit.half_trust_s,
        spoof_at=max(LOWEST_SPOOF_THRESHOLD, *alarms),
        genuine_at=min(0, np.quantile(scores[spoofed], MISS_SHARE)),
        stretch_margin=STRETCH_MARGIN,
        replay=replay,
    )
    flagged, cleared = scores >= calibration.spoof_at, scores <= calibration.genuine_at
    rates = (
        f"On the {scores.size:,} held-out windows that set its thresholds, this model flagged "
        f"{100 * flagged[~spoofed].mean():.1f} % of the genuine and "
        f"{100 * flagged[spoofed].mean():.0f} % of the fake, and called "
        f"{100 * cleared[spoofed].mean():.1f} % of the fake genuine."
    )
    return Header(network=network, calibration=calibration, error_rates=rates)


def minimise_cllr(channels: Sequence[Trials], half_trust_s: float | None = None) -> Fit:
    """The minimum of that cost makes the scores likelihood ratios."""
    positive = np.concatenate([trials.positive for trials in channels])
    members = channels[0].logits.shape[1]

    def unpack(parameters: np.ndarray) -> Fit:
        return Fit(parameters[:members], *parameters[members:].tolist())

    def cost(parameters: np.ndarray) -> float:
        scores = np.concatenate([unpack(parameters).scores(trials) for trials in channels])
        surprise = np.logaddexp(0, np.where(positive, -scores, scores))
        return float(surprise[positive].mean() + surprise[~positive].mean())

    trust = (0, 2) if half_trust_s is None else (half_trust_s, half_trust_s)
    bounds = [*[(0, HIGHEST_SCALE)] * members, (-HIGHEST_SCALE, HIGHEST_SCALE), trust]
    return unpack(minimize(cost, [*[1 / members] * members, 0.0, 0.5], bounds=bounds).x)
