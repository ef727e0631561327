"""Held-out speech through each noise suppressor.

python benchmarks/suppressors.py CORPUS [CLIPS [SUPPRESSOR...]]

CORPUS is the folder that `streamguard data` built.
"""

import sys
from pathlib import Path
from typing import get_args

import numpy as np

import streamguard
from common import MODEL
from streamguard_training.augment.chain import Augmentation, Augmenter
from streamguard_training.augment.suppressors import Suppressor
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import read_manifests
from streamguard_training.data.sampling import draw_distinct
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.metrics import Ranking

LONGEST = 8 * 16_000


def main(corpus: Path, count: str = "200", *names: str) -> None:
    listed, cache = read_manifests([corpus / "manifest.csv"]), ClipCache(corpus / "cache")
    cache.fill(listed)
    clips = draw_distinct(read_recipe("coherence-2").held_out.split(listed)[1], int(count), seed=0)
    genuine, detector = np.array([c.label == "genuine" for c in clips]), streamguard.load(MODEL)
    print(f"{genuine.sum()} genuine and {(~genuine).sum()} fake clips")
    for name in names or get_args(Suppressor):
        augment = Augmenter(Augmentation(suppression=1, suppressors=(name,)), listed, cache)
        summaries = []
        for number, clip in enumerate(clips):
            rng, stream = np.random.default_rng(number), detector.stream()  # the same noise for all
            stream.push(augment(cache.crop(clip, LONGEST, rng), rng).samples)
            stream.finish()
            summaries.append(stream.summary)
        labels = np.array([summary.label for summary in summaries])
        scores = np.array([summary.spoof_score or 0 for summary in summaries])
        print(
            f"{name:12} EER {Ranking(-scores, genuine).eer():.0f} %, "
            f"genuine flagged {np.mean(labels[genuine] == 'spoof'):.1%}, "
            f"fakes cleared {np.mean(labels[~genuine] == 'genuine'):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
