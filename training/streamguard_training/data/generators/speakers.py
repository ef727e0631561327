"""Kokoro's and Piper's voices, reading sentences of the kind that callers say."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from numpy.random import Generator
from numpy.typing import NDArray

from streamguard.audio.timing import SAMPLE_RATE
from streamguard.errors import TrainingError
from streamguard_training.data.clones import Clone
from streamguard_training.runtimes import onnx_session

PHRASES = (
    ("Hello,", "Yes,", "Well,", "Sorry,", "Good morning,", "Right,", "Thank you,", "Actually,"),
    ("I would like to", "could you please", "my daughter wants to", "we never managed to"),
    ("change", "cancel", "check", "confirm", "move", "query", "renew", "ask about"),
    ("the payment", "my booking", "that order", "our joint account", "the usual prescription"),
    ("from June", "before Thursday", "for {} pounds", "ending in {}", "this evening", "again"),
)
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_VOICES = "hexgrad/kokoro", "dfb907a02bba8152ca444717ca5d78747ccb4bec:kokoro.js/voices"
PIPER = "rhasspy/piper-voices"
PIPER_VOICES = (
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "en/en_US/john/medium/en_US-john-medium",
)


class Kokoro:
    def __init__(self, clones: Path) -> None:
        self._session = onnx_session(hf_hub_download(KOKORO, "onnx/model.onnx"))
        self._ids = _read_json(KOKORO, "tokenizer.json")["model"]["vocab"]
        clone, folder = Clone(KOKORO_VOICES[0], clones), KOKORO_VOICES[1]
        voices = clone.read_all([f"{folder}/{name}" for name in clone.names(folder)])
        self._styles = [np.frombuffer(voice, np.float32).reshape(-1, 1, 256) for voice in voices]

    def speak(self, number: int, rng: Generator) -> NDArray[np.float32]:
        ids = [self._ids[sound] for sound in _phonemes(rng) if sound in self._ids]
        inputs = {
            "input_ids": np.array([[0, *ids, 0]], np.int64),
            "style": self._styles[number % len(self._styles)][len(ids)],
            "speed": np.array([rng.uniform(0.9, 1.15)], np.float32),
        }
        return np.asarray(soxr.resample(self._session.run(None, inputs)[0][0], 24_000, SAMPLE_RATE))


class Piper:
    def __init__(self, clones: Path) -> None:
        self._voices = [
            (onnx_session(hf_hub_download(PIPER, f"{v}.onnx")), _read_json(PIPER, f"{v}.onnx.json"))
            for v in PIPER_VOICES
        ]

    def speak(self, number: int, rng: Generator) -> NDArray[np.float32]:
        session, settings = self._voices[number % len(self._voices)]
        table = settings["phoneme_id_map"]
        sounds = "_".join(sound for sound in f"^{_phonemes(rng)}$" if sound in table)
        ids = [table[sound][0] for sound in sounds]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0.667, rng.uniform(0.9, 1.15), 0.8], np.float32),
        }
        audio = session.run(None, inputs)[0].ravel()
        return np.asarray(soxr.resample(audio, settings["audio"]["sample_rate"], SAMPLE_RATE))


def _read_json(repo: str, name: str) -> dict[str, Any]:
    return dict(json.loads(Path(hf_hub_download(repo, name)).read_bytes()))


def _phonemes(rng: Generator) -> str:
    sentence = " ".join(rng.choice(choices) for choices in PHRASES).format(rng.integers(100))
    try:
        spelt = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us", sentence])
    except FileNotFoundError as error:
        raise TrainingError("Kokoro and Piper need espeak-ng; install it") from error
    return ", ".join(clause.strip() for clause in spelt.decode().strip().splitlines()) + "."
