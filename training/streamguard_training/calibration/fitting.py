"""Fitting a calibration and thresholds to held-out speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from streamguard.audio.timing import WINDOW_S
from streamguard.models.architecture import Architecture
from streamguard.models.calibration import Calibration
from streamguard.models.store import Header
from streamguard_training.fit.batches.trials import Trials

FALSE_ALARM_SHARE = 0.005  # of genuine trials, flagged
MISS_SHARE = 0.04  # of spoofed trials, cleared
WORST_MISS_SHARE = 0.08  # of those on any one channel
FEWEST_ON_A_CHANNEL = 50  # with fewer spoofed trials, that share would be one or two of them
LIVE_DOUBTED_SHARE = 0.05  # of live voices, taken for a loudspeaker
LOWEST_SPOOF_THRESHOLD = 2.0  # odds of 7 to 1, however few held-out clips there are
STRETCH_MARGIN = 1.0  # found on five-minute calls joined from held-out clips
HIGHEST_SCALE = 20.0
LONGEST_HALF_TRUST_S = 6.0
LINE_PRIOR = 5.0  # in trials: a line that few of them came through is treated like the others


class Fit(NamedTuple):
    weights: np.ndarray  # one for each term
    line_offsets: np.ndarray
    offset: float
    half_trust_s: float

    @property
    def slope(self) -> float:
        return max(float(self.weights.sum()), 1e-9)

    def logits(self, trials: Trials) -> np.ndarray:
        """Those of the network once it has these weights."""
        total = trials.terms @ self.weights + trials.lines @ self.line_offsets
        return np.asarray(total / self.slope)

    def scores(self, trials: Trials) -> np.ndarray:
        unchecked = Calibration.model_construct(
            slope=self.slope, offset=self.offset, half_trust_s=self.half_trust_s
        )
        return unchecked.score(self.logits(trials), trials.speech_s.astype(float))


def calibrated_header(
    network: Architecture,
    fit: Fit,
    channels: Sequence[Trials],
    replays: Trials | None = None,
) -> Header:
    """The settings and calibration that give the scores of `fit`. `channels` set the thresholds."""
    trials = Trials.joined(channels)
    shares, line_offsets = (part / fit.slope for part in (fit.weights, fit.line_offsets))
    replay = replay_at = None
    if replays:
        played = minimise_cllr(replays, fit.half_trust_s)
        live = played.scores(replays)[~replays.positive & _settled(replays)]
        replay = played.slope, played.offset
        replay_at = max(0.0, _quantile(live, 1 - LIVE_DOUBTED_SHARE))
    alarm = _quantile(fit.scores(trials)[~trials.positive], 1 - FALSE_ALARM_SHARE)
    spoofs = [fit.scores(own)[own.positive] for own in channels]
    misses = [_quantile(own, WORST_MISS_SHARE) for own in spoofs if own.size >= FEWEST_ON_A_CHANNEL]
    misses.append(_quantile(np.concatenate(spoofs), MISS_SHARE))
    calibration = Calibration(
        slope=fit.slope,
        offset=fit.offset,
        half_trust_s=fit.half_trust_s,
        spoof_at=max(LOWEST_SPOOF_THRESHOLD, alarm),
        genuine_at=min(0, *misses),
        stretch_margin=STRETCH_MARGIN,
        replay=replay,
        replay_at=replay_at,
    )
    settings = network.calibrated(shares.tolist(), line_offsets.tolist())
    return Header(network=settings, calibration=calibration, error_rates="")


def minimise_cllr(trials: Trials, half_trust_s: float | None = None) -> Fit:
    """The minimum of that cost makes the scores likelihood ratios."""
    terms, lines = trials.terms.shape[1], trials.lines.shape[1]
    importance = _balanced(trials)

    def unpack(parameters: np.ndarray) -> Fit:
        return Fit(parameters[:terms], parameters[terms:-2], *parameters[-2:].tolist())

    def cost(parameters: np.ndarray) -> float:
        scores = (fit := unpack(parameters)).scores(trials)
        surprise = importance @ np.logaddexp(0, np.where(trials.positive, -scores, scores))
        spread = np.r_[fit.weights * terms / fit.slope - 1, fit.line_offsets] if lines else 0
        return float(surprise + LINE_PRIOR * np.square(spread).sum() / scores.size)

    trust = (0, LONGEST_HALF_TRUST_S) if half_trust_s is None else (half_trust_s, half_trust_s)
    offsets = [(-HIGHEST_SCALE, HIGHEST_SCALE)] * (lines + 1)
    start = [*[1 if lines else 1 / terms] * terms, *[0.0] * len(offsets), 0.5]
    return unpack(minimize(cost, start, bounds=[*[(0, HIGHEST_SCALE)] * terms, *offsets, trust]).x)


def _balanced(trials: Trials) -> np.ndarray:
    """Weights under which neither the length of a trial nor its line says anything of its label.
    Otherwise a clean recording would count against a voice, as most clean clips are fakes."""
    kinds = np.log2(trials.speech_s * 2).round().astype(int)
    if lines := trials.lines.shape[1]:
        kinds = lines * kinds + trials.lines.argmax(axis=1)
    cells = 2 * kinds + trials.positive
    counts = np.bincount(cells, minlength=cells.max() + 2)
    # At least one, or labels that share no kind would leave nothing to fit.
    weights = np.minimum(counts[cells], counts[cells ^ 1]).clip(min=1) / counts[cells]
    return np.asarray(2 * weights / max(weights.sum(), 1))


def _settled(trials: Trials) -> np.ndarray:
    """Scores of less speech lie near 0, and would hide how wrong longer ones can be."""
    return np.asarray(trials.speech_s >= min(WINDOW_S, np.median(trials.speech_s)))


def _quantile(scores: np.ndarray, share: float) -> float:
    return float(np.quantile(scores, share)) if scores.size else 0.0
