"""Chores that any worker may do: closing a dead worker's calls, and expiry."""

import asyncio
import json
import time
from contextlib import suppress

import sqlalchemy as sa

from streamguard.server.metrics import Metrics
from streamguard.server.store import deliveries, schema
from streamguard.server.store.database import StoreError, clock
from streamguard.server.store.recorder import Recorder
from streamguard.server.store.records import (
    columns,
    failure_event,
    first_key,
    overall_label,
    timestamp,
)
from streamguard.server.store.schema import calls, workers
from streamguard.server.store.writing import Entry, Worker, write_events

ROUND_S = 5
DEAD_S = 25  # without a heartbeat
PASSING_S = 60  # how long verdicts can be replayed
STOPPED = "the server that had this call stopped"
AT_ONCE = 200  # calls in a transaction, so that alerts do not wait behind it


async def keep_up(recorder: Recorder, metrics: Metrics, keep_s: float) -> None:
    database = recorder.database
    while True:
        with suppress(StoreError):  # the recorder reports an unwell store
            # After an outage the other workers need time to show that they are alive.
            if await recorder.stored() and time.monotonic() - recorder.well_since > DEAD_S:
                while await database.run(interrupt_orphans, recorder.worker) == AT_ONCE:
                    pass
                await database.run(tidy, recorder.worker)
            metrics.webhooks_waiting.set(await database.run(deliveries.waiting))
            stop_at = time.monotonic() + ROUND_S
            while await database.run(expire, keep_s) == AT_ONCE and time.monotonic() < stop_at:
                await asyncio.sleep(0.1)
        await asyncio.sleep(ROUND_S)


def interrupt_orphans(connection: sa.Connection, worker: Worker) -> int:
    """Close live calls whose worker is gone, with what was known of them."""
    now = clock(connection)
    with_worker = calls.outerjoin(workers, workers.c.id == calls.c.worker)
    is_orphan = (calls.c.state == "live") & (sa.func.coalesce(workers.c.seen, 0) < now - DEAD_S)
    query = sa.select(calls.c.record, workers.c.seen, workers.c.receiver).select_from(with_worker)
    orphans = connection.execute(query.where(is_orphan).order_by(calls.c.key).limit(AT_ONCE)).all()
    entries: dict[str | None, list[Entry]] = {}
    for text, seen, receiver in orphans:
        record = json.loads(text)
        for leg in record["legs"]:
            leg["loss_cause"] = STOPPED
            if leg["label"] in ("genuine", "no_speech"):  # the rest of it went unheard
                leg |= {"label": "uncertain", "reason": "lost_audio"}
                if leg["spoof_score"] is None:
                    leg |= {"spoof_score": 0.0, "spoof_probability": 0.5}
        record |= {
            "state": "interrupted",
            "ended_at": max(timestamp(seen or now), record["started_at"]),
            "label": overall_label("interrupted", record["legs"]),
            "message": f"{STOPPED}; the rest of it was not screened",
        }
        still_live = calls.update().where(calls.c.key == record["key"], calls.c.state == "live")
        if connection.execute(still_live.values(columns(record))).rowcount:
            entry = Entry.lasting(failure_event(record, now))
            entries.setdefault(receiver or worker.receiver, []).append(entry)
    for receiver, own in entries.items():
        write_events(connection, own, receiver)
    return len(orphans)


def tidy(connection: sa.Connection, worker: Worker) -> None:
    now, events, queue = clock(connection), schema.events.c, schema.deliveries.c
    passed = events.call.is_(None) & (events.written < now - PASSING_S)
    connection.execute(schema.events.delete().where(passed))
    connection.execute(schema.claims.delete().where(schema.claims.c.written < now - PASSING_S))
    connection.execute(workers.delete().where(workers.c.seen < now - DEAD_S))
    if worker.receiver:  # deliveries follow a webhook whose URL was changed
        served = sa.select(workers.c.receiver).where(workers.c.receiver.is_not(None))
        stranded = schema.deliveries.update().where(queue.receiver.not_in(served))
        connection.execute(stranded.values(receiver=worker.receiver, due=now))


def expire(connection: sa.Connection, keep_s: float) -> int:
    """Delete calls that ended over `keep_s` ago, unless the webhook is still owed them."""
    now, queue = clock(connection), schema.deliveries.c
    is_old = (calls.c.key < first_key(now - keep_s)) & (calls.c.ended < now - keep_s)
    is_owed = sa.exists().where(
        queue.call == calls.c.key, queue.written > now - deliveries.RETRYING_S
    )
    old = sa.select(calls.c.key).where(is_old, ~is_owed).order_by(calls.c.key).limit(AT_ONCE)
    if keys := connection.scalars(old).all():
        connection.execute(calls.delete().where(calls.c.key.in_(keys)))
    return len(keys)


def retire(connection: sa.Connection, worker: Worker) -> None:
    connection.execute(workers.delete().where(workers.c.id == worker.id))
