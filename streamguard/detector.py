"""A loaded model, and the ways to give it audio."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from streamguard.audio.samples import Samples
from streamguard.audio.timing import SAMPLE_RATE
from streamguard.engine.stream import Stream, push_together
from streamguard.engine.windows import WindowScorer
from streamguard.models.compute import choose_device
from streamguard.models.store import Model, read_model
from streamguard.results import Verdict

if TYPE_CHECKING:
    from streamguard.recordings.scan import Scan


def load(name_or_path: str | os.PathLike[str] = "default", compute: str = "auto") -> "Detector":
    """Load a shipped model or a model file. `compute` is auto, cpu, mps or cuda."""
    return Detector(read_model(name_or_path), compute)


class Detector:
    """Weights, shared by any number of streams and threads."""

    def __init__(self, model: Model, compute: str = "auto") -> None:
        self.calibration = model.header.calibration
        self.version = model.version
        self.error_rates = model.header.error_rates
        self._scorer = WindowScorer(model.network, choose_device(compute))

    def stream(self, sample_rate: int = SAMPLE_RATE, channel: int = 0) -> Stream:
        """Open a stream for one call leg. `channel` is only copied into its results."""
        return Stream(self._scorer, self.calibration, sample_rate, channel)

    def push(self, packets: Mapping[Stream, Samples]) -> dict[Stream, list[Verdict]]:
        """`Stream.push` for many streams at once, which costs less than one by one."""
        return push_together(packets)

    def scan(
        self,
        path: str | os.PathLike[str],
        channels: Sequence[int] | Literal["mix"] = (),
        start_s: float = 0,
        end_s: float = math.inf,
    ) -> "Scan":
        """Iterate over a recording's verdicts. By default each different channel is scored."""
        from streamguard.recordings.scan import Scan, Selection  # live streams need no decoder

        return Scan(self, os.fspath(path), Selection(channels, start_s, end_s))
