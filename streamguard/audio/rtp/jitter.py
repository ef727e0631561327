"""Numbered packets put back in order, each once."""

from typing import Protocol

from streamguard.audio.rtp.packets import Packet, difference

DEPTH = 8  # packets that may overtake a late one
# Beyond these, two packets in a row mean that the sender began again (RFC 3550, A.1).
MOST_BEHIND, MOST_AHEAD = 100, 3000
REMEMBERED = 128


class Player(Protocol):
    def play(self, packet: Packet, missed: int) -> None:
        """`missed` packets before this one never came."""

    def discard(self, packet: Packet) -> None:
        """It has no place in the sequence."""


class JitterBuffer:
    def __init__(self, player: Player) -> None:
        self._player = player
        self._ssrc = -1
        self._next = 0  # counted on past 16 bits
        self._started = False  # until then, an earlier packet may yet be the first
        self._held: dict[int, Packet] = {}
        self._stray: Packet | None = None
        # The latest numbers' packets, or None where one was given up for lost.
        self._played: list[Packet | None] = [None] * REMEMBERED
        self._first = 0

    def add(self, packet: Packet) -> None:
        if self._stray:
            self._settle_stray(self._stray, packet)
        if self._ssrc < 0:
            self._ssrc, self._next = packet.ssrc, packet.sequence
        ahead = (packet.sequence - self._next + 0x8000 & 0xFFFF) - 0x8000
        if packet.ssrc != self._ssrc or not -MOST_BEHIND <= ahead < MOST_AHEAD:
            self._stray = packet
        elif not ahead and self._started and not self._held:
            self._play(self._next, packet)
        elif ahead >= 0 or not self._started:
            self._hold(self._next + ahead, packet)
        elif not self._is_old_news(self._next + ahead, packet):
            self._stray = packet

    def flush(self) -> None:
        """Wait no longer for late packets."""
        while self._held:
            self._release()

    def _hold(self, number: int, packet: Packet) -> None:
        if not _same(self._held.setdefault(number, packet), packet):
            self._stray = packet
        while len(self._held) > DEPTH or (self._started and self._next in self._held):
            self._release()

    def _release(self) -> None:
        number = min(self._held)
        if not self._started:
            self._started, self._first, self._next = True, number, number
        for missing in range(max(self._next, number - REMEMBERED), number):
            self._played[missing % REMEMBERED] = None
        self._play(number, self._held.pop(number))

    def _play(self, number: int, packet: Packet) -> None:
        missed, self._next = number - self._next, number + 1
        self._played[number % REMEMBERED] = packet
        self._player.play(packet, missed)

    def _is_old_news(self, number: int, packet: Packet) -> bool:
        """A duplicate, or too late; not new audio under a number that was used before."""
        if (played := self._played[number % REMEMBERED]) and number >= self._first:
            return _same(played, packet)
        latest = self._played[(self._next - 1) % REMEMBERED]
        return latest is not None and difference(packet.timestamp, latest.timestamp, 32) <= 0

    def _settle_stray(self, stray: Packet, packet: Packet) -> None:
        """The packet after it shows whether the sender has begun again."""
        self._stray, step = None, difference(packet.sequence, stray.sequence, 16)
        if _same(stray, packet):
            return  # the twin takes its place
        if packet.ssrc != stray.ssrc or not 0 < step <= DEPTH:
            return self._player.discard(stray)
        self.flush()
        # After a long outage the numbers leap too; the player checks that against the clock.
        skipped = difference(stray.sequence, self._next, 16) if stray.ssrc == self._ssrc else 0
        self._ssrc, self._first = stray.ssrc, stray.sequence
        self._next = stray.sequence - max(skipped, 0)
        self._played = [None] * REMEMBERED
        self._play(stray.sequence, stray)


def _same(one: Packet, other: Packet) -> bool:
    return one[:5] == other[:5]
