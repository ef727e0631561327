"""The DET curve and the calibration plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from streamguard.output.text import printable
from streamguard_training.evaluation.score_files import Scored
from streamguard_training.metrics import Ranking
from streamguard_training.plotting import picture

TICKS = (0.1, 0.5, 2, 5, 10, 20, 40, 60, 80)  # per cent


def draw(path: Path, systems: Sequence[Scored]) -> None:
    with picture(path, 10, 5) as figure:
        det, calibration = figure.subplots(1, 2)
        for system in systems:
            ranking = Ranking(system.scores, system.genuine)
            det.plot(*ndtri(np.clip(ranking.curve(), 1e-6, 1 - 1e-6)))
            calibration.plot(*ranking.reliability(), marker="o")
        det.legend(det.lines, [printable(system.name) for system in systems])
        places, labels = ndtri(np.array(TICKS) / 100), list(map(str, TICKS))
        det.set(xticks=places, xticklabels=labels, yticks=places, yticklabels=labels)
        det.set(xlim=places[[0, -1]], ylim=places[[0, -1]], title="Detection errors")
        det.set(xlabel="Genuine speech flagged, %", ylabel="Spoofs missed, %")
        det.grid(alpha=0.3)
        calibration.plot([0, 1], [0, 1], color="grey", linestyle=":")
        calibration.set(xlabel="Spoof probability given", ylabel="Share that were spoofs")
        calibration.set_title("Calibration, with both labels weighted equally")
