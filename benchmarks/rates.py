"""Copy a model with the error rates that reports quote, counted on whole labelled recordings.

python benchmarks/rates.py MODEL OUT "WHAT THEY ARE=MANIFEST"...

The recordings must have played no part in making the model. Each goes to the kind that its own
report would give it. Replays are left out, since a report does not call them synthetic.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import streamguard
from streamguard.models.rates import CALL_FROM_S, Rates
from streamguard.models.store import read_model, write_model
from streamguard.recordings.report.sound import read_sound
from streamguard_training.data.manifest import read_manifests

COUNTS = [name for name in Rates.model_fields if name not in ("line", "length", "material")]

name, out, *sets = sys.argv[1:]
detector, counts, materials = streamguard.load(name), defaultdict(Counter), defaultdict(dict)
for material, manifest in (each.rsplit("=", 1) for each in sets):
    for clip in read_manifests([Path(manifest)], "eval"):
        if clip.columns.get("set") == "replay":
            continue
        list(scan := detector.scan(clip.path, clip.selection.channels))
        worst = max(scan.summaries, key=lambda summary: summary.spoof_score or 0)
        outline = read_sound(str(clip.path), clip.selection, {}).outlines[worst.channel]
        kind = outline.line, "call" if worst.duration_s >= CALL_FROM_S else "clip"
        materials[kind][material], flagged = None, worst.label == "spoof"
        if clip.label == "spoof":
            counts[kind].update(fakes=1, fakes_missed=int(not flagged))
            continue
        counts[kind].update(
            genuine=1,
            genuine_flagged=int(flagged),
            genuine_hours=worst.duration_s / 3600,
            false_stretches=sum(segment.label == "spoof" for segment in scan.segments),
        )

rates = tuple(
    Rates(
        line=kind[0],
        length=kind[1],
        material="; ".join(materials[kind]),
        **{count: round(own[count], 3) for count in COUNTS},
    )
    for kind, own in sorted(counts.items())
)
print(*rates, sep="\n")
model = read_model(name)
write_model(Path(out), replace(model, header=model.header.model_copy(update={"rates": rates})))
