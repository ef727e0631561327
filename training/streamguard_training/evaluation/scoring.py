"""A model's scores for the clips of a manifest, from the engine that `scan` uses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from rich.progress import track

from streamguard.audio.timing import WINDOW_S
from streamguard.engine.core import Engine
from streamguard.errors import TrainingError
from streamguard.models.cost import multiply_adds
from streamguard.models.store import read_model
from streamguard.recordings import jobs
from streamguard.recordings.scan import Scan, scan_together
from streamguard.results import Summary
from streamguard_training.console import console
from streamguard_training.data.cache import decode
from streamguard_training.data.manifest import Clip
from streamguard_training.evaluation.score_files import Scored


def score_clips(name: str, clips: Sequence[Clip], compute: str, crops: int, replay: bool) -> Scored:
    """A clip with no speech scores 0. With several channels, the most suspect one counts."""
    model = read_model(name)
    if replay and not model.header.calibration.replay:
        raise TrainingError(f"{name} has no replay_score; leave out --replay")
    notes = {"multiply_adds_per_s": float(multiply_adds(model.network))}
    detector = Engine(model, compute)
    found = _by_crops(detector, clips, crops) if crops else _whole(detector, clips)
    scores, labels = [], []
    for parts in track(found, "Scoring", len(clips), console=console):
        spoken = [part for part in parts if part.spoof_score is not None]
        values = [(part.replay_score if replay else part.spoof_score) or 0.0 for part in spoken]
        scores.append(-float(np.mean(values)) if values else 0.0)
        labels.append(spoken[0].label if spoken else "no_speech")
    given, genuine = np.array(labels), np.array([clip.label == "genuine" for clip in clips])
    notes["without_speech"] = float((given == "no_speech").sum())
    if not crops and not replay:
        for side, chosen in (("genuine", genuine), ("spoof", ~genuine)):
            notes[f"{side}_flagged"] = 100 * float(np.mean(given[chosen] == "spoof"))
            notes[f"{side}_cleared"] = 100 * float(np.mean(given[chosen] == "genuine"))
    rows = [{"path": clip.path.as_posix()} | clip.columns for clip in clips]
    return Scored(name, rows, np.array(scores), notes)


def _whole(detector: Engine, clips: Sequence[Clip]) -> Iterator[list[Summary]]:
    rest = iter(clips)
    for batch in jobs.batches(str(clip.path) for clip in clips):
        scans = [Scan(detector, name, next(rest).selection) for name in batch]
        yield from ([best] for best in _run(scans))


def _by_crops(detector: Engine, clips: Sequence[Clip], crops: int) -> Iterator[list[Summary]]:
    for clip in clips:
        channels, rate = decode(clip.path)
        starts = np.unique(np.linspace(0, max(channels.shape[1] / rate - WINDOW_S, 0), crops))
        parts = [replace(clip.selection, start_s=s, end_s=s + WINDOW_S) for s in starts.tolist()]
        yield _run([Scan(detector, str(clip.path), part) for part in parts])


def _run(scans: list[Scan]) -> list[Summary]:
    for _ in scan_together(scans):
        pass
    if failed := [scan.error for scan in scans if scan.error]:
        raise failed[0]
    return [max(scan.summaries, key=_suspicion) for scan in scans]


def _suspicion(summary: Summary) -> float:
    return -np.inf if summary.spoof_score is None else summary.spoof_score
