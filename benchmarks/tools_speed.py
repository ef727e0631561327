"""`evaluate`, `explain` and training steps, in seconds of CPU for each second of audio."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from sklearn.metrics import det_curve

from common import MODEL, cpu_seconds, speech
from streamguard.models.store import read_model
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.evaluation.scoring import score_clips
from streamguard_training.explanation.explain import Explainer
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.fit.start import initial_network
from streamguard_training.metrics import Ranking


def costs(folder: Path) -> Iterator[tuple[str, float]]:
    clips = [Clip(folder / f"clip-{n}.wav", ("genuine", "spoof")[n % 2]) for n in range(60)]
    for clip in clips:
        soundfile.write(clip.path, speech(4, 16_000), 16_000)
    evaluate = partial(score_clips, MODEL, clips, "cpu", 0, False)
    yield "evaluate, 60 clips of 4 s, with loading", cpu_seconds(evaluate, 1) / 240
    explainer = Explainer(read_model("mosaic"))
    for seconds in (4, 40):
        soundfile.write(path := folder / "explained.wav", speech(seconds, 16_000), 16_000)
        yield f"explain, {seconds} s", cpu_seconds(partial(explainer.recording, path), 1) / seconds
    for name in ("coherence", "tfparn", "mosaic", "spaarsist"):
        recipe = read_recipe("finetune", ["batch=16"], name)
        network = initial_network(recipe).train()
        batches = Crops(recipe, network, clips, ClipCache(folder / "cache")).source(clips)

        def step(recipe=recipe, network=network, batches=batches):
            batch = batches[1]
            recipe.loss(network, batch.output(network), batch.targets).backward()

        yield f"finetune {name}: batch and gradients", cpu_seconds(step, 1) / (16 * recipe.crop_s)


def metrics() -> None:
    for count in (1000, 700_000):
        genuine = np.arange(count) % 5 == 0
        scores = np.random.default_rng(0).normal(2 * genuine)
        ours = cpu_seconds(lambda s=scores, g=genuine: Ranking(s, g).figures())
        theirs = cpu_seconds(partial(det_curve, genuine, scores))
        print(
            f"all metrics of {count:,} trials: {theirs / ours:.1f}x scikit-learn's DET curve alone"
        )
