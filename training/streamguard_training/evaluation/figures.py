"""Everything that is reported of one system, and the order of several."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamguard.errors import TrainingError
from streamguard_training.data.tables import Row
from streamguard_training.evaluation.score_files import Scored
from streamguard_training.metrics import Ranking, Verifier

MOST_GROUPS = 1000
CHEAPEST, DEAREST = 1e7, 1e11  # multiply-adds for each second of audio

Report = dict[str, Any]


def check_trials(rows: Sequence[Row], columns: Sequence[str]) -> None:
    if absent := {"genuine", "spoof"} - {row["label"] for row in rows}:
        raise TrainingError(f"there is no {min(absent)} trial, and an error rate needs both labels")
    for column in columns:
        if column not in rows[0]:
            raise TrainingError(f"no column {column!r} to group by; use {', '.join(rows[0])}")
        if (count := len({row.get(column) for row in rows})) > MOST_GROUPS:
            raise TrainingError(
                f"{column!r} has {count} values; group by one with {MOST_GROUPS} at most"
            )


def report(
    scored: Scored, columns: Sequence[str], verifier: Verifier | None, resamples: int
) -> Report:
    """With no columns named, the figures are also given for each attack."""
    check_trials(scored.rows, columns)
    genuine = scored.genuine

    def figures(chosen: np.ndarray, verifier: Verifier | None = None) -> Report:
        counts = {"genuine": int(genuine[chosen].sum()), "spoof": int((~genuine[chosen]).sum())}
        # A group with one label, such as an attack, is set against all of the other label.
        if not all(counts.values()):
            chosen = np.r_[chosen, np.flatnonzero(genuine != genuine[chosen[0]])]
        ranking = Ranking(scored.scores[chosen], genuine[chosen])
        intervals = ranking.intervals(verifier, resamples)
        return counts | ranking.figures(verifier) | {"intervals": intervals}

    by = {}
    for column in columns or ("system",):
        groups = defaultdict(list)
        for index, row in enumerate(scored.rows):
            if row.get(column) and (column not in ("system", "attack") or not genuine[index]):
                groups[row[column]].append(index)
        if 0 < len(groups) <= MOST_GROUPS:
            by[column] = {value: figures(np.array(groups[value])) for value in sorted(groups)}
    whole = figures(np.arange(genuine.size), verifier)
    return {"name": scored.name} | whole | scored.notes | {"by": by}


def ranked(reports: Sequence[Report]) -> list[Report]:
    """Best first, each with its `composite`."""
    return sorted(
        (each | {"composite": _composite(each)} for each in reports),
        key=lambda each: each["composite"],
    )


def _composite(figures: Report) -> float:
    """From 0 to 1, and lower is better. Score files have no cost, and go by the rest alone."""
    accuracy = np.minimum([figures["eer"] / 50, figures["min_dcf"]], 1).mean()
    calibration = np.minimum([figures["cllr"], figures["act_dcf"], 2 * figures["ece"]], 1).mean()
    quality = float(0.5 * accuracy + 0.3 * calibration)
    if "multiply_adds_per_s" not in figures:
        return quality / 0.8
    cost = math.log(figures["multiply_adds_per_s"] / CHEAPEST, DEAREST / CHEAPEST)
    return quality + 0.2 * min(max(cost, 0), 1)
