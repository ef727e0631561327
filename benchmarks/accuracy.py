"""Fail if the default model has become less accurate on a fixed half of the development set.

python benchmarks/accuracy.py CORPUS      (the folder with that set's manifest.csv)
"""

import sys
import zlib
from pathlib import Path

from streamguard_training.data.manifest import read_manifests
from streamguard_training.evaluation.figures import report
from streamguard_training.evaluation.scoring import score_clips

# Per cent. The false alarms are a promise; the rest lie a little beyond what was measured.
LIMITS = {
    "eer": (0, 9.5),
    "genuine_flagged": (0, 2),
    "genuine_cleared": (81, 100),
    "spoof_flagged": (65, 100),
    "spoof_cleared": (0, 5),
}

clips = [
    clip
    for clip in read_manifests([Path(sys.argv[1])])
    if clip.columns.get("set") != "replay" and zlib.crc32(clip.path.stem.encode()) % 2
]
figures = report(score_clips("default", clips, "cpu", 0, False), [], None, 0)
failed = [name for name, (low, high) in LIMITS.items() if not low <= figures[name] <= high]
for name, (low, high) in LIMITS.items():
    print(f"{name:16} {figures[name]:5.1f}  ({low} to {high}){'  FAILED' * (name in failed)}")
sys.exit(bool(failed))
