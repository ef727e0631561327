"""Explanations of a recording or a corpus, as objects that are ready for JSON."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import track

from streamguard.audio.timing import BLOCK_S, BLOCK_SAMPLES
from streamguard.engine.gate import SpeechGate
from streamguard.errors import AudioError
from streamguard.models.network import Inputs, Probe
from streamguard.models.store import Model
from streamguard_training.console import console
from streamguard_training.data.manifest import Clip
from streamguard_training.explanation.faithfulness import (
    faithfulness,
    in_words,
    rank_correlation,
    stability,
)
from streamguard_training.explanation.windows import speech_windows

Explanation = dict[str, Any]


class Explainer:
    """Changes are in units of `spoof_score`. If one is negative, that part argued for a spoof."""

    def __init__(self, model: Model, channel: int = 0) -> None:
        self._network, self._calibration = model.network.eval(), model.header.calibration
        self._version, self._channel, self._gate = model.version, channel, SpeechGate()

    def recording(self, path: Path) -> Explanation:
        starts, probes = self._probes(path, self._channel)
        if not probes:
            raise AudioError(f"{path}: there is no speech in channel {self._channel} to explain")
        sizes = np.array([len(own) for own in starts])
        logit = float(np.average([each.logit for each in probes], weights=sizes))
        result = {"source": str(path), "model": self._version, "channel": self._channel}
        result["spoof_score"] = self._calibration.score(logit, float(sizes.sum()) * BLOCK_S)
        if self._network.parts():
            result |= self._named(_mean_probe(probes, sizes))
        else:
            result["blocks"] = [
                {
                    "start_s": start_s,
                    "attention": None if each.attention is None else float(each.attention[place]),
                    "change": float(each.changes["blocks"][place]),
                }
                for own, each in zip(starts, probes, strict=True)
                for place, start_s in enumerate(own)
            ]
        figures = faithfulness([_agreement(each) for each in probes])
        return result | figures | {"conclusion": in_words(figures)}

    def corpus(self, clips: Sequence[Clip], column: str) -> Explanation:
        """Genuine clips are one group, and spoofs are grouped by a column."""
        groups: dict[str, list[tuple[list[Probe], np.ndarray]]] = defaultdict(list)
        for clip in track(clips, "Explaining", console=console):
            starts, probes = self._probes(
                clip.path, self._channel if clip.channel is None else clip.channel
            )
            group = "genuine" if clip.label == "genuine" else clip.columns.get(column) or "spoof"
            if probes:
                groups[group].append((probes, np.array([len(own) for own in starts])))
        if not groups:
            raise AudioError(
                f"none of the {len(clips)} clips has speech in channel {self._channel}"
            )
        whole = self._group([each for own in groups.values() for each in own])
        by = {name: self._group(groups[name]) for name in sorted(groups)}
        return {"model": self._version} | whole | {"conclusion": in_words(whole), "by": by}

    def _group(self, clips: list[tuple[list[Probe], np.ndarray]]) -> Explanation:
        agreements = [faithfulness(list(map(_agreement, own)))["correlation"] for own, _ in clips]
        result = {"clips": len(clips)} | faithfulness(agreements) | {"stability": None}
        if self._network.parts():
            means = [_mean_probe(*clip) for clip in clips]
            result |= self._named(_mean_probe(means, np.ones(len(means))))
            if means[0].attention is not None:
                result["stability"] = stability(np.array([each.attention for each in means]))
        return result

    @torch.inference_mode()
    def _probes(self, path: Path, channel: int) -> tuple[list[list[float]], list[Probe]]:
        """For each window, when its blocks start, and its probe."""
        starts, probes = [], []
        for blocks in speech_windows(path, channel, self._network.features, self._gate):
            found = self._network.probe(self._network.encode(Inputs.of(blocks)))
            scale = self._calibration.slope * self._calibration.trust(len(blocks) * BLOCK_S)
            probes.append(found._replace(changes={k: scale * v for k, v in found.changes.items()}))
            starts.append([(block.end - 1) // BLOCK_SAMPLES * BLOCK_S for block in blocks])
        return starts, probes

    def _named(self, mean: Probe) -> Explanation:
        parts = self._network.parts()

        def by_name(part: str, values: Any) -> dict[str, float]:
            return dict(zip(parts[part], values.tolist(), strict=True))

        return parts | {
            "attention": None if mean.attention is None else mean.attention.tolist(),
            "token_z_scores": by_name("cues", mean.token_z_scores),
            "changes": {
                part: by_name(part, values) if part in parts else values.item()
                for part, values in mean.changes.items()
            },
        }


def _agreement(found: Probe) -> float | None:
    if found.attention is None:
        return None
    if "layers" in found.changes:
        return rank_correlation(found.attention.mean(axis=0), np.abs(found.changes["layers"]))
    return rank_correlation(found.attention, np.abs(found.changes["blocks"]))


def _mean_probe(probes: Sequence[Probe], weights: np.ndarray) -> Probe:
    def mean(values: Sequence[Any]) -> Any:
        return None if values[0] is None else np.average(values, axis=0, weights=weights)

    logits, changes, attention, z_scores = zip(*probes, strict=True)
    mean_changes = {name: mean([each[name] for each in changes]) for name in changes[0]}
    return Probe(mean(logits), mean_changes, mean(attention), mean(z_scores))
