"""`streamguard calibrate --store`: thresholds from the stored scores of a desk's reviewed calls."""

import math
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streamguard.errors import TrainingError
from streamguard.models.store import Header, read_model, write_model
from streamguard.output.text import printable
from streamguard.server.store import reviews
from streamguard.server.store.database import Database
from streamguard.server.store.records import Truth
from streamguard_training.calibration.alarms import LOWEST_THRESHOLD, allowed_alarms
from streamguard_training.calibration.fitting import MISS_SHARE

STEP = 0.01  # by which a threshold clears the score that sets it


class Scores(NamedTuple):
    """Of a call's caller."""

    highest: float  # under any threshold above it, the call raises no alert
    whole: float


def calibrate_from_reviews(name: str, store: str, false_alarms: float, out: Path) -> Header:
    """`false_alarms` is the share of genuine calls that may raise an alert."""
    model = read_model(name)
    calls, old = _scores(store, model.version), model.header.calibration
    genuine, spoofs = calls["genuine"], calls["spoof"]
    highest = sorted((call.highest for call in genuine), reverse=True)
    spoof_at = max(highest[allowed_alarms(len(genuine), false_alarms)] + STEP, LOWEST_THRESHOLD)
    genuine_at = old.genuine_at
    if len(wholes := sorted(call.whole for call in spoofs)) * MISS_SHARE >= 1:
        # Reviews miss the spoofs that nobody noticed, so they can only make clearing stricter.
        genuine_at = min(genuine_at, wholes[math.floor(MISS_SHARE * len(wholes))] - STEP)
    alarms, caught = (sum(call.highest >= spoof_at for call in own) for own in (genuine, spoofs))
    rates = (
        f"Of the reviewed calls that set its thresholds, {alarms:,} of {len(genuine):,} genuine "
        f"ones and {caught:,} of {len(spoofs):,} spoofs reached the spoof threshold."
    )
    calibration = old.model_copy(update={"spoof_at": spoof_at, "genuine_at": genuine_at})
    header = Header(network=model.header.network, calibration=calibration, error_rates=rates)
    write_model(out, replace(model, header=header))
    return header


def _scores(store: str, version: str) -> dict[Truth, list[Scores]]:
    """Only those that this model gave: another's are on a scale of their own."""
    calls: dict[Truth, list[Scores]] = {"genuine": [], "spoof": []}
    others = Counter[str]()
    with closing(Database(store, create=False)) as database, database.transaction() as connection:
        for truth, record in reviews.reviewed(connection):
            legs = [
                leg
                for leg in record["legs"]
                if leg["role"] == "caller" and leg["highest_score"] is not None
            ]
            if _checksums(record["model"]) != _checksums(version):
                others[record["model"]] += 1
            elif legs:
                highest, whole = (
                    max(leg[n] for leg in legs) for n in ("highest_score", "spoof_score")
                )
                calls[truth].append(Scores(max(highest, whole), whole))
    if others and not any(calls.values()):
        found = ", ".join(f"{count} by {printable(name)}" for name, count in others.most_common(3))
        raise TrainingError(
            f"no reviewed call was scored by {version}, but {found}; give that one as --model"
        )
    return calls


def _checksums(version: str) -> list[str]:
    """A model's file may have been renamed."""
    return re.findall(r" ([0-9a-f]{12})(?= \+ |$)", version)
