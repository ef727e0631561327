"""One voice channel on its way through the engine."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from streamguard.blocks import Block, BlockCutter
from streamguard.calibration import Calibration
from streamguard.errors import AudioError, StreamguardError
from streamguard.results import Summary, Verdict
from streamguard.smoother import Smoother
from streamguard.windows import Window, WindowScorer

Samples = NDArray[np.floating] | NDArray[np.int16]

LOWEST_RATE, HIGHEST_RATE = 4_000, 768_000
LARGEST_SAMPLE = 1e10  # beyond this a frame's energy would overflow float32
SLICE_S = 16  # a longer packet is worked through in slices, to bound the memory


class Stream:
    """One call leg or microphone; get it from `Detector.stream`.

    Different streams may be used from different threads, but each from one at a time.
    """

    def __init__(
        self, scorer: WindowScorer, calibration: Calibration, sample_rate: int, channel: int
    ) -> None:
        in_range = isinstance(sample_rate, Real) and LOWEST_RATE <= sample_rate <= HIGHEST_RATE
        if not in_range or sample_rate % 1:
            raise AudioError(
                f"sample rate {sample_rate!r} is not a whole number from {LOWEST_RATE} to "
                f"{HIGHEST_RATE}; give it in hertz, such as 8000"
            )
        self.sample_rate = int(sample_rate)
        self._scorer = scorer
        self._cutter = BlockCutter(scorer.features, self.sample_rate)
        self._window = Window()
        self._smoother = Smoother(calibration, channel)
        self._received = self._lost = 0
        self._finished = False

    def push(self, samples: Samples) -> list[Verdict]:
        """Take a mono float or int16 array of any length; return the verdicts that it completes.

        A packet that is refused leaves the stream as it was.
        """
        return push_together(self._scorer, {self: samples})[self]

    def skip(self, count: int) -> list[Verdict]:
        """Report `count` lost samples, to keep the clock and `heard_fraction` right."""
        if count < 0:
            raise AudioError(f"cannot skip {count} samples; give the number lost, 0 or more")
        verdicts = self.push(np.broadcast_to(np.int16(0), count))
        self._lost += count
        return verdicts

    def finish(self) -> list[Verdict]:
        """Score the tail and return the last verdicts. `summary` is then final."""
        if self._finished:
            return []
        self._finished = True
        tail = self._cutter.push(np.empty(0, np.float32), last=True)
        return _judge(self._scorer, {self: tail})[self]

    @property
    def summary(self) -> Summary:
        """The judgement of everything so far."""
        heard_fraction = 1 - self._lost / max(self._received, 1)
        return self._smoother.summary(self._received / self.sample_rate, heard_fraction)

    def _check(self, samples: Samples) -> None:
        if self._finished:
            raise StreamguardError("this stream is finished; open another with detector.stream()")
        if not isinstance(samples, np.ndarray):
            raise AudioError(
                f"expected a NumPy array, got {type(samples).__name__}; "
                "for 16-bit PCM bytes use numpy.frombuffer(data, '<i2')"
            )
        if samples.ndim != 1:
            raise AudioError(
                f"expected mono audio, got shape {samples.shape}; "
                "open one stream per channel and push one-dimensional arrays"
            )
        if samples.dtype.kind == "f":
            for extreme in (float(samples.min(initial=0)), float(samples.max(initial=0))):
                if not abs(extreme) <= LARGEST_SAMPLE:
                    raise AudioError(
                        f"the audio holds the sample value {extreme}; samples must be finite and "
                        "near -1 to 1, so check what produced it"
                    )
        elif samples.dtype.type is not np.int16:
            raise AudioError(f"expected float or int16 samples, got {samples.dtype}; convert them")

    def _cut(self, samples: Samples) -> list[Block]:
        self._received += samples.size
        if samples.dtype.kind == "i":
            return self._cutter.push(np.multiply(samples, 2.0**-15, dtype=np.float32))
        return self._cutter.push(np.ascontiguousarray(samples, np.float32))


def push_together(
    scorer: WindowScorer, packets: Mapping[Stream, Samples]
) -> dict[Stream, list[Verdict]]:
    """Push a packet to each stream, running the network on all of them at once."""
    for stream, samples in packets.items():
        if stream._scorer is not scorer:
            raise StreamguardError("a stream belongs to another detector; push it through that one")
        stream._check(samples)
    verdicts: dict[Stream, list[Verdict]] = {stream: [] for stream in packets}
    while packets:
        ready, rest = {}, {}
        for stream, samples in packets.items():
            size = SLICE_S * stream.sample_rate
            if blocks := stream._cut(samples[:size]):
                ready[stream] = blocks
            if samples.size > size:
                rest[stream] = samples[size:]
        if ready:
            for stream, new in _judge(scorer, ready).items():
                verdicts[stream] += new
        packets = rest
    return verdicts


def _judge(scorer: WindowScorer, ready: dict[Stream, list[Block]]) -> dict[Stream, list[Verdict]]:
    readings = scorer.advance([(stream._window, blocks) for stream, blocks in ready.items()])
    return {
        stream: [stream._smoother.update(reading) for reading in own]
        for stream, own in zip(ready, readings, strict=True)
    }
