"""A loaded model, and the ways to give it audio."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from streamguard.compute import choose_device
from streamguard.models.store import Model, read_model
from streamguard.results import Verdict
from streamguard.stream import Samples, Stream, push_together
from streamguard.timing import BLOCK_SAMPLES, SAMPLE_RATE
from streamguard.windows import WindowScorer

if TYPE_CHECKING:
    from streamguard.scanning import Scan


def load(name_or_path: str | os.PathLike[str] = "default", compute: str = "auto") -> "Detector":
    """Load a shipped model or a model file. `compute` is auto, cpu, mps or cuda."""
    return Detector(read_model(name_or_path), compute)


class Detector:
    """Weights, shared by any number of streams and threads."""

    def __init__(self, model: Model, compute: str = "auto") -> None:
        self._calibration = model.header.calibration
        self._scorer = WindowScorer(model.network, choose_device(compute))
        # Compile the kernels now, not on the first packet of a live call.
        self.stream().skip(BLOCK_SAMPLES)

    def stream(self, sample_rate: int = SAMPLE_RATE, channel: int = 0) -> Stream:
        """Open a stream for one call leg. `channel` is only copied into its results."""
        return Stream(self._scorer, self._calibration, sample_rate, channel)

    def push(self, packets: Mapping[Stream, Samples]) -> dict[Stream, list[Verdict]]:
        """`Stream.push` for many streams at once, which costs less than one by one."""
        return push_together(self._scorer, packets)

    def scan(self, path: str | os.PathLike[str]) -> "Scan":
        """Iterate over a recording's verdicts, in constant memory."""
        from streamguard.scanning import Scan  # live streams need no decoder

        return Scan(self, Path(path))
