"""What the detector reports. Higher numbers always mean more likely a spoof."""

import math
from dataclasses import dataclass, field
from typing import Literal

Label = Literal["genuine", "spoof", "uncertain", "no_speech"]
Reason = Literal["lost_audio", "suspect_stretch", "loudspeaker"]


@dataclass(frozen=True, slots=True)
class Judgement:
    label: Label
    spoof_score: float | None
    """A calibrated natural-log likelihood ratio; None for `no_speech`."""
    spoof_probability: float | None = field(init=False)
    """The score as a probability, if spoofs and genuine voices were equally common."""
    channel: int
    replay_score: float | None = field(default=None, kw_only=True)
    """The same kind of ratio for having come from a loudspeaker, if the model has one."""
    reason: Reason | None = field(default=None, kw_only=True)
    """Why the label is `uncertain`, if that is more than a weak score."""

    def __post_init__(self) -> None:
        probability = (
            None if self.spoof_score is None else (1 + math.tanh(self.spoof_score / 2)) / 2
        )
        object.__setattr__(self, "spoof_probability", probability)


@dataclass(frozen=True, slots=True)
class Verdict(Judgement):
    """The judgement of a stream at `end_s`, from its latest window and the speech before it."""

    start_s: float
    end_s: float
    alert: bool
    """True each time the label turns to `spoof`, but not when it returns after a pause."""
    reconstruction_error: float | None = None
    """MOSAIC's measure of how unlike genuine speech the latest window is."""


@dataclass(frozen=True, slots=True)
class Segment(Judgement):
    """A stretch of a recording with one label, judged from the audio on both sides."""

    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class Summary(Judgement):
    """The judgement of a whole stream."""

    duration_s: float
    speech_s: float
    heard_fraction: float
    """The share of the audio that arrived and was processed."""
    alerts: int
    loss_cause: str | None = None
    """What kept any audio from being heard, in plain words."""
