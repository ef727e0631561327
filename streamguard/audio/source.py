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
    cut_short: bool = False  # that cause also took audio of unknown length


class Source(Protocol):
    sample_rate: int
    channels: int  # at the start; later pieces may have more
    expected_s: float | None
    damage: str | None  # known once the pieces end

    def pieces(self) -> Generator[Piece]: ...

    def reopened(self) -> Source | None:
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
        if not (data := read_live(self._pipe, 1 << 18)):
            raise AudioError(NO_AUDIO)
        while data:
            yield Piece(self._decoder.decode(data))
            data = read_live(self._pipe, 1 << 18)


def read_live(pipe: BufferedIOBase, count: int) -> bytes:
    """Up to `count` bytes, as soon as there are any."""
    try:
        return pipe.read1(count)
    except KeyboardInterrupt:  # the usual end of a live pipe, which still deserves a summary
        return b""
