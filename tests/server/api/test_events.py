from deployment import following, transaction, until
from serving import fetch, serving
from streamguard.server.store import queries, upkeep
from streamguard.server.store.writing import Worker


def test_events_cover_all_workers_and_can_be_of_one_call(detector, store, synthetic, genuine):
    with serving(detector, store=store) as first, serving(detector, store=store) as second:
        first.play("before", genuine)
        with following(second) as everything, following(second, "?call=two") as one_call:
            told = [first.play("one", synthetic), second.play("two", genuine)]
            pairs = until("summary", everything) + until("summary", everything)
            assert [event for _, event in pairs] == told[0] + told[1]
            assert until("summary", one_call) == pairs[len(told[0]) :]


def test_a_reader_goes_on_from_any_event_after_a_restart(detector, store, synthetic, monkeypatch):
    monkeypatch.setattr(queries, "EVENT_ROWS", 2)
    with serving(detector, store=store) as server, following(server) as events:
        server.play("c", synthetic)
        pairs = until("summary", events)
    with serving(detector, store=store) as server:
        for place, (number, _) in enumerate(pairs[:-1], 1):
            with following(server, last=number) as events:
                assert until("summary", events) == pairs[place:]
        monkeypatch.setattr(upkeep, "PASSING_S", -1)
        with transaction(store) as connection:
            upkeep.tidy(connection, Worker("any", None))
        with following(server, last=0) as events:
            assert until("summary", events) == [p for p in pairs if p[1]["type"] != "verdict"]


def test_an_id_from_another_store_misses_nothing_new_and_a_bad_one_is_refused(server, genuine):
    with following(server, last=10**12) as events:
        told = server.play("c", genuine)
        assert [event for _, event in until("summary", events)] == told
    status, text = fetch(f"{server.url}/events", headers={"Last-Event-ID": "abc"})
    assert status == 400 and "Last-Event-ID" in text
