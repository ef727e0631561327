"""The webhook's queue. Only the oldest delivery of each call can be taken."""

from typing import NamedTuple

import sqlalchemy as sa

from streamguard.server.store.database import clock
from streamguard.server.store.schema import deliveries

LEASE_S = 15  # after which another worker may try
RETRYING_S = 24 * 3600


class Delivery(NamedTuple):
    id: int
    call: str
    body: str
    tries: int
    age_s: float


def take(connection: sa.Connection, receiver: str, most: int) -> list[Delivery]:
    now, own, earlier = clock(connection), deliveries.c, deliveries.alias().c
    is_first = ~sa.exists().where(earlier.call == own.call, earlier.id < own.id)
    ready = sa.select(own.id).where(own.due <= now, own.receiver == receiver, is_first)
    # New events go before a backlog of retries.
    if not (ids := connection.scalars(ready.order_by(own.due.desc()).limit(most)).all()):
        return []
    leasing = deliveries.update().where(own.id.in_(ids), own.due <= now).values(due=now + LEASE_S)
    taken = connection.execute(
        leasing.returning(own.id, own.call, own.body, own.tries, own.written)
    )
    return [Delivery(row.id, row.call, row.body, row.tries, now - row.written) for row in taken]


def remove(connection: sa.Connection, delivery: Delivery) -> None:
    connection.execute(deliveries.delete().where(deliveries.c.id == delivery.id))


def postpone(connection: sa.Connection, delivery: Delivery, wait_s: float) -> None:
    """The call's later deliveries wait too, so that `take` need not look at them."""
    own = deliveries.c
    tries = own.tries + sa.case((own.id == delivery.id, 1), else_=0)
    later = deliveries.update().where(own.call == delivery.call)
    connection.execute(later.values(due=clock(connection) + wait_s, tries=tries))


def waiting(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(deliveries)).scalar_one()
