"""One voice channel on its way through the engine."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamguard.audio.samples import Samples, as_float32, check_rate, check_samples, silence
from streamguard.engine.smoother import Smoother
from streamguard.engine.windows import Reading, Window, WindowScorer
from streamguard.errors import StreamguardError
from streamguard.features.blocks import Block, BlockCutter
from streamguard.models.calibration import Calibration
from streamguard.results import Summary, Verdict

BRIDGED_S = 0.2
SLICE_S = 16  # a longer packet is worked through in slices, to bound the memory


class Stream:
    """One call leg or microphone; get it from `Detector.stream`.

    Different streams may be used from different threads, but each from one at a time.
    """

    def __init__(
        self, scorer: WindowScorer, calibration: Calibration, sample_rate: int, channel: int
    ) -> None:
        self.sample_rate = check_rate(sample_rate)
        self._scorer = scorer
        self._cutter = BlockCutter(scorer.features, self.sample_rate)
        self._window = Window()
        self._smoother = Smoother(calibration, channel)
        self._queued: list[Block] = []
        self._received = self._lost = self._gap = 0
        self._finished = False

    def push(self, samples: Samples) -> list[Verdict]:
        """Take a mono float or int16 array of any length; return the verdicts that it completes.

        A packet that is refused leaves the stream as it was.
        """
        return push_together({self: samples})[self]

    def skip(self, count: int) -> list[Verdict]:
        """Report `count` lost samples, to keep the clock and `heard_fraction` right.

        After more than BRIDGED_S the window starts afresh; the evidence so far is kept.
        """
        return push_together({self: silence(count)}, lost=True)[self]

    def finish(self) -> list[Verdict]:
        """Score the tail and return the last verdicts. `summary` is then final."""
        self.queue_end()
        return [verdict for _, verdict in score_queued([self])[0]]

    @property
    def summary(self) -> Summary:
        """The judgement of everything so far."""
        heard_fraction = 1 - self._lost / max(self._received, 1)
        return self._smoother.summary(self._received / self.sample_rate, heard_fraction)

    def queue(self, samples: Samples, lost: bool = False) -> None:
        """The cheap half of `push`, for checked samples; `score_queued` is the other half."""
        if self._finished:
            raise StreamguardError("this stream is finished; open another with detector.stream()")
        self._received += samples.size
        self._lost += samples.size * lost
        self._queued += self._cutter.push(as_float32(samples))
        if samples.size:
            self._gap = self._gap + samples.size if lost else 0
        if self._gap > BRIDGED_S * self.sample_rate:
            self._cutter.mark_break()

    def queue_end(self) -> None:
        if not self._finished:
            self._queued += self._cutter.push(np.empty(0, np.float32), last=True)
        self._finished = True


def push_together(
    packets: Mapping[Stream, Samples], lost: bool = False
) -> dict[Stream, list[Verdict]]:
    """Push a packet to each stream, running the network on all of them at once."""
    for samples in packets.values():
        check_samples(samples)
    verdicts: dict[Stream, list[Verdict]] = {stream: [] for stream in packets}
    while packets:
        rest = {}
        for stream, samples in packets.items():
            size = SLICE_S * stream.sample_rate
            stream.queue(samples[:size], lost)
            if samples.size > size:
                rest[stream] = samples[size:]
        if ready := [stream for stream in packets if stream._queued]:
            for stream, scored in zip(ready, score_queued(ready), strict=True):
                verdicts[stream] += [verdict for _, verdict in scored]
        packets = rest
    return verdicts


def score_queued(streams: Sequence[Stream]) -> list[list[tuple[Reading, Verdict]]]:
    """Score what the streams have queued, in one batch for each detector among them."""
    scored: dict[Stream, list[tuple[Reading, Verdict]]] = {}
    for scorer in {stream._scorer for stream in streams}:
        own = [stream for stream in streams if stream._scorer is scorer]
        readings = scorer.advance([(stream._window, stream._queued) for stream in own])
        for stream, new in zip(own, readings, strict=True):
            stream._queued = []
            scored[stream] = [(reading, stream._smoother.update(reading)) for reading in new]
    return [scored[stream] for stream in streams]
