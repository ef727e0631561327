"""What a worker writes about its calls. Writing a batch twice does no harm."""

import io
import json
import uuid
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import soundfile
import sqlalchemy as sa
from numpy.typing import NDArray

from streamguard.output.events import Event
from streamguard.server.store import schema
from streamguard.server.store.database import clock, insert, upsert
from streamguard.server.store.records import Record, columns, terms_of

Point = tuple[float, str, float | None]  # a verdict's end_s, label and score


class Worker(NamedTuple):
    id: str
    receiver: str | None  # stands for its webhook's URL, which may hold a secret


class Clip(NamedTuple):
    samples: NDArray[np.float32]
    sample_rate: int


@dataclass(slots=True)
class Snapshot:
    """A call's record, with what else has changed since its last snapshot."""

    record: Record
    is_first: bool = True
    retagged: bool = True
    timeline: dict[tuple[int, int], list[Point]] = field(default_factory=dict)  # channel, part
    clips: dict[int, Clip] = field(default_factory=dict)


class Entry(NamedTuple):
    """An event to be stored. One that is not lasting, such as a verdict, is kept only briefly."""

    event: Event
    delivery: str | None = None

    @classmethod
    def lasting(cls, event: Event) -> Entry:
        return cls(dict(event), str(uuid.uuid4()))


class Order(NamedTuple):
    id: int
    call: str
    channel: int | None
    paused: bool


@dataclass(slots=True)
class Batch:
    snapshots: list[Snapshot] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    obeyed: list[int] = field(default_factory=list)
    heartbeat: bool = False


def exchange(connection: sa.Connection, worker: Worker, batch: Batch) -> list[Order]:
    """Write the batch, and fetch the orders that wait for this worker."""
    if batch.heartbeat:
        upsert(connection, schema.workers, [worker._asdict() | {"seen": clock(connection)}])
    write_calls(connection, worker.id, batch.snapshots)
    orders = schema.orders.c
    if batch.obeyed:
        connection.execute(schema.orders.delete().where(orders.id.in_(batch.obeyed)))
    waiting = sa.select(orders.id, orders.call, orders.channel, orders.paused)
    found = connection.execute(waiting.where(orders.worker == worker.id).order_by(orders.id)).all()
    write_events(connection, batch.entries, worker.receiver)  # last: it holds up other workers
    return [Order(*row) for row in found]


def write_calls(connection: sa.Connection, worker: str, snapshots: list[Snapshot]) -> None:
    calls, terms, timelines, clips = [], [], [], []
    for snapshot in snapshots:
        key = snapshot.record["key"]
        calls.append(columns(snapshot.record) | {"worker": worker})
        if snapshot.retagged:
            terms += [{"call": key, "term": term} for term in terms_of(snapshot.record)]
        for (channel, part), points in snapshot.timeline.items():
            text = json.dumps(points, separators=(",", ":"))
            timelines.append({"call": key, "channel": channel, "part": part, "points": text})
        for alert, clip in snapshot.clips.items():
            clips.append({"call": key, "alert": alert, "wav": _wav(clip)})
    upsert(connection, schema.calls, calls)
    if terms:
        retagged = list({row["call"] for row in terms})
        connection.execute(schema.terms.delete().where(schema.terms.c.call.in_(retagged)))
        connection.execute(schema.terms.insert(), terms)
    upsert(connection, schema.timelines, timelines)
    upsert(connection, schema.clips, clips)


def write_events(connection: sa.Connection, entries: list[Entry], receiver: str | None) -> None:
    if not entries:
        return
    runs = [list(run) for _, run in groupby(entries, lambda entry: entry.delivery)]
    texts = ["\n".join(json.dumps(entry.event) for entry in run) for run in runs]
    now, last = clock(connection), schema.last_event
    counting = last.update().values(id=last.c.id + len(entries)).returning(last.c.id)
    number = connection.execute(counting).scalar_one() - len(entries)
    events, deliveries = [], []
    for run, lines in zip(runs, texts, strict=True):
        number += len(run)
        event, delivery = run[0]
        row = {"id": number, "call": event["key"] if delivery else None, "written": now}
        events.append(row | {"lines": lines})
        if delivery and receiver:
            body = json.dumps(event | {"delivery": delivery})
            deliveries.append(row | {"receiver": receiver, "body": body, "due": now, "tries": 0})
    connection.execute(schema.events.insert(), events)
    if deliveries:
        connection.execute(schema.deliveries.insert(), deliveries)


def claim(connection: sa.Connection, request: int) -> bool:
    """Whether this is the first worker to answer for the request."""
    adding = insert(connection, schema.claims).values(request=request, written=clock(connection))
    claimed = adding.on_conflict_do_nothing().returning(schema.claims.c.request)
    return connection.execute(claimed).first() is not None


def _wav(clip: Clip) -> bytes:
    samples = np.clip(np.round(clip.samples * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
    soundfile.write(file := io.BytesIO(), samples, clip.sample_rate, format="WAV")
    return file.getvalue()
