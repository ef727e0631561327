"""The ASVspoof challenges' measures. As there, and only here, higher scores mean genuine."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

MISS_COST = 1.9  # of rejecting genuine speech, against 1 for accepting a spoof
CALIBRATION_BINS = 15
RESAMPLES = 200

Figures = dict[str, float]


@dataclass(frozen=True, slots=True)
class Verifier:
    """A speaker verifier's error rates at its own equal-error threshold."""

    misses: float
    false_accepts: float
    spoofs_accepted: float

    @classmethod
    def of(cls, target: np.ndarray, non_target: np.ndarray, spoof: np.ndarray) -> Self:
        scores = np.r_[target, non_target]
        at = Ranking(scores, np.arange(scores.size) < target.size).equal_error_threshold()
        return cls(*(float(np.mean(x)) for x in (target < at, non_target >= at, spoof >= at)))

    def min_tandem_costs(self, misses: np.ndarray, accepts: np.ndarray) -> Figures:
        fixed = 0.9405 * self.misses + 0.095 * self.false_accepts
        per_miss, per_accept = 0.9405 - fixed, 0.5 * self.spoofs_accepted
        least, default = (per_miss * misses + per_accept * accepts).min(), min(per_miss, per_accept)
        return {"min_tdcf_2019": least / default, "min_tdcf": (fixed + least) / (fixed + default)}


ASVSPOOF5_VERIFIER = Verifier(0.0188014101, 0.0188101656, 0.4607082908)


class Ranking:
    """Trials in order of score. Resampling only changes their weights, and so needs no sort."""

    def __init__(self, scores: np.ndarray, genuine: np.ndarray) -> None:
        # Sorting values is far quicker than finding their order. Genuine trials go first in a tie.
        kept, spoofs = np.sort(scores[genuine]), np.sort(scores[~genuine])
        self.scores, self.genuine = np.sort(scores).astype(float), np.zeros(scores.size, bool)
        self.genuine[np.arange(kept.size) + np.searchsorted(spoofs, kept)] = True
        self._spoof_chances = (1 - np.tanh(self.scores / 2)) / 2
        errors = np.where(self.genuine, -self.scores, self.scores)
        # Three times as quick as logaddexp, which NumPy does not vectorise.
        self._surprises = np.maximum(errors, 0) + np.log1p(np.exp(-np.abs(errors)))
        edges = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
        self._bins = np.searchsorted(edges, self._spoof_chances)

    def curve(self, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The shares of genuine trials rejected and of spoofs kept, as the lowest 0 to N go."""
        rejected, caught = totals = np.zeros((2, self.scores.size + 1))
        rejected[1:], caught[1:] = self.genuine, ~self.genuine
        if counts is not None:
            totals[:, 1:] *= counts
        totals.cumsum(axis=1, out=totals)
        return rejected / rejected[-1], (caught[-1] - caught) / caught[-1]

    def eer(self) -> float:
        return _equal_error(*self.curve())

    def equal_error_threshold(self) -> float:
        misses, accepts = self.curve()
        return float(np.r_[self.scores[0] - 0.001, self.scores][np.abs(misses - accepts).argmin()])

    def figures(
        self, verifier: Verifier | None = None, counts: np.ndarray | None = None
    ) -> Figures:
        misses, accepts = self.curve(counts)
        costs = MISS_COST * misses + accepts
        weights = (np.diff(misses) - np.diff(accepts)) / 2  # each label has half
        gaps = np.bincount(self._bins, weights * (self._spoof_chances - ~self.genuine))
        figures = {
            "eer": _equal_error(misses, accepts),
            "min_dcf": costs.min(),
            "act_dcf": costs[np.searchsorted(self.scores, -math.log(MISS_COST))],
            "cllr": weights @ self._surprises / math.log(2),
            "ece": np.abs(gaps).sum(),
        }
        figures |= verifier.min_tandem_costs(misses, accepts) if verifier else {}
        return {name: float(value) for name, value in figures.items()}

    def intervals(self, verifier: Verifier | None, resamples: int) -> dict[str, list[float]]:
        """95 % bootstrap intervals. Each label is resampled on its own."""
        rng, drawn = np.random.default_rng(0), []
        sides = np.flatnonzero(self.genuine), np.flatnonzero(~self.genuine)
        for _ in range(resamples):
            chosen = np.concatenate([rng.choice(side, side.size) for side in sides])
            drawn.append(self.figures(verifier, np.bincount(chosen, minlength=self.scores.size)))
        return {
            name: np.percentile([figures[name] for figures in drawn], (2.5, 97.5)).tolist()
            for name in (drawn[0] if drawn else ())
        }

    def reliability(self) -> tuple[np.ndarray, np.ndarray]:
        """For each bin with trials, the mean spoof probability given and the share of spoofs."""
        weights = 1 / np.where(self.genuine, self.genuine.sum(), (~self.genuine).sum())
        totals, given, found = (
            np.bincount(self._bins, weights * each)
            for each in (1, self._spoof_chances, ~self.genuine)
        )
        return given[totals > 0] / totals[totals > 0], found[totals > 0] / totals[totals > 0]


def _equal_error(misses: np.ndarray, accepts: np.ndarray) -> float:
    """In per cent."""
    closest = np.abs(misses - accepts).argmin()
    return float(50 * (misses[closest] + accepts[closest]))
