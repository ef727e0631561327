"""The calibration that ends a training run: on whole calls, through each kind of line."""

import math
from collections.abc import Sequence

from streamguard.models.architecture import Architecture
from streamguard.models.network import LINES, Network
from streamguard.models.store import Header
from streamguard_training.augment.chain import Augmentation, Augmenter
from streamguard_training.calibration.alarms import lowest_first_margin, lowest_threshold, outcome
from streamguard_training.calibration.calls import Call, Calls
from streamguard_training.calibration.fitting import calibrated_header, minimise_cllr
from streamguard_training.console import console
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.trials import Trials, of_both_labels
from streamguard_training.fit.recipe import Recipe

ACCUSED_SHARE = 0.01  # of genuine calls, by an alert or by their summary


def calibrate_on_calls(
    recipe: Recipe,
    network: Network,
    held_out: list[Clip],
    clips: Sequence[Clip],
    cache: ClipCache,
    workers: int = 0,
) -> Header:
    """`clips` supplies the noise, rooms and suppressors."""
    own = recipe.augmentation
    count = recipe.calibration_batches * recipe.batch
    calls = Calls(network, held_out, cache, workers)
    telephone = Augmentation(telephone=1, line_codecs=own.line_codecs, recorder=own.recorder)
    voice_note = Augmentation(compression=1, wide_codecs=own.wide_codecs)
    meeting = Augmentation(
        suppression=1, compression=0.5, suppressors=own.suppressors, wide_codecs=own.wide_codecs
    )
    heard: list[Call] = []
    sevenths = (Augmentation(), 1), (voice_note, 1), (meeting, 1), (telephone, 2), (own, 2)
    for settings, share in sevenths:
        heard += calls.through(Augmenter(settings, clips, cache), max(count * share // 7, 4))
    replays = None
    if network.abilities.detects_replay:
        played = calls.through(Augmenter(own, clips, cache), max(count // 4, 8), replay=True)
        replays = of_both_labels([call.summaries() for call in played])
        console.print(f"Simulated playback: EER {replays.eer:.1f} %")
    return header_for(recipe.network, heard, replays)


def header_for(network: Architecture, calls: Sequence[Call], replays: Trials | None) -> Header:
    fit = minimise_cllr(of_both_labels([call.summaries() for call in calls]))
    lines = {LINES[n]: [c for c in calls if c.line == n] for n in sorted({c.line for c in calls})}
    channels = [Trials.joined([call.whole() for call in own]) for own in lines.values()]
    header = calibrated_header(network, fit, channels, replays)
    scores = {id(call): call.scores(fit.logits(call.windows)) for call in calls}
    genuine = [[scores[id(call)]] for call in calls if call.clip.label == "genuine"]
    allowed, lowest = int(ACCUSED_SHARE * len(genuine)), header.calibration.spoof_at
    # First impressions are ruled out while the threshold is found, and then let in as far as safe.
    patient = header.calibration.model_copy(update={"first_margin": math.inf})
    calibration = lowest_threshold(patient, genuine, allowed, lowest)
    calibration = lowest_first_margin(calibration, [[own] for own in scores.values()])

    def rates(some: Sequence[Call]) -> str:
        labels = {
            side: [outcome(calibration, scores[id(c)])[1] for c in some if c.clip.label == side]
            for side in ("genuine", "spoof")
        }
        real, fake = labels["genuine"], labels["spoof"]
        return (
            f"flagged {real.count('spoof')} of {len(real):,} genuine calls and "
            f"{fake.count('spoof'):,} of {len(fake):,} fake ones, and called "
            f"{fake.count('genuine')} of the fakes genuine"
        )

    for name, own in lines.items():
        console.print(f"{name}: {rates(own)}")
    text = f"On the held-out speech that set its thresholds, this model {rates(calls)}."
    return Header(network=header.network, calibration=calibration, error_rates=text)
