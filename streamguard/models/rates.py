"""How often a model was wrong on whole recordings that played no part in making it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from streamguard.settings import Settings

Line = Literal["wide", "telephone"]
Length = Literal["clip", "call"]

CALL_FROM_S = 60  # a shorter recording is a clip


class Rates(Settings):
    """Counts for one kind of recording. Where a side has none, it was not measured."""

    line: Line
    length: Length
    material: str  # what the recordings were, in a few plain words
    genuine: int = Field(ge=0)
    genuine_flagged: int = Field(ge=0)
    genuine_hours: float = Field(ge=0)
    false_stretches: int = Field(ge=0)  # flagged in those hours
    fakes: int = Field(ge=0)
    fakes_missed: int = Field(ge=0)  # not flagged, whether cleared or uncertain

    @model_validator(mode="after")
    def _within_totals(self) -> Self:
        if self.genuine_flagged > self.genuine or self.fakes_missed > self.fakes:
            raise ValueError("more errors than recordings")
        return self
