"""What a page needs from the recording itself: its outline, its bandwidth and parts to play."""

import io
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import soundfile
import soxr

from streamguard.audio.recording import open_recording
from streamguard.audio.samples import LARGEST_SAMPLE, as_float32
from streamguard.audio.timing import SAMPLE_RATE
from streamguard.models.rates import Line
from streamguard.recordings.channels import ChannelReader, Portion, Selection
from streamguard.results import Segment

PEAK_S = 0.02
TELEPHONE_TOP_HZ = 4600  # with room for a resampler's slope
TELEPHONE_LEAK = 10 ** (-45 / 10)  # of the energy, above that


@dataclass(slots=True)
class Outline:
    """Of one channel."""

    times_s: list[np.ndarray] = field(default_factory=list)
    peaks: list[np.ndarray] = field(default_factory=list)
    energy: float = 0.0
    high_energy: float = 0.0

    def add(self, samples: np.ndarray, rate: int, start_s: float) -> None:
        starts = np.arange(0, samples.size, round(PEAK_S * rate))
        self.times_s.append((start_s + starts / rate).astype(np.float32))
        self.peaks.append(np.maximum.reduceat(np.abs(samples), starts))
        power = np.abs(np.fft.rfft(samples * np.hanning(samples.size))) ** 2
        self.energy += power.sum()
        self.high_energy += power[np.fft.rfftfreq(samples.size, 1 / rate) > TELEPHONE_TOP_HZ].sum()

    @property
    def line(self) -> Line:
        return "wide" if self.high_energy > TELEPHONE_LEAK * self.energy else "telephone"


@dataclass(frozen=True, slots=True)
class Sound:
    length_s: float
    channels: int
    is_stereo: bool
    outlines: dict[int, Outline]
    excerpts: dict[Segment, bytes]  # MP3


class _Excerpt:
    def __init__(self, segment: Segment, length_s: float) -> None:
        self.segment = segment
        self.end_s = segment.start_s + length_s
        self._parts = [np.zeros(1, np.float32)]
        self._resampler: soxr.ResampleStream | None = None

    def add(self, samples: np.ndarray, portion: Portion) -> None:
        rate, times = portion.sample_rate, (self.segment.start_s, self.end_s)
        start, end = (max(round((time_s - portion.start_s) * rate), 0) for time_s in times)
        self._resampler = self._resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        self._parts.append(self._resampler.resample_chunk(samples[start:end]))

    def mp3(self) -> bytes:
        if self._resampler:
            self._parts.append(self._resampler.resample_chunk(np.empty(0, np.float32), True))
        samples = np.concatenate(self._parts)
        samples *= 0.8 / np.abs(samples).max(initial=1e-9)
        file = io.BytesIO()
        # At a constant rate, so that a browser seeks to the right place.
        soundfile.write(
            file, samples, SAMPLE_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.8
        )
        return file.getvalue()


def read_sound(name: str, selection: Selection, wanted: Mapping[Segment, float]) -> Sound:
    """One pass over the whole file. `wanted` gives the seconds to keep of each segment."""
    recording = open_recording(name)
    reader = ChannelReader(recording, Selection(selection.channels))
    waiting = defaultdict[int, deque[_Excerpt]](deque)
    for segment in sorted(wanted, key=lambda segment: segment.start_s):
        waiting[segment.channel].append(_Excerpt(segment, wanted[segment]))
    outlines, excerpts = defaultdict[int, Outline](Outline), {}
    for portion in (p for portions in reader.steps() for p in portions if p.samples.size):
        # Audio outside the selection has not been checked.
        samples = np.nan_to_num(as_float32(portion.samples)).clip(-LARGEST_SAMPLE, LARGEST_SAMPLE)
        outlines[portion.channel].add(samples, portion.sample_rate, portion.start_s)
        queue, end_s = (
            waiting[portion.channel],
            portion.start_s + samples.size / portion.sample_rate,
        )
        while queue and queue[0].segment.start_s < end_s:
            queue[0].add(samples, portion)
            if queue[0].end_s > end_s:
                break
            excerpts[queue[0].segment] = queue[0].mp3()
            queue.popleft()
    excerpts |= {queue[0].segment: queue[0].mp3() for queue in waiting.values() if queue}
    is_stereo = len(recording.tracks) == 1 and reader.channels == 2
    return Sound(reader.position_s, reader.channels, is_stereo, outlines, excerpts)
