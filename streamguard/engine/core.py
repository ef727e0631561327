"""A loaded model, from which streams are opened."""

import math
from collections.abc import Mapping

from streamguard.audio.samples import Samples, check_rate
from streamguard.audio.timing import SAMPLE_RATE
from streamguard.engine.losses import Losses
from streamguard.engine.smoother import Smoother
from streamguard.engine.step import StreamState
from streamguard.engine.stream import Stream, push_together
from streamguard.engine.windows import WindowScorer
from streamguard.errors import ModelError
from streamguard.features.blocks import BlockCutter
from streamguard.models.compute import choose_device
from streamguard.models.store import Model
from streamguard.results import Verdict


class Engine:
    """Weights, shared by any number of streams and threads."""

    def __init__(self, model: Model, compute: str = "auto", spoof_at: float | None = None) -> None:
        self.calibration = model.header.calibration
        self.version = model.version
        self.error_rates = model.header.error_rates
        self.rates = model.header.rates
        self.spoof_at = spoof_at
        """The threshold that was chosen in place of the model's own, if any."""
        if spoof_at is not None:
            if not 0 < spoof_at < math.inf:
                raise ModelError(
                    f"the spoof threshold {spoof_at} is not a score above 0; "
                    f"this model's is {self.calibration.spoof_at:.2f}"
                )
            self.calibration = self.calibration.model_copy(update={"spoof_at": float(spoof_at)})
            self.rates = ()  # they were measured at the model's own
        self._scorer = WindowScorer(model.network, choose_device(compute))

    @property
    def stream_cost(self) -> float:
        """The share of one thread that a stream of unbroken speech takes in a pool."""
        return self._scorer.stream_cost

    def open(self, sample_rate: int, channel: int) -> StreamState:
        """The state of a new stream, for those who call `step` themselves."""
        rate = check_rate(sample_rate)
        cutter = BlockCutter(self._scorer.features, rate)
        smoother = Smoother(self.calibration, channel)
        return StreamState(rate, self._scorer, cutter, smoother, Losses(rate))

    def stream(self, sample_rate: int = SAMPLE_RATE, channel: int = 0) -> Stream:
        """Open a stream for one call leg. `channel` is only copied into its results."""
        return Stream(self.open(sample_rate, channel))

    def push(self, packets: Mapping[Stream, Samples]) -> dict[Stream, list[Verdict]]:
        """`Stream.push` for many streams at once, which costs less than one by one."""
        return push_together(packets)
