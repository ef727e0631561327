"""Decoded audio on its way into a call's legs."""

from streamguard.audio.samples import Samples
from streamguard.server.calls import Call, Leg, Role


class Track:
    """Each of its channels is a leg, numbered from `channel` and opened on first use."""

    def __init__(self, call: Call, channel: int = 0) -> None:
        self.channel = channel
        self._call = call
        self._role: Role | None = None
        self._legs: list[Leg] = []

    @property
    def is_open(self) -> bool:
        return bool(self._legs)

    def set_role(self, role: Role) -> None:
        self._role = role
        if self._legs:
            self._call.leg(self.channel, self._legs[0].sample_rate, role)

    def audio(self, samples: Samples, rate: int) -> None:
        for n, leg in enumerate(self._legs or self._open(rate, len(samples))):
            leg.audio(samples[n])

    def gap(self, count: int, rate: int, channels: int, cause: str | None) -> None:
        for leg in self._legs or self._open(rate, channels):
            leg.gap(count, lost=True, cause=cause) if cause else leg.gap(count, lost=False)

    def _open(self, rate: int, channels: int) -> list[Leg]:
        self._legs = [self._call.leg(self.channel + n, rate, self._role) for n in range(channels)]
        return self._legs
