"""The tables. A change here needs a migration.

A call's record is one JSON document, so new fields in results need none. The columns beside it
only serve searches.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    true,
)

metadata = MetaData()
# Keys sort by the start of the call, whatever the database's language.
Key = String(24).with_variant(String(24, collation="C"), "postgresql")
Serial = BigInteger().with_variant(Integer(), "sqlite")


def _of_call(in_primary_key: bool = False, nullable: bool = False) -> Column[str]:
    link = ForeignKey("calls.key", ondelete="CASCADE")
    return Column("call", Key, link, primary_key=in_primary_key, nullable=nullable)


calls = Table(
    "calls",
    metadata,
    Column("key", Key, primary_key=True),
    Column("source", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("worker", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("label", Text),
    Column("alerted", Boolean, nullable=False),
    Column("ended", Double),
    Column("mark", Text, nullable=False),  # changes whenever a long poll should return
    Column("record", Text, nullable=False),
    Column("truth", Text),
    Column("review", Text),
    Index("calls_by_source", "source", "key"),
    # Each holds the other filters too, so that a search reads only the rows that it returns.
    Index("calls_by_state", "state", "key", "label", "alerted"),
    Index("calls_by_label", "label", "key", "state", "alerted"),
)
for _name, _rows in (
    ("calls_alerted", calls.c.alerted == true()),
    ("calls_to_review", (calls.c.alerted == true()) & calls.c.truth.is_(None)),
    ("calls_reviewed", calls.c.truth.is_not(None)),
):
    _columns = (calls.c[name] for name in ("key", "state", "label", "truth"))
    Index(_name, *_columns, sqlite_where=_rows, postgresql_where=_rows)

# Digests of what a call can be found by.
terms = Table(
    "terms",
    metadata,
    Column("term", BigInteger, primary_key=True),
    _of_call(in_primary_key=True),
    Index("terms_by_call", "call"),
    sqlite_with_rowid=False,
)

timelines = Table(
    "timelines",
    metadata,
    _of_call(in_primary_key=True),
    Column("channel", Integer, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("points", Text, nullable=False),
)

clips = Table(
    "clips",
    metadata,
    _of_call(in_primary_key=True),
    Column("alert", Integer, primary_key=True),  # its place in the record's alerts
    Column("wav", LargeBinary, nullable=False),
)

# A row is one event of a call or, with no call, a run of passing events that ends at this id.
events = Table(
    "events",
    metadata,
    Column("id", Serial, primary_key=True, autoincrement=False),
    _of_call(nullable=True),
    Column("written", Double, nullable=False),
    Column("lines", Text, nullable=False),
    Index("events_by_call", "call"),
)

# One row. Its lock makes events appear in the order of their ids, which a sequence would not.
last_event = Table("last_event", metadata, Column("id", BigInteger, nullable=False))

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Serial, primary_key=True, autoincrement=False),  # its event's
    _of_call(),
    Column("receiver", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("written", Double, nullable=False),
    Column("due", Double, nullable=False),
    Column("tries", Integer, nullable=False),
    Index("deliveries_by_call", "call", "id"),
    Index("deliveries_by_due", "due"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("receiver", Text),
    Column("seen", Double, nullable=False),
)

# Pauses and resumptions on their way to the worker that has the call.
orders = Table(
    "orders",
    metadata,
    Column("id", Serial, primary_key=True),
    _of_call(),
    Column("worker", Text, nullable=False),
    Column("channel", Integer),
    Column("paused", Boolean, nullable=False),
)

# Requests that a load balancer may have offered to several workers.
claims = Table(
    "claims",
    metadata,
    Column("request", BigInteger, primary_key=True, autoincrement=False),
    Column("written", Double, nullable=False),
)
