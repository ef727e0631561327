"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.String(24).with_variant(sa.String(24, collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _call(nullable: bool = False) -> sa.Column[str]:
    return sa.Column("call", KEY, sa.ForeignKey("calls.key", ondelete="CASCADE"), nullable=nullable)


def _required(**kinds: type[sa.types.TypeEngine[Any]]) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def upgrade() -> None:
    op.create_table(
        "calls",
        sa.Column("key", KEY, primary_key=True),
        *_required(source=sa.Text, model=sa.Text, worker=sa.Text, state=sa.Text),
        sa.Column("label", sa.Text),
        *_required(alerted=sa.Boolean),
        sa.Column("ended", sa.Double),
        *_required(mark=sa.Text, record=sa.Text),
        sa.Column("truth", sa.Text),
        sa.Column("review", sa.Text),
    )
    op.create_index("calls_by_source", "calls", ["source", "key"])
    op.create_index("calls_by_state", "calls", ["state", "key", "label", "alerted"])
    op.create_index("calls_by_label", "calls", ["label", "key", "state", "alerted"])
    alerted, truth = sa.column("alerted") == sa.true(), sa.column("truth", sa.Text)
    for name, rows in (
        ("calls_alerted", alerted),
        ("calls_to_review", alerted & truth.is_(None)),
        ("calls_reviewed", truth.is_not(None)),
    ):
        columns = ["key", "state", "label", "truth"]
        op.create_index(name, "calls", columns, sqlite_where=rows, postgresql_where=rows)
    op.create_table(
        "terms",
        *_required(term=sa.BigInteger),
        _call(),
        sa.PrimaryKeyConstraint("term", "call"),
        sa.Index("terms_by_call", "call"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "timelines",
        _call(),
        *_required(channel=sa.Integer, part=sa.Integer, points=sa.Text),
        sa.PrimaryKeyConstraint("call", "channel", "part"),
    )
    op.create_table(
        "clips",
        _call(),
        *_required(alert=sa.Integer, wav=sa.LargeBinary),
        sa.PrimaryKeyConstraint("call", "alert"),
    )
    op.create_table(
        "events",
        sa.Column("id", SERIAL, primary_key=True, autoincrement=False),
        _call(nullable=True),
        *_required(written=sa.Double, lines=sa.Text),
        sa.Index("events_by_call", "call"),
    )
    op.bulk_insert(op.create_table("last_event", *_required(id=sa.BigInteger)), [{"id": 0}])
    op.create_table(
        "deliveries",
        sa.Column("id", SERIAL, primary_key=True, autoincrement=False),
        _call(),
        *_required(receiver=sa.Text, body=sa.Text, written=sa.Double, due=sa.Double),
        *_required(tries=sa.Integer),
        sa.Index("deliveries_by_call", "call", "id"),
        sa.Index("deliveries_by_due", "due"),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("receiver", sa.Text),
        *_required(seen=sa.Double),
    )
    op.create_table(
        "orders",
        sa.Column("id", SERIAL, primary_key=True),
        _call(),
        *_required(worker=sa.Text),
        sa.Column("channel", sa.Integer),
        *_required(paused=sa.Boolean),
    )
    op.create_table(
        "claims",
        sa.Column("request", sa.BigInteger, primary_key=True, autoincrement=False),
        *_required(written=sa.Double),
    )
