"""A database that is slow, full or gone, and workers that are killed."""

import random
import signal
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from websockets import ConnectionClosed

from deployment import following, transaction, until, writes_blocked
from serving import send, serving, told, wait_until
from streamguard.server.store import database, recorder, upkeep

SECRETS = {"webhook_secret": "s"}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(recorder, "RETRY_S", 0.1)


def assert_scoring_goes_on(server, synthetic):
    with following(server) as events:
        *_, summary = heard = server.play("meanwhile", synthetic)
        assert summary["label"] == "spoof"
        assert [e["stored"] for e in heard if e["type"] != "verdict"] == [False, False]
        assert until("alert", events)[-1][0] is None
    assert server.ask("/healthz") == (200, "store unavailable\n")
    assert "streamguard_store_up 0.0" in server.get("/metrics")
    assert server.find("error", "store")


def assert_nothing_was_lost(server, receiver):
    assert receiver.wait(2)[-2:] == [("meanwhile", "alert"), ("meanwhile", "summary")]
    wait_until(lambda: server.ask("/healthz") == (200, "ok\n"))
    call = server.get("/calls/meanwhile")
    assert (call["state"], len(call["alerts"])) == ("ended", 1)


def test_a_slow_database(detector, store, receiver, synthetic):
    with serving(detector, SECRETS, store=store, webhook=receiver.url) as server:
        with writes_blocked(store):
            assert_scoring_goes_on(server, synthetic)
        assert_nothing_was_lost(server, receiver)


def test_an_absent_database(detector, postgresql, receiver, synthetic):
    with serving(
        detector, SECRETS, store=postgresql.new_database(), webhook=receiver.url
    ) as server:
        postgresql.stop()
        try:
            assert_scoring_goes_on(server, synthetic)
            status, reply = server.ask("/calls")
            assert status == 503 and "the store failed" in reply["message"]
        finally:
            postgresql.start()
        assert_nothing_was_lost(server, receiver)


def test_a_full_database(detector, receiver, synthetic, monkeypatch):
    steps = database.ON_CONNECT["sqlite"]
    with serving(detector, SECRETS, webhook=receiver.url, keep_audio="alerts") as server:
        monkeypatch.setitem(database.ON_CONNECT, "sqlite", (*steps, "PRAGMA max_page_count = 1"))
        server.board.recorder.database.close()  # new connections have the limit
        assert_scoring_goes_on(server, synthetic)
        assert "full" in server.find("error", "store")[0]["message"]
        monkeypatch.setitem(database.ON_CONNECT, "sqlite", steps)
        wait_until(lambda: server.board.recorder.database.close() or receiver.taken)
        assert_nothing_was_lost(server, receiver)


def test_a_long_outage_gives_up_calls_without_alerts_first(
    detector, tmp_path, synthetic, monkeypatch
):
    monkeypatch.setattr(recorder, "MOST_WAITING", 1)
    with serving(detector, store=(store := f"sqlite:///{tmp_path}/calls.db")) as server:
        with writes_blocked(store):
            server.loop.call_soon_threadsafe(server.board.report, "any", "something to write")
            server.wait("error", "store")
            for name in ("kept", "given up"):
                server.play(name, np.zeros(800, np.float32))
            for name in ("alerted", "one too many"):
                server.play(name, synthetic)
        wait_until(lambda: server.ask("/healthz") == (200, "ok\n"))
        wait_until(lambda: server.sources() == ["alerted", "kept"])
        assert 'unsent_events_total{output="store"} 3.0' in server.get("/metrics")


def test_only_a_dead_workers_calls_are_interrupted(detector, store, workers, genuine, monkeypatch):
    monkeypatch.setattr(upkeep, "ROUND_S", 0.1)
    monkeypatch.setattr(recorder, "HEARTBEAT_S", 0)
    doomed = workers.start(store)
    with (
        serving(detector, store=store) as server,
        server.call("own") as own,
        doomed.call("c") as call,
    ):
        for each in (own, call):
            send(each, genuine)
        wait_until(lambda: len(server.sources("state=live&label=genuine")) == 2)
        known = server.get("/calls/c")["legs"][0]
        doomed.stop(signal.SIGKILL)
        with transaction(store) as connection:  # as if the time had passed
            others = f"id != '{server.board.recorder.worker.id}'"
            connection.exec_driver_sql(f"UPDATE workers SET seen = seen - 25 WHERE {others}")
        wait_until(lambda: server.sources("state=live") == ["own"])
        (leg,) = (record := server.get("/calls/c"))["legs"]
    assert (record["state"], record["label"], leg["reason"]) == (
        "interrupted",
        "uncertain",
        "lost_audio",
    )
    assert leg["speech_s"] >= known["speech_s"] and leg["spoof_score"] < 0


def test_no_announced_alert_is_lost_over_20_kills(
    detector, store, workers, receiver, synthetic, monkeypatch
):
    rng, announced, settings = random.Random(14), [], {"store": store, "webhook": receiver.url}
    monkeypatch.setattr(upkeep, "DEAD_S", 0)
    monkeypatch.setattr(upkeep, "ROUND_S", 0.1)
    receiver.answer = lambda event: (rng.choice([204, 500]), {})
    for number in range(20):
        worker = workers.start(secrets=SECRETS, **settings)
        with ExitStack() as stack:
            calls = [stack.enter_context(worker.call(f"{number}-{n}")) for n in range(2)]
            for call in calls:
                send(call, synthetic[: 16_000 * 4])
            # Half the kills follow an alert at once, and the rest fall around one.
            if number % 2:
                announced.append(told(calls[0], "alert"))
            else:
                told(calls[0], "verdict")
                time.sleep(rng.uniform(0, 0.1))
            worker.stop(signal.SIGKILL)
            for call in calls:
                with suppress(ConnectionClosed):
                    while True:
                        announced.append(told(call, "alert"))
        announced += worker.printed("alert")
    # One that waited 2 s for a busy disk says that it is not stored.
    alerts = {(a["key"], a["end_s"]) for a in announced if a.get("stored", True)}
    assert len(alerts) >= 10
    receiver.answer = lambda event: (204, {})
    with transaction(store) as connection:
        connection.exec_driver_sql("UPDATE deliveries SET due = 0")  # as once the leases are over
    with serving(detector, SECRETS, **settings) as server:
        wait_until(lambda: not server.sources("state=live"))
        calls = server.get("/calls")["calls"]
        assert alerts <= {(c["key"], a["end_s"]) for c in calls for a in c["alerts"]}
        assert {call["state"] for call in calls} == {"interrupted"}
        assert all(c["legs"][0]["speech_s"] >= 1.5 for c in calls if c["alerted"])

        def delivered(kind, *names):
            return {tuple(e[n] for n in names) for e in receiver.taken if e["type"] == kind}

        wait_until(
            lambda: delivered("error", "key", "state") == {(c["key"], "interrupted") for c in calls}
        )
        assert alerts <= delivered("alert", "key", "end_s")
