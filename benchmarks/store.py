"""Look-ups and searches among many stored calls, and what the store adds to the cost of a call.

python benchmarks/store.py [STORED_CALLS] [LIVE_CALLS] [SECONDS]

It makes its own SQLite file and PostgreSQL cluster, each about 2.5 GB for a million calls.
"""

import asyncio
import json
import random
import sys
import time
from contextlib import asynccontextmanager, closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import streamguard
from common import speech
from streamguard.engine.pool import Pool
from streamguard.server.calls import Switchboard
from streamguard.server.config import CallSettings, Config, Secrets
from streamguard.server.service import running
from streamguard.server.store import schema
from streamguard.server.store.records import columns, first_key, new_key, terms_of, timestamp

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from deployment import PostgreSQL, transaction
from serving import serving

SPAN_S = 29 * 86_400
REQUESTS = 40
LABELS = {"genuine": 86, "uncertain": 10, "no_speech": 3, "spoof": 1}
STATES = {"ended": 99, "interrupted": 1}
PACKET, RATE = 160, 8000


def stored_calls(example, count):
    """Rows like a real two-leg call's, with their search terms. Ids and numbers do not repeat."""
    rng, first = random.Random(0), time.time() - SPAN_S
    labels, states = (rng.choices([*w], [*w.values()], k=count) for w in (LABELS, STATES))
    legs, rows, terms = json.dumps(example["legs"], separators=(",", ":")), [], []
    for number, (label, state) in enumerate(zip(labels, states, strict=True)):
        moment = first + SPAN_S * number / count
        record = example | {
            "source": f"call-{number}",
            "key": new_key(moment),
            "tags": {"ani": f"+1555{number:07}", "agent": f"desk-{number % 500}"},
            "label": label,
            "state": state,
            "alerted": label == "spoof",
            "legs": [],
        }
        row = columns(record) | {"ended": moment, "worker": ""}
        rows.append(tuple(row.values()))
        terms += terms_of(record)
    return list(row), rows, legs, np.array(terms)


def fill(store, names, rows, legs, terms):
    """In bulk, with the indexes built afterwards."""
    at = names.index("record")
    whole = ((*r[:at], r[at].replace('"legs":[]', f'"legs":{legs}'), *r[at + 1 :]) for r in rows)
    order, each = np.argsort(terms, kind="stable"), len(terms) // len(rows)
    owners = (rows[number][0] for number in (order // each).tolist())
    tables = {
        "calls": (names, whole),
        "terms": (["term", "call"], zip(terms[order].tolist(), owners, strict=True)),
    }
    indexes = schema.calls.indexes | schema.terms.indexes
    with transaction(store) as connection:
        cursor, is_sqlite = connection.connection.cursor(), connection.dialect.name == "sqlite"
        if is_sqlite:
            for setting in ("foreign_keys = OFF", "journal_mode = OFF", "cache_size = -500000"):
                cursor.execute(f"PRAGMA {setting}")
        else:
            cursor.execute("SET session_replication_role = replica; SET statement_timeout = 0")
            cursor.execute("SET idle_in_transaction_session_timeout = 0")
        for index in indexes:
            index.drop(connection)
        for table, (fields, values) in tables.items():
            target = f"{table} ({', '.join(fields)})"
            if is_sqlite:
                cursor.executemany(
                    f"INSERT INTO {target} VALUES ({','.join('?' * len(fields))})", values
                )
            else:
                with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                    for value in values:
                        copy.write_row(value)
        for index in indexes:
            index.create(connection)
        if not is_sqlite:
            cursor.execute("ANALYZE")  # as its autovacuum would have


def time_requests(server, count):
    rng = random.Random(1)

    def moment():
        return time.time() - rng.uniform(0, SPAN_S)

    requests = {
        "look-up": lambda: f"/call-{rng.randrange(count)}",
        "newest page": lambda: "",
        "any later page": lambda: f"?cursor={first_key(moment()):0<24}",
        "until a time": lambda: f"?until={timestamp(moment())}",
        "alerted": lambda: f"?alerted=true&until={timestamp(moment())}",
        "by label and state": lambda: (
            f"?label=uncertain&state=interrupted&until={timestamp(moment())}"
        ),
        "by number": lambda: f"?tag=ani:1555{rng.randrange(count):07}",
        "an agent's alerts": lambda: f"?tag=agent:desk-{rng.randrange(500)}&alerted=true",
        "an agent's spoofs": lambda: f"?tag=agent:desk-{rng.randrange(500)}&label=spoof",
        "no match": lambda: "?label=genuine&alerted=true",
        "none live": lambda: "?label=uncertain&state=live",
        "live": lambda: "?state=live",
        "to review": lambda: "?alerted=true&reviewed=false",
    }
    with closing(HTTPConnection(*server.addresses["websocket"])) as client:
        for name, path in requests.items():
            times = []
            for _ in range(REQUESTS):
                began = time.perf_counter()
                client.request("GET", f"/calls{path()}")
                (reply := client.getresponse()).read()
                times.append(1000 * (time.perf_counter() - began))
                assert reply.status == 200
            median, tail = np.percentile(times, (50, 95))
            print(
                f"  {name:20} median {median:5.1f} ms, 95th percentile {tail:5.1f} ms", flush=True
            )


@asynccontextmanager
async def switchboard(detector, store, calls):
    """`--store none` still has tables in memory, so the baseline has no recorder at all."""
    if store:
        async with running(
            detector, Config(store=store, limits={"calls": calls}), Secrets()
        ) as service:
            yield service.board
    else:
        async with Pool(detector) as pool:
            yield Switchboard(pool, detector, CallSettings(limits={"calls": calls}))


async def cpu_seconds_of_calls(detector, store, count, seconds):
    """Real-time calls, handed straight to the session layer: sockets would flatter the ratio."""
    packets = speech(seconds, RATE).reshape(-1, PACKET)
    async with switchboard(detector, store, count) as board:
        began, start = time.process_time(), time.monotonic()
        tags = ({"ani": f"+1556{n:07}", "agent": f"desk-{n}"} for n in range(count))
        calls = [board.open(f"live-{n}", "rtp", tags=own) for n, own in enumerate(tags)]
        legs = [call.leg(0, RATE) for call in calls]
        for number, leg in enumerate(legs):  # real calls do not all complete a block at once
            leg.gap(PACKET * (number % 25), lost=False)
        for number, packet in enumerate(packets):
            for leg in legs:
                leg.audio(packet)
            await asyncio.sleep(start + number * PACKET / RATE - time.monotonic())
        await asyncio.gather(*(call.end() for call in calls))
        return time.process_time() - began


def main(stored=1_000_000, live=100, seconds=10):
    torch.set_num_threads(1)
    detector = streamguard.load(compute="cpu")
    with serving(detector) as server:
        server.play("example", *[speech(5, 16_000)] * 2)
        example = server.get("/calls/example")
    del example["review"]
    made = stored_calls(example, stored)
    (cluster := PostgreSQL()).start("-c max_wal_size=8GB -c maintenance_work_mem=512MB")
    try:
        with TemporaryDirectory() as folder:
            stores = {
                "SQLite": f"sqlite:///{folder}/calls.db",
                "PostgreSQL": cluster.new_database(),
            }
            for store in stores.values():
                fill(store, *made)
            del made
            for name, store in stores.items():
                print(f"{name}, {stored:,} calls, over HTTP")
                with serving(detector, store=store) as server:
                    time_requests(server, stored)
            costs = {name: [] for name in ("no store", *stores)}
            for name in [*costs] * 3:
                run = cpu_seconds_of_calls(detector, stores.get(name), live, seconds)
                costs[name].append(1000 * asyncio.run(run) / (live * seconds))
    finally:
        cluster.remove()
    print(f"The worker's CPU time for a second of a call, in {live} calls of {seconds} s")
    for name, own in costs.items():
        added = 100 * (np.median(own) / np.median(costs["no store"]) - 1)
        spread = f"{min(own):.2f} to {max(own):.2f}"
        print(f"  {name:20} {np.median(own):.2f} ms ({spread}), {added:+.1f} %")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
