"""Fakes made from the corpus's own genuine clips.

A copy shares its speaker, room and microphone with the original, so the only difference left to
learn is the generator's. Noisy and telephone recordings, otherwise all genuine, get fakes too.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from rich.progress import track

from streamguard.audio.timing import SAMPLE_RATE
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.generators.hifigan import HifiGan
from streamguard_training.data.generators.lyra import Lyra
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import draw_distinct

COPY_SAMPLES = 3 * SAMPLE_RATE
COPIES: dict[type[Lyra | HifiGan], int] = {Lyra: 2400, HifiGan: 1200}


def make_copies(
    clips: Sequence[Clip], cache: ClipCache, clones: Path, folder: Path
) -> Iterator[Clip]:
    """Write the copies that `folder` lacks, and yield all of them."""
    folder.mkdir(parents=True, exist_ok=True)
    genuine = [clip for clip in clips if clip.label == "genuine"]
    for seed, (kind, count) in enumerate(COPIES.items()):
        generator = kind(clones)
        system = kind.__name__.lower()
        originals = draw_distinct(genuine, count, seed)
        cache.fill(clip.path for clip in originals)
        for clip in track(originals, f"Copying with {system}", console=console):
            path = folder / f"{clip.path.stem}-{system}.flac"
            if not path.exists():
                rng = np.random.default_rng(zlib.crc32(path.name.encode()))
                original = rng.uniform(0.3, 0.95) * cache.crop(clip.path, COPY_SAMPLES, rng)
                copied = generator.copy(original, rng).clip(-1, 1)
                soundfile.write(path.with_suffix(".part"), copied, SAMPLE_RATE, format="FLAC")
                path.with_suffix(".part").replace(path)
            yield replace(clip, path=path, label="spoof", system=system)
