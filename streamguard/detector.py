"""What users load: the engine, which can also scan recordings."""

import math
import os
from collections.abc import Sequence
from typing import Literal

from streamguard.engine.core import Engine
from streamguard.models.store import read_model
from streamguard.recordings.channels import Selection
from streamguard.recordings.scan import Scan


def load(
    name_or_path: str | os.PathLike[str] = "default",
    compute: str = "auto",
    spoof_at: float | None = None,
) -> Detector:
    """Load a shipped model or a model file. `compute` is auto, cpu, mps or cuda.

    `spoof_at` is the score from which to flag, in place of the model's own threshold.
    """
    return Detector(read_model(name_or_path), compute, spoof_at)


class Detector(Engine):
    """Weights, shared by any number of streams, scans and threads."""

    def scan(
        self,
        path: str | os.PathLike[str],
        channels: Sequence[int] | Literal["mix"] = (),
        start_s: float = 0,
        end_s: float = math.inf,
    ) -> Scan:
        """Iterate over a recording's verdicts. By default each different channel is scored."""
        return Scan(self, os.fspath(path), Selection(channels, start_s, end_s))
