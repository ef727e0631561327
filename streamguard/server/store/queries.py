"""Looking calls up, and what the desk does to them."""

import json
import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, get_args

import sqlalchemy as sa
from pydantic import Field, field_validator

from streamguard.results import Label
from streamguard.server.store import schema
from streamguard.server.store.records import KEY_PATTERN, Record, State, escaped, first_key, term
from streamguard.server.store.schema import calls
from streamguard.settings import Settings

EVENT_ROWS = 200  # read at once
RECORDS = sa.select(calls.c.record, calls.c.review)


class Search(Settings):
    alerted: bool | None = Field(None, description="Whether any leg raised an alert")
    reviewed: bool | None = Field(None, description="Whether the call has a review")
    label: Label | None = Field(None, description="The label of the call as a whole")
    state: State | None = Field(None, description="The state of the call")
    since: datetime | None = Field(None, description="Started at or after; UTC if it has no zone")
    until: datetime | None = Field(None, description="Started before")
    tag: list[str] = Field(
        [], max_length=8, description="NAME:VALUE, a value alone or a call id; all must match"
    )
    limit: int = Field(50, ge=1, le=500, description="Calls on a page")
    cursor: str | None = Field(None, description="The `next` of the page before")

    @field_validator("since", "until", mode="before")
    @classmethod
    def _restore_plus(cls, text: object) -> object:
        """In a query string, a zone's unescaped + arrives as a space."""
        return re.sub(r"(:\d\d[.\d]*) (\d\d:?\d\d)$", r"\1+\2", str(text))

    @field_validator("cursor")
    @classmethod
    def _check_cursor(cls, cursor: str) -> str:
        if not re.fullmatch(KEY_PATTERN, cursor):
            raise ValueError("it is not the `next` of an earlier page; leave it out to start again")
        return cursor


def search(connection: sa.Connection, wanted: Search) -> tuple[list[Record], str | None]:
    """A page of records, newest first, and the cursor of the next page."""
    query, order = RECORDS, calls.c.key
    for text in wanted.tag:
        tagged = schema.terms.alias()
        query = query.join(tagged, (tagged.c.call == calls.c.key) & (tagged.c.term == term(text)))
        order = tagged.c.call  # the same key, in an index that is already in order
    if wanted.alerted is not None:
        query = query.where(calls.c.alerted == (sa.true() if wanted.alerted else sa.false()))
    if wanted.reviewed is not None:
        query = query.where(
            calls.c.truth.is_not(None) if wanted.reviewed else calls.c.truth.is_(None)
        )
    if wanted.state:
        query = query.where(_equals(calls.c.state, wanted.state, wanted.state == "ended"))
    if wanted.label:
        is_narrowed = bool(wanted.tag) or wanted.state not in (None, "ended")
        is_broad = wanted.label == "genuine" or is_narrowed
        query = query.where(_equals(calls.c.label, wanted.label, is_broad))
    if wanted.since:
        query = query.where(order >= _key_at(wanted.since))
    if ends := [end for end in (wanted.cursor, wanted.until and _key_at(wanted.until)) if end]:
        query = query.where(order < min(ends))
    rows = connection.execute(query.order_by(order.desc()).limit(wanted.limit + 1)).all()
    page = [_record(row) for row in rows[: wanted.limit]]
    return page, page[-1]["key"] if len(rows) > wanted.limit else None


def find(connection: sa.Connection, name: str) -> tuple[Record, str] | None:
    """The newest call with this id or key, and its mark."""
    query = RECORDS.add_columns(calls.c.mark).where(calls.c.key == _newest(name))
    row = connection.execute(query).first()
    return (_record(row), row.mark) if row else None


def marks(connection: sa.Connection, keys: Collection[str], ids: Collection[str]) -> dict[str, str]:
    """The marks of the calls with these keys, and an empty one for each of the ids in use."""
    found = connection.execute(sa.select(calls.c.key, calls.c.mark).where(calls.c.key.in_(keys)))
    known = {row.key: row.mark for row in found}
    if sources := {escaped(name): name for name in ids}:
        in_use = sa.select(calls.c.source).where(calls.c.source.in_(sources)).distinct()
        known |= {sources[source]: "" for source in connection.scalars(in_use)}
    return known


def timeline(connection: sa.Connection, key: str) -> dict[int, list[Record]]:
    parts, channels = schema.timelines.c, dict[int, list[Record]]()
    query = sa.select(parts.channel, parts.points).where(parts.call == key)
    for channel, points in connection.execute(query.order_by(parts.channel, parts.part)):
        channels.setdefault(channel, []).extend(
            {"end_s": end_s, "label": label, "spoof_score": score}
            for end_s, label, score in json.loads(points)
        )
    return channels


def clip(connection: sa.Connection, key: str, alert: int) -> bytes | None:
    clips = schema.clips.c
    query = sa.select(clips.wav).where(clips.call == key, clips.alert == alert)
    wav: bytes | None = connection.scalar(query)
    return wav


def review(connection: sa.Connection, key: str, verdict: Record) -> None:
    values = {"truth": verdict["truth"], "review": json.dumps(verdict)}
    connection.execute(calls.update().where(calls.c.key == key).values(values))


def order_pause(connection: sa.Connection, key: str, channel: int | None, paused: bool) -> None:
    worker = sa.select(calls.c.worker).where(calls.c.key == key).scalar_subquery()
    order = {"call": key, "worker": worker, "channel": channel, "paused": paused}
    connection.execute(schema.orders.insert().values(order))


def is_obeyed(connection: sa.Connection, key: str) -> bool:
    return not connection.scalar(sa.select(sa.exists().where(schema.orders.c.call == key)))


def delete(connection: sa.Connection, key: str) -> None:
    events = schema.events.c
    connection.execute(calls.delete().where(calls.c.key == key))
    passing = events.call.is_(None) & events.lines.contains(key)
    connection.execute(schema.events.delete().where(passing))


def forget_deleted(connection: sa.Connection) -> None:
    """SQLite's log holds deleted rows until it is overwritten."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def last_event(connection: sa.Connection) -> int:
    return int(connection.execute(sa.select(schema.last_event.c.id)).scalar_one())


def events_after(
    connection: sa.Connection, after: int, name: str | None
) -> tuple[list[tuple[int, str]], int, bool]:
    """Events as (id, JSON), of all calls or of those with this id or key; the id up to which
    they were read; and whether more are waiting."""
    events, last = schema.events.c, last_event(connection)
    query = sa.select(events.id, events.lines).where(events.id > after, events.id <= last)
    if name is not None:
        keys = sa.select(calls.c.key).where(_is_named(name))
        query = query.where(events.call.is_(None) | events.call.in_(keys))
    rows = connection.execute(query.order_by(events.id).limit(EVENT_ROWS)).all()
    found, quoted = [], json.dumps(name)
    for end, text in rows:
        lines = text.split("\n")
        for number, line in enumerate(lines, end - len(lines) + 1):
            if number > after and (
                name is None or (quoted in line and is_about(json.loads(line), name))
            ):
                found.append((number, line))
    more = len(rows) == EVENT_ROWS
    return found, rows[-1].id if more else last, more


def is_about(event: Record, name: str) -> bool:
    return name in (event["source"], event.get("key"))


def _is_named(name: str) -> sa.ColumnElement[bool]:
    by_id = calls.c.source == escaped(name)
    return by_id | (calls.c.key == name) if re.fullmatch(KEY_PATTERN, name) else by_id


def _newest(name: str) -> sa.ScalarSelect[str]:
    # Sorted as an expression, or PostgreSQL may walk all the calls from the newest.
    query = sa.select(calls.c.key).where(_is_named(name)).order_by(calls.c.key.concat("").desc())
    return query.limit(1).correlate(None).scalar_subquery()


def _equals(column: sa.Column[str], value: str, is_broad: bool) -> sa.ColumnElement[bool]:
    """A broad filter is kept from its index, so that a narrower one's is used."""
    every = get_args(State) if column is calls.c.state else get_args(Label)
    return column.not_in([v for v in every if v != value]) if is_broad else column == value


def _key_at(moment: datetime) -> str:
    return first_key(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _record(row: Any) -> Record:
    record: Record = json.loads(row.record)
    return record | {"review": row.review and json.loads(row.review)}
