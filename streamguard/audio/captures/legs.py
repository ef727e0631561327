"""One direction of a captured call, played through the same RTP code as a live one."""

import struct
import tempfile
import threading
import weakref
from array import array
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamguard.audio.captures.network import Datagram
from streamguard.audio.rtp.formats import Formats
from streamguard.audio.rtp.packets import parse_unreadable
from streamguard.audio.rtp.receiver import Receiver
from streamguard.audio.rtp.srtp import Crypto, Decrypter
from streamguard.audio.samples import Samples, as_float32
from streamguard.audio.source import Piece
from streamguard.errors import AudioError

RECORD = struct.Struct("d?H")
PIECE_S = 8
LONGEST_S = 24 * 3600  # beyond it, the capture's clock is broken
CUT_SHORT = "the capture kept only the start of each packet"
ENDS_EARLY = "the capture is cut short"
ABSENT = "the capture holds no RTP for this leg"


class Spool:
    """Datagrams in a temporary file, since a capture may be larger than the memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0
        self._reading = threading.Lock()  # scans in several threads may share it

    def write(self, datagram: Datagram) -> int:
        data, start = datagram.data[:0xFFFF], self._size
        self._size += self._file.write(
            RECORD.pack(datagram.time_s, datagram.is_whole, len(data)) + data
        )
        return start

    def read(self, start: int) -> tuple[float, bool, bytes]:
        with self._reading:
            self._file.seek(start)
            time_s, is_whole, size = RECORD.unpack(self._file.read(RECORD.size))
            return time_s, is_whole, self._file.read(size)


@dataclass(frozen=True, slots=True)
class Terms:
    """How to read a leg's packets."""

    formats: Formats
    key: Crypto | None = None
    fault: str | None = None


@dataclass(slots=True)
class Packets:
    spool: Spool
    starts: array[int] = field(default_factory=lambda: array("q"))
    terms: dict[int, Terms] = field(default_factory=dict)  # by the first packet that they hold for
    first_s: float = 0
    last_s: float = 0
    is_cut_short: bool = False

    def add(self, datagram: Datagram) -> None:
        self.first_s = self.first_s if self.starts else datagram.time_s
        self.last_s = datagram.time_s
        self.starts.append(self.spool.write(datagram))

    def agree(self, terms: Terms) -> None:
        self.terms[len(self.starts)] = terms


class _Collector:
    """Joins the receiver's short batches into pieces that are worth scoring."""

    def __init__(self) -> None:
        self.shape: tuple[int, int] | None = None  # the rate and the channels
        self.ready: list[tuple[NDArray[np.float32], str | None]] = []
        self._audio: list[NDArray[np.float32]] = []
        self._waiting = self._total = 0

    def audio(self, samples: Samples, rate: int) -> None:
        self.shape = rate, len(samples)
        self._audio.append(as_float32(samples))
        self._waiting += samples.shape[1]
        if self._waiting >= PIECE_S * rate:
            self.flush()

    def gap(self, count: int, rate: int, channels: int, cause: str | None) -> None:
        self.shape, self._total = (rate, channels), self._total + count
        if self._total > LONGEST_S * rate:
            raise AudioError("a call's packets are over a day apart; check the capture's times")
        self.flush()
        self.ready.append((np.broadcast_to(np.float32(0), (channels, count)), cause))

    def flush(self) -> None:
        if self._audio:
            self.ready.append((np.concatenate(self._audio, axis=1), None))
        self._audio, self._waiting = [], 0


class CapturedLeg:
    """A mono source. Of a stereo stream it takes one `row`."""

    channels = 1

    def __init__(self, packets: Packets, damage: str | None, row: int = 0) -> None:
        self.damage = damage
        self.expected_s: float | None = max(packets.last_s - packets.first_s, 0) or None
        self._packets = packets
        self._row = row
        collector = _Collector()
        shapes = (collector.shape for _ in self._play(collector) if collector.shape)
        self.sample_rate, self.rows = next(shapes, (8000, 0))

    def reopened(self) -> CapturedLeg:
        return self

    def pieces(self) -> Generator[Piece]:
        collector, size = _Collector(), PIECE_S * self.sample_rate
        for _ in self._play(collector):
            for samples, cause in collector.ready:
                for start in range(0, samples.shape[1], size):
                    yield Piece(np.array(samples[None, self._row, start : start + size]), cause)
            collector.ready.clear()
        if self._packets.is_cut_short:
            yield Piece(np.empty((1, 0), np.float32), ENDS_EARLY, cut_short=True)

    def _play(self, collector: _Collector) -> Iterator[None]:
        """Pauses after each packet."""
        packets, terms = self._packets, Terms({})
        receiver, decrypter = Receiver(collector, {}, _unknown), Decrypter()
        for number, start in enumerate(packets.starts):
            if number in packets.terms:
                terms = packets.terms[number]
                receiver.expect(terms.formats)
                decrypter.use(terms.key)
            time_s, is_whole, data = packets.spool.read(start)
            fault = terms.fault or (None if is_whole else CUT_SHORT)
            packet = (
                parse_unreadable(data, time_s, fault) if fault else decrypter.parse(data, time_s)
            )
            if packet:
                receiver.receive(packet)
            yield
        receiver.flush()
        if not packets.starts:
            receiver.lose(max(self.expected_s or 0, 1), ABSENT)
        collector.flush()
        yield


def _unknown(payload_type: int) -> str:
    return f"no SDP in the capture gives payload type {payload_type} a codec that can be decoded"
