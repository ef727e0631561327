"""One leg's RTP packets, in whatever order they come."""

from collections.abc import Callable

from streamguard.audio.rtp.formats import DISPUTED_TYPES, Formats, linear_codec
from streamguard.audio.rtp.jitter import JitterBuffer
from streamguard.audio.rtp.packets import Packet
from streamguard.audio.rtp.playout import Playout, Sink

TRIAL_S, MOST_ON_TRIAL = 1, 200  # how long a disputed payload type is watched


def not_negotiated(payload_type: int) -> str:
    return f"payload type {payload_type} is not a codec that was agreed and can be decoded"


class Receiver:
    def __init__(
        self,
        sink: Sink,
        formats: Formats,
        unknown: Callable[[int], str] = not_negotiated,
        clock: int = 0,
    ) -> None:
        self._formats = dict(formats)
        self._playout = Playout(sink, self._formats, unknown, clock)
        self._buffer = JitterBuffer(self._playout)
        self._on_trial: list[Packet] = []

    def receive(self, packet: Packet) -> None:
        kind = packet.payload_type
        if self._on_trial or (kind in DISPUTED_TYPES and kind not in self._formats):
            self._on_trial.append(packet)
            waited_s = packet.arrival_s - self._on_trial[0].arrival_s
            if waited_s > TRIAL_S or len(self._on_trial) >= MOST_ON_TRIAL:
                self._end_trial()
        else:
            self._buffer.add(packet)

    def expect(self, formats: Formats) -> None:
        """Take up a new offer. Packets of the old one may still be on their way."""
        if any(self._formats.get(kind, codec) != codec for kind, codec in formats.items()):
            self.flush()
        self._formats |= formats
        self._playout.expect(self._formats)

    def hold(self) -> None:
        """The sender has said that it pauses."""
        self.flush()
        self._playout.interrupt()

    def lose(self, seconds: float, cause: str) -> None:
        self.flush()
        self._playout.gap(seconds, cause)

    def flush(self) -> None:
        """Hand on everything that is held back."""
        if self._on_trial:
            self._end_trial()
        self._buffer.flush()
        self._playout.deliver(last=True)

    def _end_trial(self) -> None:
        packets, self._on_trial = self._on_trial, []
        kind = packets[0].payload_type
        self.expect({kind: linear_codec([p for p in packets if p.payload_type == kind])})
        for packet in packets:
            self.receive(packet)
