"""Notices audio that is not in its stated format, from the pace at which it arrives."""

SPAN_S = 1.5
STEADY_SPANS = 3
TOLERANCE = 0.06
# Seconds of audio for each second on the clock, and what makes that happen.
CAUSES = {
    1 / 2: "8-bit mu-law or A-law taken for 16-bit, or a rate that is half the stated one",
    1 / 3: "a rate that is a third of the stated one",
    1 / 4: "8-bit audio at half the stated rate, such as mu-law taken for slin16",
    1 / 6: "8 kHz audio taken for 48 kHz",
    2: "16-bit audio taken for 8-bit, two channels taken for one, or twice the stated rate",
    3: "three times the stated rate",
    4: "16-bit audio at twice the stated rate, such as slin16 taken for mu-law",
    6: "48 kHz audio taken for 8 kHz",
}


class Pace:
    """Bursts and pauses are uneven, but a wrong format gives the same simple ratio all along."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._audio_s = 0.0
        self._ratio: float | None = None
        self._spans = 0

    def add(self, audio_s: float, now: float) -> float | None:
        """One of CAUSES' ratios, once it has held for STEADY_SPANS."""
        if self._since is None:
            self._since = now
            return None
        self._audio_s += audio_s
        if (elapsed_s := now - self._since) < SPAN_S:
            return None
        measured = self._audio_s / elapsed_s
        ratio = next((each for each in CAUSES if abs(measured / each - 1) < TOLERANCE), None)
        self._spans = self._spans + 1 if ratio == self._ratio else 1
        self._since, self._audio_s, self._ratio = now, 0.0, ratio
        return ratio if self._spans >= STEADY_SPANS else None


def explain(ratio: float) -> str:
    return (
        f"audio arrives at {ratio:.2g} times real time, so its format is probably not as stated: "
        f"{CAUSES[ratio]}; make the sender's format and this server's agree"
    )
