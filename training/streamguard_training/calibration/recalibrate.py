"""`streamguard calibrate`: a model's scores and thresholds, fitted to a user's own audio."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import track

from streamguard.engine.core import Engine
from streamguard.engine.windows import WindowScore
from streamguard.errors import TrainingError
from streamguard.models.compute import choose_device
from streamguard.models.store import Header, Model, read_model, write_model
from streamguard.recordings.scan import Scan, scan_together
from streamguard_training.augment.chain import Augmentation, Augmenter
from streamguard_training.calibration.alarms import (
    LOWEST_THRESHOLD,
    Recording,
    accused,
    allowed_alarms,
    lowest_threshold,
)
from streamguard_training.calibration.calls import Calls
from streamguard_training.calibration.fitting import calibrated_header, minimise_cllr
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.trials import of_both_labels

FEWEST_SPOOFS = 10
CALLS_PER_CLIP, FEWEST_CALLS, MOST_CALLS = 2, 64, 3000


def recalibrate(
    name: str, clips: Sequence[Clip], false_alarms: float, out: Path, compute: str = "auto"
) -> Header:
    """`false_alarms` is the share of genuine recordings that may raise an alert."""
    genuine = [clip for clip in clips if clip.label == "genuine"]
    allowed_alarms(len(genuine), false_alarms)
    model = read_model(name)
    header = model.header
    if spoofs := [clip for clip in clips if clip.label == "spoof"]:
        if len(spoofs) < FEWEST_SPOOFS:
            raise TrainingError(f"{len(spoofs)} spoofs are too few; give {FEWEST_SPOOFS}, or none")
        header = _refit(model, [*genuine, *spoofs], compute)
        # A fusion's weights are part of its settings.
        (network := header.network.build()).load_state_dict(model.network.state_dict())
        network.eight_bit = model.network.eight_bit
        model = Model(header, network)
    detector = Engine(model, compute)
    heard = [_listen(detector, clip) for clip in track(genuine, "Scoring", console=console)]
    spoken = [r for r in heard if any(each.logit is not None for own in r for each in own)]
    allowed = allowed_alarms(len(spoken), false_alarms)
    calibration = lowest_threshold(header.calibration, spoken, allowed, LOWEST_THRESHOLD)
    rates = (
        f"Of the {len(spoken):,} genuine recordings that set its spoof threshold, "
        f"{sum(accused(calibration, recording) for recording in spoken)} were flagged."
    )
    header = Header(network=header.network, calibration=calibration, error_rates=rates)
    write_model(out, Model(header, model.network))
    return header


def _refit(model: Model, clips: list[Clip], compute: str) -> Header:
    count = min(max(CALLS_PER_CLIP * len(clips), FEWEST_CALLS), MOST_CALLS)
    with TemporaryDirectory() as folder:
        (cache := ClipCache(Path(folder))).fill(clips)
        calls = Calls(model.network.to(choose_device(compute)), clips, cache)
        heard = list(calls.through(Augmenter(Augmentation(), (), cache), count))
    trials = of_both_labels([call.whole() for call in heard])
    fit = minimise_cllr(of_both_labels([call.summaries() for call in heard]))
    header = calibrated_header(model.header.network, fit, [trials])
    if trials.eer >= 45 or header.calibration.slope < 1e-6:
        raise TrainingError(
            f"the model cannot tell these spoofs from genuine speech (EER {trials.eer:.0f} %); "
            "check the labels, or use `streamguard train finetune`"
        )
    kept = model.header.calibration.model_dump(include={"replay", "replay_at", "first_margin"})
    calibration = header.calibration.model_copy(update=kept)
    return header.model_copy(update={"calibration": calibration})


def _listen(detector: Engine, clip: Clip) -> Recording:
    scan = Scan(detector, str(clip.path), clip.selection)
    channels: dict[int, list[WindowScore]] = {}
    for _, window, verdict in scan_together([scan]):
        channels.setdefault(verdict.channel, []).append(window)
    if scan.error:
        raise scan.error
    spoken = [n for n, own in channels.items() if any(each.logit is not None for each in own)]
    if len(spoken) > 1:
        raise TrainingError(
            f"{clip.path} has different speech on channels {spoken[0]} and {spoken[1]}, and a "
            "synthetic prompt on the agent's would set the threshold; name the caller's with "
            "--channel, or in the manifest's `channel` column"
        )
    return list(channels.values())
