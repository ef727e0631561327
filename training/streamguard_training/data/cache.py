"""Clips decoded once to 16 kHz mono, so that a training step only reads a slice."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from rich.progress import track

from streamguard.audio.files import AudioFile
from streamguard.audio.timing import SAMPLE_RATE
from streamguard.errors import AudioError, TrainingError
from streamguard_training.console import console
from streamguard_training.data.manifest import Clip
from streamguard_training.data.traits import Traits, measure

FULL_SCALE = 32767
CLIPS_WORTH_A_POOL = 500
# A leg of a call is mostly pauses, so a crop that stays under this is drawn again.
LOUD_ENOUGH, CROP_ATTEMPTS = 0.15, 6


class ClipCache:
    """A folder of peak-normalised int16 arrays. An edited clip is decoded again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def fill(self, clips: Iterable[Clip]) -> None:
        """Decode the clips that are not here yet."""
        self.folder.mkdir(parents=True, exist_ok=True)
        missing = [c for c in dict.fromkeys(clips) if c.is_audio and not self._entry(c).exists()]
        if len(missing) < CLIPS_WORTH_A_POOL:
            for clip in missing:
                self._store(clip)
            return
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            stored = pool.map(self._store, missing, chunksize=32)
            for _ in track(stored, "Decoding", len(missing), console=console):
                pass

    def read(self, clip: Clip) -> NDArray[np.float32]:
        return np.array(np.load(self._entry(clip)), np.float32) / np.float32(FULL_SCALE)

    def crop(self, clip: Clip, length: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """A random stretch of `length` samples, or the whole of a shorter clip."""
        samples = np.load(self._entry(clip), mmap_mode="r")
        for start in rng.integers(max(samples.size - length, 0) + 1, size=CROP_ATTEMPTS):
            crop = np.array(samples[start : start + length], np.float32) / np.float32(FULL_SCALE)
            if crop[crop.size // 4 : -crop.size // 4].max(initial=0) >= LOUD_ENOUGH:
                break
        return crop

    def traits(self, clips: Sequence[Clip]) -> list[Traits]:
        table, keys = self.folder / "traits.json", [self.key(clip) for clip in clips]
        known = json.loads(table.read_bytes()) if table.exists() else {}
        if new := {key: clip for key, clip in zip(keys, clips, strict=True) if key not in known}:
            known |= {key: measure(self.read(clip)) for key, clip in new.items()}
            partial = table.with_suffix(f".{os.getpid()}.part")
            partial.write_text(json.dumps(known))
            partial.replace(table)
        return [Traits(*known[key]) for key in keys]

    def key(self, clip: Clip) -> str:
        status = clip.path.stat()
        identity = f"{clip.path.absolute()!r} {status.st_size} {status.st_mtime_ns} {clip.channel}"
        return hashlib.sha1(identity.encode()).hexdigest()

    def _entry(self, clip: Clip) -> Path:
        return self.folder / f"{self.key(clip)}.npy"

    def _store(self, clip: Clip) -> None:
        samples = soxr.resample(*decode_channel(clip.path, clip.channel), SAMPLE_RATE)
        samples *= FULL_SCALE / np.abs(samples).max(initial=1e-9)
        partial = self._entry(clip).with_suffix(f".{os.getpid()}.part.npy")
        np.save(partial, samples.round().astype(np.int16))
        partial.replace(self._entry(clip))


def decode_channel(path: Path, channel: int | None) -> tuple[np.ndarray, int]:
    """With none named, the loudest, since mixing spaced microphones would add a comb filter."""
    channels, rate = decode(path)
    if not np.isfinite(channels).all():
        raise TrainingError(f"{path}: holds NaN or infinite samples; remove it from the corpus")
    if channel is None:
        channel = int(np.square(channels).sum(axis=1).argmax())
    if channel >= len(channels):
        raise TrainingError(f"{path} has no channel {channel}; they count from 0")
    return channels[channel], rate


def decode(path: Path) -> tuple[np.ndarray, int]:
    """A whole clip as (channels, samples), and its sample rate."""
    try:
        file = AudioFile(path)
        parts = [piece.samples for piece in file.pieces()]
    except AudioError as error:
        raise TrainingError(f"{path}: {error}") from error
    channels = np.arange(max(map(len, parts)))  # a file can turn from mono to stereo
    return np.concatenate([part[channels % len(part)] for part in parts], axis=1), file.sample_rate


def write_flac(path: Path, samples: np.ndarray, rate: int) -> None:
    """In one step, so that a build which is killed leaves no half of a clip."""
    partial = path.with_suffix(".part")
    soundfile.write(partial, samples.clip(-1, 1), rate, format="FLAC")
    partial.replace(path)
