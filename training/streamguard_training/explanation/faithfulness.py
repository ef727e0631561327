"""Whether attention tells which parts matter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from streamguard_training.metrics import RESAMPLES

FAITHFUL_FROM = 0.5  # the rank correlation that the lower end of the interval must reach
FEWEST_PARTS = 3
FEWEST_TO_VOUCH = 5  # windows or clips; with fewer, resampling gives too narrow an interval


def rank_correlation(one: np.ndarray, other: np.ndarray) -> float | None:
    """Spearman's; None where it means nothing."""
    if one.size < FEWEST_PARTS or not np.ptp(one) or not np.ptp(other):
        return None
    return float(np.corrcoef(rankdata(one), rankdata(other))[0, 1])


def faithfulness(correlations: Sequence[float | None]) -> dict[str, Any]:
    """The mean of some correlations of attention with the size of each part's effect."""
    known = np.array([value for value in correlations if value is not None])
    if not known.size:
        return {"correlation": None, "interval": None, "faithful": None}
    resampled = [known[chosen].mean() for chosen in _resamples(known.size)]
    low, high = np.percentile(resampled, (2.5, 97.5)).tolist()
    faithful = low >= FAITHFUL_FROM and (True if known.size >= FEWEST_TO_VOUCH else None)
    return {"correlation": known.mean(), "interval": [low, high], "faithful": faithful}


def stability(maps: np.ndarray) -> float | None:
    """How well the mean attention map of a resample of the clips agrees with that of them all."""
    rows = maps.reshape(len(maps), -1)
    whole = rows.mean(axis=0)
    agreements = [rank_correlation(rows[c].mean(axis=0), whole) for c in _resamples(len(rows))]
    known = [value for value in agreements if value is not None]
    return float(np.mean(known)) if known and len(rows) > 1 else None


def in_words(figures: dict[str, Any]) -> str:
    if figures["correlation"] is None:
        return (
            "There is no attention to check here, or too little speech; go by the changes in score."
        )
    measured = f"its rank correlation with each part's effect is {figures['correlation']:+.2f}"
    if figures["faithful"] is None:
        return f"There is too little speech to vouch for the attention, though {measured}."
    if figures["faithful"]:
        return f"The attention is faithful here: {measured}."
    return f"The attention is not faithful here: {measured}. Go by the changes in score instead."


def _resamples(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
