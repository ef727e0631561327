"""The fakes that are generated for the corpus, most of them from its own genuine clips.

A copy shares its speaker, room and microphone with the original, so the only difference left to
learn is the generator's. Noisy and telephone recordings, otherwise all genuine, get fakes too.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import track

from streamguard.audio.timing import SAMPLE_RATE
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache, write_flac
from streamguard_training.data.generators.hifigan import HifiGan
from streamguard_training.data.generators.lyra import Lyra
from streamguard_training.data.generators.mimi import Mimi
from streamguard_training.data.generators.speakers import Kokoro, Piper
from streamguard_training.data.manifest import Clip
from streamguard_training.data.sampling import draw_distinct

COPY_SAMPLES = 3 * SAMPLE_RATE
# Each generator's name in the index, and how many clips it makes.
COPIES: dict[type[Lyra | HifiGan | Mimi], tuple[str, int]] = {
    Lyra: ("Lyra-v2", 1600),
    HifiGan: ("HiFi-GAN", 1200),
    Mimi: ("Mimi", 600),
}
READINGS: dict[type[Kokoro | Piper], int] = {Kokoro: 108, Piper: 80}


def make_copies(
    clips: Sequence[Clip], cache: ClipCache, clones: Path, folder: Path
) -> Iterator[Clip]:
    """Write the copies that `folder` lacks, and yield all of them."""
    folder.mkdir(parents=True, exist_ok=True)
    genuine = [clip for clip in clips if clip.label == "genuine"]
    for seed, (kind, (system, count)) in enumerate(COPIES.items()):
        generator = None  # loading one takes a while, and a finished build needs none
        originals = draw_distinct(genuine, count, seed)
        cache.fill(originals)
        for clip in track(originals, f"Copying with {system}", console=console):
            path = folder / f"{clip.path.stem}-{system}.flac"
            if not path.exists():
                generator = generator or kind(clones)
                rng = _generator_for(path)
                original = rng.uniform(0.3, 0.95) * cache.crop(clip, COPY_SAMPLES, rng)
                write_flac(path, generator.copy(original, rng), SAMPLE_RATE)
            yield replace(clip, path=path, label="spoof", system=system)


def make_readings(clones: Path, folder: Path) -> Iterator[Clip]:
    """The same for text-to-speech."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind, count in READINGS.items():
        speaker, system = None, kind.__name__
        for number in track(range(count), f"Reading with {system}", console=console):
            path = folder / f"{system}-{number}.flac"
            if not path.exists():
                speaker = speaker or kind(clones)
                write_flac(path, speaker.speak(number, _generator_for(path)), SAMPLE_RATE)
            yield Clip(path, "spoof", system=system)


def _generator_for(path: Path) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(path.name.encode()))
