"""The account of what a stream did not hear, and the rule that follows from it.

Audio is scored, or it is counted here with its cause. What was not fully heard is never cleared.
Ordinary packet loss is the one exception: a gap too short to hold a word is bridged, as long as
such gaps stay a small part of each window and of the whole.
"""

from collections import Counter, deque
from dataclasses import dataclass

from streamguard.audio.timing import BLOCK_S, WINDOW_S

NEVER_ARRIVED = "audio did not arrive"
BRIDGED_S = 0.2
MOST_BRIDGED_OF_WINDOW = 0.25
LEAST_HEARD = 0.9
NAMED_CAUSES = 4


@dataclass(slots=True)
class _Gap:
    start: int
    end: int


class Losses:
    """Counts in the stream's own samples, so that packet size changes nothing."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._received = self._lost = 0
        self._causes = Counter[str]()
        self._gaps = deque[_Gap]()
        self._missed_speech = False

    def add(self, count: int, cause: str | None = None) -> None:
        """Move the clock over `count` samples, which were lost if there is a `cause`."""
        start, self._received = self._received, self._received + count
        if cause is None or not count:
            return
        self._name(cause, count)
        if not self._gaps or self._gaps[-1].end != start:
            self._gaps.append(_Gap(start, start))
        (gap := self._gaps[-1]).end = self._received
        self._missed_speech |= gap.end - gap.start > BRIDGED_S * self._rate

    def cut_short(self, cause: str, unscored: int = 0) -> None:
        """The rest is unheard and of unknown length, as are `unscored` samples already added."""
        self._name(cause, unscored)
        self._missed_speech = True

    def check_block(self, index: int) -> tuple[bool, bool]:
        """Whether this block has a gap that is not bridged, and whether it counts as unheard."""
        end = (index + 1) * BLOCK_S * self._rate
        window_start = end - WINDOW_S * self._rate
        while self._gaps and self._gaps[0].end <= window_start:
            self._gaps.popleft()
        broken, bridged = False, 0.0
        for gap in self._gaps:
            if gap.start >= end:
                break
            if min(gap.end, end) - gap.start > BRIDGED_S * self._rate:
                broken = gap.end > end - BLOCK_S * self._rate
            else:
                bridged += min(gap.end, end) - max(gap.start, window_start)
        unheard = broken or bridged > MOST_BRIDGED_OF_WINDOW * WINDOW_S * self._rate
        self._missed_speech |= unheard
        return broken, unheard

    @property
    def duration_s(self) -> float:
        return self._received / self._rate

    @property
    def heard_fraction(self) -> float:
        return max(1 - self._lost / max(self._received, 1), 0.0)

    @property
    def fully_heard(self) -> bool:
        return not self._missed_speech and self.heard_fraction >= LEAST_HEARD

    @property
    def cause(self) -> str | None:
        """What lost the audio, the greatest cause first."""
        return "; ".join(cause for cause, _ in self._causes.most_common()) or None

    def _name(self, cause: str, count: int) -> None:
        self._lost += count
        known = cause in self._causes or len(self._causes) < NAMED_CAUSES
        self._causes[cause if known else "other causes"] += count
