"""Decoders for a call's packets. They gather several and give them out as one array."""

from abc import ABC, abstractmethod

import av
import numpy as np
from numpy.typing import NDArray

from streamguard.audio.codecs.amr import FRAME_BITS, amr_frames
from streamguard.audio.codecs.table import Codec
from streamguard.audio.pcm import decode, sample_bytes
from streamguard.audio.samples import Samples, as_float32
from streamguard.errors import AudioError

FRAME_S = 0.02  # of AMR
G729_BYTES, G729_SILENCE_BYTES, G729_SAMPLES = 10, 2, 80
GSM_BYTES = 33


class Decoder(ABC):
    """Packets must come in order, since most codecs keep state."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self.in_silence = False
        """Whether the sender has said that it leaves out what follows."""

    @abstractmethod
    def add(self, payload: bytes) -> int:
        """Take a packet and give its length in samples. One that raises AudioError is left out."""

    @abstractmethod
    def take(self) -> Samples:
        """What was added since the last time, as (channels, samples)."""

    def decode(self, payload: bytes) -> Samples:
        self.add(payload)
        return self.take()


def open_decoder(codec: Codec) -> Decoder:
    return _Pcm(codec) if codec.is_pcm else _Compressed(codec)


class _Pcm(Decoder):
    def __init__(self, codec: Codec) -> None:
        super().__init__(codec)
        self._frame_bytes = codec.channels * sample_bytes(codec.coding)
        self._payloads: list[bytes] = []

    def add(self, payload: bytes) -> int:
        count, rest = divmod(len(payload), self._frame_bytes)
        if rest:
            raise AudioError(f"packets do not hold whole {self.codec.coding} samples")
        self._payloads.append(payload)
        return count

    def take(self) -> Samples:
        data, self._payloads = b"".join(self._payloads), []
        return decode(data, self.codec.coding).reshape(-1, self.codec.channels).T


class _Compressed(Decoder):
    def __init__(self, codec: Codec) -> None:
        super().__init__(codec)
        context = av.CodecContext.create(codec.coding, "r")
        assert isinstance(context, av.AudioCodecContext)
        context.layout, context.sample_rate, context.thread_count = "mono", codec.rate, 1
        self._context = context
        self._silent_samples = G729_SAMPLES if codec.coding == "g729" else int(FRAME_S * codec.rate)
        self._parts: list[NDArray[np.float32]] = []

    def add(self, payload: bytes) -> int:
        parts = []
        try:
            for frame in self._frames(payload) if payload else ():
                self.in_silence = frame is None
                if frame is None:
                    parts.append(np.zeros(self._silent_samples, np.float32))
                else:
                    decoded = self._context.decode(av.Packet(frame))
                    parts += [as_float32(np.asarray(part.to_ndarray()[0])) for part in decoded]
        except (av.FFmpegError, AudioError) as error:
            raise AudioError(f"packets could not be decoded as {self.codec.subtype}") from error
        self._parts += parts
        return sum(part.size for part in parts)

    def take(self) -> Samples:
        parts, self._parts = self._parts, []
        return np.concatenate([np.empty(0, np.float32), *parts])[None]

    def _frames(self, payload: bytes) -> list[bytes | None]:
        """FFmpeg cannot decode the frames that stand for silence, so those are None."""
        coding = self.codec.coding
        if coding in FRAME_BITS:
            return amr_frames(payload, coding, self.codec.octet_aligned)
        rest = len(payload) % {"g729": G729_BYTES, "gsm": GSM_BYTES}.get(coding, 1)
        if coding == "g729" and rest == G729_SILENCE_BYTES:
            return [payload[:-rest], None] if payload[:-rest] else [None]
        if rest:
            raise AudioError("a packet is not made of whole frames")
        return [payload]
