"""What can be learnt from the calls that the desk has reviewed."""

import json
from collections.abc import Iterator

import sqlalchemy as sa

from streamguard.server.store.records import Record, Truth
from streamguard.server.store.schema import calls

PAGE = 500
# A refused call says nothing about the model.
JUDGED = calls.c.truth.is_not(None) & (calls.c.state != "refused")


def rates(connection: sa.Connection) -> list[Record]:
    """For each model, newest first: how many reviewed calls of each kind raised an alert."""
    alerted, last = sa.func.count().filter(calls.c.alerted), sa.func.max(calls.c.key)
    query = sa.select(calls.c.model, calls.c.truth, sa.func.count(), alerted).where(JUDGED)
    counts: dict[str, dict[str, tuple[int, int]]] = {}
    for model, truth, reviewed, flagged in connection.execute(
        query.group_by(calls.c.model, calls.c.truth).order_by(last.desc())
    ):
        counts.setdefault(model, {})[truth] = (reviewed, flagged)
    return [_rates(model, own) for model, own in counts.items()]


def reviewed(connection: sa.Connection) -> Iterator[tuple[Truth, Record]]:
    query = sa.select(calls.c.key, calls.c.truth, calls.c.record).where(JUDGED)
    after = ""
    while rows := connection.execute(
        query.where(calls.c.key > after).order_by(calls.c.key).limit(PAGE)
    ).all():
        yield from ((row.truth, json.loads(row.record)) for row in rows)
        after = rows[-1].key


def _rates(model: str, counts: dict[str, tuple[int, int]]) -> Record:
    (genuine, false_alarms), (spoof, caught) = (counts.get(t, (0, 0)) for t in ("genuine", "spoof"))
    return {
        "model": model.encode().decode("unicode_escape"),
        "genuine": genuine,
        "false_alarms": false_alarms,
        "false_alarm_rate": false_alarms / genuine if genuine else None,
        "spoof": spoof,
        "caught": caught,
        "catch_rate": caught / spoof if spoof else None,
    }
