"""`streamguard calibrate`: a model's scores and thresholds, fitted to a user's own audio."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import track

from streamguard.engine.core import Engine
from streamguard.engine.smoother import Smoother
from streamguard.engine.windows import WindowScore
from streamguard.errors import TrainingError
from streamguard.models.calibration import Calibration
from streamguard.models.compute import choose_device
from streamguard.models.store import Header, Model, read_model, write_model
from streamguard.recordings.channels import Selection
from streamguard.recordings.scan import Scan, scan_together
from streamguard_training.calibration.fitting import calibrated_header
from streamguard_training.console import console
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.batches.trials import run_trials
from streamguard_training.fit.recipe import Recipe

FEWEST_SPOOFS = 10
CROPS_PER_CLIP, FEWEST_BATCHES, MOST_BATCHES = 4, 8, 200
THRESHOLDS = (0.5, 100.0)  # below the lower one, a score is hardly evidence

Recording = list[list[WindowScore]]  # for each channel


def recalibrate(
    name: str, clips: Sequence[Clip], false_alarms: float, out: Path, compute: str = "auto"
) -> Header:
    """`false_alarms` is the share of genuine recordings that may raise an alert."""
    genuine = [clip for clip in clips if clip.label == "genuine"]
    _allowed_alarms(len(genuine), false_alarms)
    model = read_model(name)
    header = model.header
    if spoofs := [clip for clip in clips if clip.label == "spoof"]:
        if len(spoofs) < FEWEST_SPOOFS:
            raise TrainingError(f"{len(spoofs)} spoofs are too few; give {FEWEST_SPOOFS}, or none")
        header = _refit(model, [*genuine, *spoofs], compute)
        # A fusion's weights are part of its settings.
        (network := header.network.build()).load_state_dict(model.network.state_dict())
        model = Model(header, network)
    detector = Engine(model, compute)
    heard = [_listen(detector, clip) for clip in track(genuine, "Scoring", console=console)]
    spoken = [r for r in heard if any(each.logit is not None for own in r for each in own)]
    calibration = _lowest_threshold(header.calibration, spoken, false_alarms)
    rates = (
        f"Of the {len(spoken):,} genuine recordings that set its spoof threshold, "
        f"{sum(_accused(calibration, recording) for recording in spoken)} were flagged."
    )
    header = Header(network=header.network, calibration=calibration, error_rates=rates)
    write_model(out, Model(header, model.network))
    return header


def _allowed_alarms(recordings: int, share: float) -> int:
    """One fewer than their share, since the next recording is as likely as any to be the worst."""
    if (allowed := math.floor(share * (recordings + 1) + 1e-9) - 1) < 0:
        raise TrainingError(
            f"a false-alarm rate of {100 * share:g} % takes {math.ceil(1 / share - 1e-9) - 1} "
            f"genuine recordings with speech, not {recordings}; add more, or allow a higher rate"
        )
    return allowed


def _refit(model: Model, clips: list[Clip], compute: str) -> Header:
    recipe, device = Recipe(network=model.header.network, steps=0), choose_device(compute)
    count = min(max(CROPS_PER_CLIP * len(clips) // recipe.batch, FEWEST_BATCHES), MOST_BATCHES)
    with TemporaryDirectory() as folder:
        batches = Crops(recipe, model.network, clips, Path(folder)).for_calibration(clips, count)
        trials = run_trials(model.network.to(device), batches, device)
    header = calibrated_header(recipe.network, [trials])
    if trials.eer >= 45 or not header.calibration.slope:
        raise TrainingError(
            f"the model cannot tell these spoofs from genuine speech (EER {trials.eer:.0f} %); "
            "check the labels, or use `streamguard train finetune`"
        )
    calibration = header.calibration.model_copy(update={"replay": model.header.calibration.replay})
    return header.model_copy(update={"calibration": calibration})


def _listen(detector: Engine, clip: Clip) -> Recording:
    scan, channels = Scan(detector, str(clip.path), Selection()), dict[int, list[WindowScore]]()
    for _, window, verdict in scan_together([scan]):
        channels.setdefault(verdict.channel, []).append(window)
    if scan.error:
        raise scan.error
    return list(channels.values())


def _lowest_threshold(old: Calibration, recordings: list[Recording], share: float) -> Calibration:
    allowed, (low, high) = _allowed_alarms(len(recordings), share), THRESHOLDS
    while high - low > 0.01:
        tried = old.model_copy(update={"spoof_at": (low + high) / 2})
        if len(accused := [each for each in recordings if _accused(tried, each)]) > allowed:
            low, recordings = tried.spoof_at, accused  # the rest pass any higher threshold too
        else:
            high = tried.spoof_at
    return old.model_copy(update={"spoof_at": high})


def _accused(calibration: Calibration, recording: Recording) -> bool:
    for windows in recording:
        smoother = Smoother(calibration)
        if any(smoother.update(window).alert for window in windows):
            return True
        if smoother.judge_whole()[0] == "spoof":
            return True
    return False
