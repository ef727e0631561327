"""How well the label of a training crop can be guessed without its voice. 50 % is chance.

python benchmarks/channel_leak.py CORPUS [CROPS]      (the folder that `streamguard data` built)
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from streamguard.engine.gate import GateState, SpeechGate
from streamguard.features.blocks import BlockCutter
from streamguard_training.augment.chain import Augmenter
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import read_manifests
from streamguard_training.data.traits import frame_powers, measure
from streamguard_training.fit.batches.takes import Takes
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.metrics import Ranking

BANDS = 16


def pauses(samples: np.ndarray) -> np.ndarray:
    """The level and shape of what the gate takes for no speech; NaN if there is none."""
    blocks = BlockCutter(()).push(samples)
    quiet = gate.probabilities([(GateState(), blocks)]).ravel() < 0.1
    parts = samples[: quiet.size * 500].reshape(-1, 500)[quiet]
    if len(parts) < 2:
        return np.full(BANDS, np.nan)
    spectrum = np.median([frame_powers(part)[0] for part in parts], axis=0)
    return np.log(spectrum[1:].reshape(BANDS, -1).mean(axis=1))


corpus, count = Path(sys.argv[1]), int((*sys.argv[2:], 3000)[0])
recipe, clips, gate = read_recipe("coherence-2"), read_manifests([corpus]), SpeechGate()
(cache := ClipCache(corpus / "cache")).fill(clips)
augmenter, rng = Augmenter(recipe.augmentation, clips, cache), np.random.default_rng(0)
source = Takes(recipe, recipe.held_out.split(clips)[0], cache, augmenter, corpus)
takes = [take for _ in range(count // recipe.batch) for take in source.fresh(rng)]
labels = np.array([take.targets[0] for take in takes])
for name, describe in {
    "bandwidth and noise level": lambda samples: measure(samples)[1:],
    "the pauses": pauses,
}.items():
    values = np.array([describe(take.samples) for take in takes])
    known = ~np.isnan(values[:, 0])
    guesser = HistGradientBoostingClassifier(max_depth=3, random_state=0)
    guesses = cross_val_predict(guesser, values[known], labels[known], method="decision_function")
    eer = Ranking(-guesses, labels[known] == 0).eer()
    print(f"from {name}: EER {eer:.1f} % on {known.sum():,} crops")
