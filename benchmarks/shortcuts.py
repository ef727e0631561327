"""How far changes that say nothing about a voice move its score, on clips held out of training.

python benchmarks/shortcuts.py CORPUS      (the folder that `streamguard data` built)
"""

import sys
from pathlib import Path

import numpy as np
import soxr

import streamguard
from streamguard_training.augment.codecs import round_trip
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import read_manifests
from streamguard_training.data.sampling import draw_distinct
from streamguard_training.fit.recipe import read_recipe

RATE, CLIPS, LONGEST_S = 16_000, 160, 6
rng = np.random.default_rng(0)
CHANGES = {
    "20 dB quieter, in 16 bits": lambda x: ((3276.8 * x).round().astype(np.int16), RATE),
    "2 s of leading silence": lambda x: (np.pad(x, (2 * RATE, 0)), RATE),
    "1.23 s, which moves the blocks": lambda x: (np.pad(x, (round(1.23 * RATE), 0)), RATE),
    "resampled to 44.1 kHz": lambda x: (soxr.resample(x, RATE, 44_100), 44_100),
    "resampled to 8 kHz": lambda x: (soxr.resample(x, RATE, 8000), 8000),
    "MP3 at 24 to 96 kbit/s": lambda x: (round_trip(x, RATE, "mp3", rng), RATE),
    "white noise 30 dB down": lambda x: (x + rng.normal(0, x.std() / 31.6, x.size), RATE),
}


def score(samples: np.ndarray, rate: int = RATE) -> float:
    stream = detector.stream(rate)
    stream.push(samples)
    stream.finish()
    return np.nan if stream.summary.spoof_score is None else stream.summary.spoof_score


corpus, detector = Path(sys.argv[1]), streamguard.load()
clips = draw_distinct(read_recipe("fused").held_out.split(read_manifests([corpus]))[1], CLIPS, 0)
(cache := ClipCache(corpus / "cache")).fill(clips)
originals = [0.7 * cache.read(clip)[: LONGEST_S * RATE] for clip in clips]
before, spoofed = np.array([*map(score, originals)]), np.array([c.label == "spoof" for c in clips])
print(f"{'':32} mean, genuine  mean, spoof  median size  largest")
for name, change in CHANGES.items():
    moves = np.array([score(*change(samples)) for samples in originals]) - before
    print(
        f"{name:32} {np.nanmean(moves[~spoofed]):+13.2f} {np.nanmean(moves[spoofed]):+12.2f} "
        f"{np.nanmedian(abs(moves)):12.2f} {np.nanmax(abs(moves)):8.2f}"
    )
