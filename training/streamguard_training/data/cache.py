"""Clips decoded once to 16 kHz mono, so that a training step only reads a slice."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray
from rich.progress import track

from streamguard.audio.files import AudioFile
from streamguard.audio.timing import SAMPLE_RATE
from streamguard.errors import AudioError, TrainingError
from streamguard_training.console import console

FULL_SCALE = 32767
CLIPS_WORTH_A_POOL = 500


class ClipCache:
    """A folder of peak-normalised int16 arrays. An edited clip is decoded again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def fill(self, paths: Iterable[Path]) -> None:
        """Decode the clips that are not here yet."""
        self.folder.mkdir(parents=True, exist_ok=True)
        missing = [path for path in dict.fromkeys(paths) if not self._entry(path).exists()]
        if len(missing) < CLIPS_WORTH_A_POOL:
            for path in missing:
                self._store(path)
            return
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            stored = pool.map(self._store, missing, chunksize=32)
            for _ in track(stored, "Decoding", len(missing), console=console):
                pass

    def read(self, path: Path) -> NDArray[np.float32]:
        return np.array(np.load(self._entry(path)), np.float32) / np.float32(FULL_SCALE)

    def crop(self, path: Path, length: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """A random stretch of `length` samples, or the whole of a shorter clip."""
        clip = np.load(self._entry(path), mmap_mode="r")
        start = rng.integers(max(clip.size - length, 0) + 1)
        return np.array(clip[start : start + length], np.float32) / np.float32(FULL_SCALE)

    def key(self, path: Path) -> str:
        status = path.stat()
        identity = f"{path.absolute()!r} {status.st_size} {status.st_mtime_ns}"
        return hashlib.sha1(identity.encode()).hexdigest()

    def _entry(self, path: Path) -> Path:
        return self.folder / f"{self.key(path)}.npy"

    def _store(self, path: Path) -> None:
        channels, rate = decode(path)
        if not np.isfinite(channels).all():
            raise TrainingError(f"{path}: holds NaN or infinite samples; remove it from the corpus")
        # The loudest channel, since mixing spaced microphones would add a comb filter.
        loudest = channels[np.square(channels).sum(axis=1).argmax()]
        clip = soxr.resample(loudest, rate, SAMPLE_RATE)
        clip *= FULL_SCALE / np.abs(clip).max(initial=1e-9)
        partial = self._entry(path).with_suffix(f".{os.getpid()}.part.npy")
        np.save(partial, clip.round().astype(np.int16))
        partial.replace(self._entry(path))


def decode(path: Path) -> tuple[np.ndarray, int]:
    """A whole clip as (channels, samples), and its sample rate."""
    try:
        file = AudioFile(path)
        return np.concatenate([piece.samples for piece in file.pieces()], axis=1), file.sample_rate
    except AudioError as error:
        raise TrainingError(f"{path}: {error}") from error
