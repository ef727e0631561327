"""Short MP3 copies of parts of a recording, for a report to play."""

import io
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile
import soxr

from streamguard.audio.files import AudioFile
from streamguard.audio.timing import SAMPLE_RATE
from streamguard.results import Segment

EXCERPT_S = 20


def excerpts(path: Path, segments: Sequence[Segment], mixed: bool) -> dict[Segment, bytes]:
    """The first EXCERPT_S of each segment, from one pass over the file."""
    file, position = AudioFile(path), 0
    rate = file.sample_rate
    waiting: dict[Segment, list[np.ndarray]] = {segment: [] for segment in segments}
    encoded = {}
    with closing(file.pieces()) as pieces:
        for piece in pieces:
            for segment, parts in list(waiting.items()):
                start = round(segment.start_s * rate) - position
                end = round(min(segment.end_s, segment.start_s + EXCERPT_S) * rate) - position
                part = piece.samples[:, max(start, 0) : max(end, 0)]
                if part.size:
                    parts.append(part.mean(axis=0) if mixed else part[segment.channel].copy())
                if end <= piece.samples.shape[1]:
                    encoded[segment] = _mp3(waiting.pop(segment), rate)
            position += piece.samples.shape[1]
            if not waiting:
                break
    return encoded | {segment: _mp3(parts, rate) for segment, parts in waiting.items()}


def _mp3(parts: list[np.ndarray], rate: int) -> bytes:
    samples = soxr.resample(np.concatenate([np.zeros(1, np.float32), *parts]), rate, SAMPLE_RATE)
    samples *= 0.8 / np.abs(samples).max(initial=1e-9)
    soundfile.write(file := io.BytesIO(), samples, SAMPLE_RATE, format="MP3")
    return file.getvalue()
