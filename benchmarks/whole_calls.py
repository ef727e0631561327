"""Accuracy on long recordings joined from the clips that the default recipe holds out.

python benchmarks/whole_calls.py CORPUS [SEED]      (the folder that `streamguard data` built)
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile

import streamguard
from common import MODEL
from streamguard_training.augment.chain import Augmentation, Augmenter
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import read_manifests
from streamguard_training.fit.recipe import read_recipe

RATE = 16_000
CALLS, CALL_S = 68, 300
SPLICES, AROUND_S, FAKE_S = 100, 20, 10


class Recordings:
    """Each is one repository's clips, speaker after speaker; every other one is a telephone's."""

    def __init__(self, corpus: Path, seed: int) -> None:
        self.rng, self._cache = np.random.default_rng(seed), ClipCache(corpus / "cache")
        recipe = read_recipe("coherence-2")
        held_out = recipe.held_out.split(read_manifests([corpus / "manifest.csv"]))[1]
        self._cache.fill(held_out)
        groups = defaultdict(list)
        for clip in sorted(held_out, key=lambda clip: (clip.speaker, clip.system)):
            groups[clip.label, clip.repo].append(clip)
        self._groups = {
            label: [
                clips for (kind, _), clips in groups.items() if kind == label and len(clips) >= 15
            ]
            for label in ("genuine", "spoof")
        }
        self._telephone = Augmenter(
            Augmentation(telephone=1, line_codecs=recipe.augmentation.line_codecs), [], self._cache
        )

    def clips(self, label: str, number: int) -> list:
        return self._groups[label][number // 2 % len(self._groups[label])]

    def voice(self, label: str, number: int, seconds: float) -> np.ndarray:
        clips = self.clips(label, number)
        parts, index = [], self.rng.integers(len(clips))
        while sum(map(len, parts)) < seconds * RATE:
            parts.append(0.7 * self._cache.read(clips[(index + len(parts)) % len(clips)]))
        return np.concatenate(parts)[: round(seconds * RATE)]

    def call(self, number: int) -> np.ndarray:
        return self._line(self.voice("genuine", number, CALL_S), number)

    def splice(self, number: int) -> tuple[np.ndarray, float]:
        """Genuine speech with a fake inside, and where the fake starts."""
        start_s = AROUND_S + self.rng.uniform(0, 0.5)
        before, after = np.split(
            self.voice("genuine", number, 1.5 * AROUND_S), [round(start_s * RATE)]
        )
        fake = self.voice("spoof", number, FAKE_S)
        return self._line(np.concatenate([before, fake, after]), number), start_s

    def _line(self, samples: np.ndarray, number: int) -> np.ndarray:
        return self._telephone(samples, self.rng).samples if number % 2 else samples


def main(corpus: Path, seed: int, path: Path) -> None:
    recordings, detector = Recordings(corpus, seed), streamguard.load(MODEL)

    def scan(samples: np.ndarray):
        soundfile.write(path, samples, RATE)
        scanned = detector.scan(path)
        alerts = [verdict.end_s for verdict in scanned if verdict.alert]
        return (
            alerts,
            [part for part in scanned.segments if part.label == "spoof"],
            scanned.summaries[0],
        )

    alerts, segments, summaries = zip(
        *(scan(recordings.call(n)) for n in range(CALLS)), strict=True
    )
    print(f"genuine calls with an alert: {sum(map(bool, alerts))} of {CALLS}")
    sources = [recordings.clips("genuine", n)[0].repo for n in range(CALLS) if alerts[n]]
    print(f"their sources: {dict(Counter(sources))}")
    print(f"summarised as spoof: {sum(summary.label == 'spoof' for summary in summaries)}")
    print(f"false segments an hour: {sum(map(len, segments)) / (CALLS * CALL_S / 3600):.2f}")

    delays, errors = [], []
    for number in range(SPLICES):
        samples, start_s = recordings.splice(number)
        alerts, segments, _ = scan(samples)
        delays += [moment - start_s for moment in alerts if moment > start_s][:1]
        if hits := [s for s in segments if s.start_s < start_s + FAKE_S and s.end_s > start_s]:
            errors += [abs(hits[0].start_s - start_s), abs(hits[-1].end_s - start_s - FAKE_S)]
    print(f"inserted fakes found as a segment: {len(errors) // 2} of {SPLICES}")
    print(f"median error of their boundaries: {np.median(errors):.2f} s")
    print(f"raised an alert within 6 s: {sum(delay <= 6 for delay in delays)}")
    print(f"raised a live alert: {len(delays)}, after a median of {np.median(delays):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), int((*sys.argv[2:], 0)[0]), Path(scratch, "call.wav"))
