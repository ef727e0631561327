"""Ordered packets, decoded onto one clock. Whatever is not heard is a gap with its cause."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import soxr

from streamguard.audio.codecs.decoders import Decoder, open_decoder
from streamguard.audio.codecs.table import CODECS, Codec
from streamguard.audio.rtp.formats import Formats, is_key_press
from streamguard.audio.rtp.packets import Packet, difference
from streamguard.audio.samples import Samples, as_float32
from streamguard.errors import AudioError

BATCH_S = 0.1  # of audio, handed on at once
USUAL_PACKET_S = 0.02
JITTER_S = 0.005
CLOCK_SLIP_S = 0.1  # between consecutive packets; beyond it the sender left out a silence
LEAP_S = 30  # how far, in all, gaps may run ahead of the packets' arrival
ARRIVAL_JITTER_S = 0.5
DISCARDED_S = 1  # less than this is a stray, or the overlap of two streams at a transfer

NETWORK_LOSS = "packets were lost on the way"
MISNUMBERED = "the packets' sequence numbers are in no order"
TWO_STREAMS = "two RTP streams came at once on one port, and only one was scored"


class Sink(Protocol):
    def audio(self, samples: Samples, rate: int) -> None:
        """A (channels, samples) array. The rate and the channels never change."""

    def gap(self, count: int, rate: int, channels: int, cause: str | None) -> None:
        """Without a cause it is silence that was not sent."""


class Playout:
    """The first codec sets the rate and the channels, and later ones are converted to them."""

    def __init__(
        self, sink: Sink, formats: Formats, unknown: Callable[[int], str], clock: int = 0
    ) -> None:
        """`unknown` words the cause for a payload type. `clock` overrides the codecs' own."""
        self._sink = sink
        self._formats = formats
        self._unknown = unknown
        self._fixed_clock = self._clock = clock
        self._shape: Codec | None = None
        self._decoder: Decoder | None = None
        self._resampler: soxr.ResampleStream | None = None
        self._type = -1  # of the latest audio
        self._latest: Packet | None = None  # with audio, heard or not
        self._due: int | None = None  # the timestamp that follows it, if that can be known
        self._packet_s = USUAL_PACKET_S
        self._missed = 0
        self._in_silence = False
        self._batch_s = self._discarded_s = self._last_discard_s = 0.0
        self._leap_s = float(LEAP_S)

    def play(self, packet: Packet, missed: int) -> None:
        self._missed += missed
        is_usual = packet.payload_type == self._type and packet.payload and not packet.fault
        if not (is_usual or self._take_up(packet)):
            return
        assert self._decoder
        if packet.timestamp != self._due or self._missed:
            self._bridge(packet)
        try:
            seconds = self._decoder.add(packet.payload) / self._decoder.codec.rate
        except AudioError as error:
            return self._lose(packet, str(error))
        self._latest, self._packet_s, self._in_silence = packet, seconds, False
        self._due = packet.timestamp + round(seconds * self._clock) & 0xFFFFFFFF
        self._batch_s += seconds
        if self._batch_s > BATCH_S - JITTER_S:
            self.deliver()

    def discard(self, packet: Packet) -> None:
        if packet.arrival_s - self._last_discard_s > DISCARDED_S:
            self._discarded_s = 0.0
        self._last_discard_s = packet.arrival_s
        self._discarded_s += self._packet_s
        if self._discarded_s >= DISCARDED_S:
            is_other = self._latest and packet.ssrc != self._latest.ssrc
            self.gap(self._discarded_s, TWO_STREAMS if is_other else MISNUMBERED)
            self._discarded_s = 0.0

    def expect(self, formats: Formats) -> None:
        self._formats, self._type = formats, -1

    def interrupt(self) -> None:
        """The sender has paused, and may not count the pause in its timestamps."""
        self._due = None

    def deliver(self, last: bool = False) -> None:
        """Hand on the audio so far. With `last`, what follows does not join it."""
        if not (self._decoder and self._shape):
            return
        samples, self._batch_s = self._decoder.take(), 0.0
        if (codec := self._decoder.codec).channels != self._shape.channels:
            mixed = as_float32(samples).mean(axis=0, keepdims=True)
            samples = mixed.repeat(self._shape.channels, axis=0)
        if codec.rate != self._shape.rate:
            self._resampler = self._resampler or soxr.ResampleStream(
                codec.rate, self._shape.rate, self._shape.channels
            )
            frames = np.ascontiguousarray(as_float32(samples).T)
            samples = self._resampler.resample_chunk(frames, last).T
            self._resampler = None if last else self._resampler
        if samples.size:
            self._sink.audio(samples, self._shape.rate)

    def gap(self, seconds: float, cause: str | None) -> None:
        self.deliver(last=True)
        self._shape = shape = self._shape or CODECS["slin"]
        if (count := round(seconds * shape.rate)) > 0:
            self._sink.gap(count, shape.rate, shape.channels, cause)

    def _take_up(self, packet: Packet) -> bool:
        """Make ready for a packet that is not like the last, and say whether it can be decoded."""
        codec, known = self._formats.get(packet.payload_type), packet.payload_type in self._formats
        if (known and not codec) or is_key_press(packet) or not (packet.payload or packet.fault):
            self._in_silence = True
            return False
        if packet.fault or not codec:
            self._shape = self._shape or codec
            self._due = None
            self._bridge(packet)
            self._lose(packet, packet.fault or self._unknown(packet.payload_type))
            return False
        if not self._decoder or self._decoder.codec != codec:
            self.deliver(last=True)
            self._shape, self._decoder = self._shape or codec, open_decoder(codec)
        clock = self._fixed_clock or codec.clock
        self._due = self._due if clock == self._clock else None
        self._type, self._clock = packet.payload_type, clock
        return True

    def _lose(self, packet: Packet, cause: str) -> None:
        self.gap(self._packet_s or USUAL_PACKET_S, cause)
        self._latest, self._due = packet, None

    def _bridge(self, packet: Packet) -> None:
        """Account for the time between the latest audio and this packet."""
        missed, self._missed = self._missed, 0
        if not self._latest:
            return
        missed_s = missed * (self._packet_s or USUAL_PACKET_S)
        waited_s = packet.arrival_s - self._latest.arrival_s - self._packet_s
        gap_s = self._stated_gap_s(packet, self._latest.ssrc, waited_s)
        if gap_s is None:
            believed_s = missed_s if missed_s < max(waited_s, 0) + ARRIVAL_JITTER_S else 0
            gap_s = max(believed_s, waited_s if waited_s > ARRIVAL_JITTER_S else 0)
        exact = missed or self._in_silence or (self._decoder and self._decoder.in_silence)
        if gap_s > (JITTER_S if exact else CLOCK_SLIP_S):
            # Packets vary in length, so only a far longer gap is partly silence.
            lost_s = gap_s if gap_s < 2 * missed_s + JITTER_S else missed_s
            self.gap(lost_s, NETWORK_LOSS)
            self.gap(gap_s - lost_s, None)

    def _stated_gap_s(self, packet: Packet, ssrc: int, waited_s: float) -> float | None:
        """By the timestamps, unless they have a new base, as after a transfer."""
        if self._due is None or packet.ssrc != ssrc:
            return None
        gap_s = difference(packet.timestamp, self._due, 32) / self._clock
        leap_s = max(gap_s - max(waited_s, 0) - ARRIVAL_JITTER_S, 0)
        if gap_s < -CLOCK_SLIP_S or leap_s > self._leap_s:
            return None
        self._leap_s -= leap_s
        return gap_s
