"""Numbered packets put back in order, with their gaps kept on the clock."""

from collections.abc import Callable
from dataclasses import dataclass

from streamguard.audio.samples import Samples
from streamguard.server.calls import Leg

DEPTH = 8  # packets that may overtake a late one
RESTART = 3000  # a sequence number this far back means that the sender began again
JITTER_S = 0.005
CLOCK_SLIP_S = 0.1  # between consecutive packets; beyond it the sender left out a silence


@dataclass(frozen=True, slots=True)
class Packet:
    sequence: int
    start_s: float | None  # None if it carries no audio
    decode: Callable[[], Samples]  # called in order, since a decoder may keep state


class JitterBuffer:
    def __init__(self, leg: Leg) -> None:
        self._leg = leg
        self._held: dict[int, Packet] = {}
        self._next: int | None = None
        self._clock_s: float | None = None
        self._missed = False

    def add(self, packet: Packet) -> None:
        if self._next is not None and packet.sequence < self._next:
            if self._next - packet.sequence < RESTART:
                return  # a duplicate, or too late
            self.flush()
            self._next = None
        self._held[packet.sequence] = packet
        while self._next in self._held or len(self._held) > DEPTH:
            self._release()

    def flush(self) -> None:
        while self._held:
            self._release()

    def _release(self) -> None:
        packet = self._held.pop(min(self._held))
        self._missed |= packet.sequence != self._next
        self._next = packet.sequence + 1
        if packet.start_s is None:
            return
        rate = self._leg.sample_rate
        gap_s = 0.0 if self._clock_s is None else packet.start_s - self._clock_s
        # A longer gap than the call has lasted is a new timestamp base, as after a transfer.
        if (JITTER_S if self._missed else CLOCK_SLIP_S) < gap_s < self._leg.room_s - 1:
            self._leg.gap(round(gap_s * rate), lost=self._missed)
        samples = packet.decode()
        self._leg.audio(samples)
        self._clock_s, self._missed = packet.start_s + samples.size / rate, False
