"""The blocking interface: push audio, and get its verdicts back."""

from collections.abc import Mapping

from streamguard.audio.samples import Samples, check_samples, silence
from streamguard.engine.losses import NEVER_ARRIVED
from streamguard.engine.step import Feed, Outcome, Part, StreamState, step
from streamguard.errors import StreamguardError
from streamguard.results import Summary, Verdict

SLICE_S = 16  # a longer packet is worked through in slices, to bound the memory


class Stream:
    """One call leg or microphone; get it from `Detector.stream`.

    Different streams may be used from different threads, but each from one at a time.
    """

    def __init__(self, state: StreamState) -> None:
        self.sample_rate = state.sample_rate
        self.state = state

    def push(self, samples: Samples) -> list[Verdict]:
        """Take a mono float or int16 array of any length; return the verdicts that it completes.

        A packet that is refused leaves the stream as it was.
        """
        return push_together({self: samples})[self]

    def skip(self, count: int, *, cause: str = NEVER_ARRIVED) -> list[Verdict]:
        """Report `count` lost samples. The clock moves on, and the summary names the `cause`."""
        return push_together({self: silence(count)}, cause)[self]

    def finish(self, *, cause: str | None = None) -> list[Verdict]:
        """Score the tail and return the last verdicts. `summary` is then final.

        Give a `cause` if the audio goes on, but the rest cannot be heard.
        """
        if self.state.finished:
            return []
        return _verdicts(step([Feed(self.state, last=True, cut_short=cause)])[0])

    @property
    def summary(self) -> Summary:
        """The judgement of everything so far."""
        return self.state.summary


def push_together(
    packets: Mapping[Stream, Samples], loss_cause: str | None = None
) -> dict[Stream, list[Verdict]]:
    """Push a packet to each stream in one batch. If one is refused, no stream takes any."""
    for stream, samples in packets.items():
        check_samples(samples)
        if stream.state.finished:
            raise StreamguardError("this stream is finished; open another with detector.stream()")
    verdicts: dict[Stream, list[Verdict]] = {stream: [] for stream in packets}
    while packets:
        feeds, rest = [], {}
        for stream, samples in packets.items():
            size = SLICE_S * stream.sample_rate
            feeds.append(Feed(stream.state, [Part(samples[:size], loss_cause)]))
            if samples.size > size:
                rest[stream] = samples[size:]
        for stream, outcome in zip(packets, step(feeds), strict=True):
            verdicts[stream] += _verdicts(outcome)
        packets = rest
    return verdicts


def _verdicts(outcome: Outcome) -> list[Verdict]:
    if outcome.error:
        raise outcome.error
    return outcome.verdicts
