"""What a scan reads from, and raw PCM on a pipe as the simplest such source."""

from collections.abc import Generator
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Protocol

from streamguard.audio.pcm import PcmDecoder
from streamguard.audio.samples import Samples
from streamguard.errors import AudioError

NO_AUDIO = "it holds no audio (0 samples); record or copy it again"


@dataclass(frozen=True, slots=True)
class Piece:
    samples: Samples  # (channels, samples)
    loss_cause: str | None = None  # if these are zeros in place of audio that could not be read


class Source(Protocol):
    sample_rate: int
    channels: int
    expected_s: float | None
    damage: str | None  # known once the pieces end

    def pieces(self) -> Generator[Piece]: ...

    def reopened(self) -> "Source | None":
        """The same audio from its start, unless it comes through a pipe."""


class RawSource:
    """Passes on whatever has arrived, so that verdicts are live."""

    def __init__(
        self, pipe: BufferedIOBase, encoding: str, sample_rate: int, channels: int
    ) -> None:
        self.sample_rate = sample_rate
        self.channels = channels
        self.expected_s: float | None = None
        self.damage: str | None = None
        self._pipe = pipe
        self._decoder = PcmDecoder(encoding, channels)

    def reopened(self) -> None:
        return None

    def pieces(self) -> Generator[Piece]:
        if not (data := self._read()):
            raise AudioError(NO_AUDIO)
        while data:
            yield Piece(self._decoder.decode(data))
            data = self._read()

    def _read(self) -> bytes:
        try:
            return self._pipe.read1(1 << 18)
        except KeyboardInterrupt:  # the usual end of a live pipe, which still deserves a summary
            return b""
