"""Fail if the default model has become less accurate on the development set.

python benchmarks/accuracy.py CHANNEL CORPUS      (clean, telephone or lines; a manifest's folder)
"""

import sys
from pathlib import Path

from streamguard_training.data.manifest import read_manifests
from streamguard_training.evaluation.figures import report
from streamguard_training.evaluation.scoring import score_clips

# Per cent. The false alarms are a promise; the rest lie a little beyond what was measured.
FIGURES = ("eer", "genuine_flagged", "spoof_cleared", "genuine_cleared", "spoof_flagged")
LIMITS = {
    "clean": ((0, 9.2), (0, 2), (0, 5.5), (75, 100), (78, 100)),
    "telephone": ((0, 15.5), (0, 2), (0, 4), (48, 100), (55, 100)),
    "lines": ((0, 18.8), (0, 2), (0, 3.5), (35, 100), (40, 100)),
}

channel, corpus = sys.argv[1:]
limits = dict(zip(FIGURES, LIMITS[channel], strict=True))
clips = [clip for clip in read_manifests([Path(corpus)]) if clip.columns.get("set") != "replay"]
figures = report(score_clips("default", clips, "cpu", 0, False), [], None, 0)
failed = [name for name, (low, high) in limits.items() if not low <= figures[name] <= high]
for name, (low, high) in limits.items():
    print(
        f"{channel:10} {name:16} {figures[name]:5.1f}  ({low} to {high})",
        "FAILED" * (name in failed),
    )
sys.exit(bool(failed))
