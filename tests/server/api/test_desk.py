"""The routes under /calls, on both databases."""

import io
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote

import jsonschema
import numpy as np
import openapi_spec_validator
import pytest
import soundfile
from websockets import InvalidStatus

from deployment import everything_in
from serving import send, serving, told, wait_until

QUIET = np.zeros(800, np.float32)


def refuse(server, call_id, **tags):
    """The quickest way to a record."""
    server.loop.call_soon_threadsafe(server.board.refuse, call_id, "sip", "no room", tags)
    server.wait("error", call_id)
    wait_until(lambda: server.ask(f"/calls/{quote(call_id, errors='ignore')}")[0] == 200)
    time.sleep(0.002)  # times are given to the millisecond


def test_a_call_is_found_with_all_that_was_said_of_it(desk, detector, synthetic, genuine):
    before = time.time()
    events = desk.play("first", synthetic, genuine, ani="+1555", agent="4")
    call = desk.get("/calls/first")
    assert before - 0.001 <= datetime.fromisoformat(call["started_at"]).timestamp() <= time.time()
    assert call["started_at"].endswith("Z") and call["ended_at"] >= call["started_at"]
    names = ("state", "protocol", "model", "label", "alerted", "review")
    assert [call[n] for n in names] == ["ended", "websocket", detector.version, "spoof", True, None]
    assert [(leg["role"], leg["label"]) for leg in call["legs"]] == [
        ("caller", "spoof"),
        ("agent", "genuine"),
    ]
    (alert,) = (event for event in events if event["type"] == "alert")
    assert call["tags"] == alert["tags"] == {"ani": "+1555", "agent": "4"}
    assert desk.sources("tag=ani:1555") == ["first"]
    assert alert | call["alerts"][0] == alert | {"audio_from_s": None}
    assert desk.ask("/calls/first/audio/0")[0] == 404
    for leg, stored in zip(call["legs"], desk.get("/calls/first/timeline")["legs"], strict=True):
        *verdicts, summary = (e for e in events if e["channel"] == leg["channel"] and e != alert)
        assert all(summary[name] == leg[name] for name in leg.keys() & summary.keys())
        assert [(v["label"], v["spoof_score"]) for v in stored["verdicts"]] == [
            (v["label"], pytest.approx(v["spoof_score"], abs=0.006)) for v in verdicts
        ]
    assert {(e["model"], e["key"]) for e in events} == {(detector.version, call["key"])}


def test_a_long_timeline_is_whole(server):
    with server.call("long") as call:
        for seconds in (13, 13, 17):
            send(call, np.zeros(seconds * 16_000, np.float32))
            told(call, "verdict")
            server.ask("/calls/long/resume", {})  # has it stored
    server.wait("summary")
    (leg,) = server.get("/calls/long/timeline")["legs"]
    assert [verdict["end_s"] for verdict in leg["verdicts"]] == [n / 2 for n in range(1, 87)]


def test_two_calls_with_one_id_stay_apart(desk, synthetic, genuine):
    first, second = (desk.play("a/b c", voice)[-1] for voice in (synthetic, genuine))
    for name, label in (("a%2Fb%20c", "genuine"), ("a/b%20c", "genuine"), (first["key"], "spoof")):
        assert desk.get(f"/calls/{name}")["label"] == label
    assert [call["key"] for call in desk.get("/calls")["calls"]] == [second["key"], first["key"]]


def test_search(desk, synthetic, genuine):
    desk.play("fake", synthetic)
    desk.play("real", genuine)
    for number in range(3):
        refuse(desk, f"r{number}", ani=f"+44 20 {number}", agent="Desk" if number else "other")
    desk.ask("/calls/real/review", {"truth": "genuine"})
    middle = desk.get("/calls/r1")["started_at"]
    for query, expected in {
        "": "r2 r1 r0 real fake",
        "alerted=true": "fake",
        "alerted=false&state=ended": "real",
        "label=genuine": "real",
        "label=spoof&reviewed=false": "fake",
        "reviewed=true": "real",
        "state=refused&limit=2": "r2 r1",
        "state=live": "",
        f"since={middle}": "r2 r1",
        f"until={middle.replace('Z', '+00:00')}&since=1900-01-01": "r0 real fake",
        "tag=agent:desk": "r2 r1",
        "tag=agent=Desk&tag=ani:+44201": "r1",
        "tag=%2B44200": "r0",
        "tag=ani:desk": "",
        "tag=real": "real",
    }.items():
        assert desk.sources(query) == expected.split(), query
    pages, cursor = [], ""
    while cursor is not None:
        page = desk.get(f"/calls?limit=2&cursor={cursor}")
        pages.append([call["source"] for call in page["calls"]])
        refuse(desk, f"meanwhile {len(pages)}")
        cursor = page["next"]
    assert pages == [["r2", "r1"], ["r0", "real"], ["fake"]]


def test_ids_tags_and_notes_stay_text(desk):
    text = "'; DROP TABLE calls; --\0%_\\{}\n\U0001f4de"
    refuse(desk, text, **{text: text, "half": "\ud800"})
    path = f"/calls/{quote(text, safe='')}"
    assert desk.ask(f"{path}/review", {"truth": "spoof", "note": text})[0] == 200
    call = desk.get(path)
    assert (call["source"], call["review"]["note"]) == (text, text)
    assert call["tags"] == {text: text, "half": "\ud800"}
    assert desk.sources(f"tag={quote(text)}") == [text] and desk.sources("tag=%25") == []


def test_bad_input_gets_one_clear_message(server):
    refuse(server, "c")
    for path, body, status, words in [
        ("/calls?cursor=abc", None, 400, "cursor: it is not the `next`"),
        ("/calls?limit=501", None, 400, "limit: Input should be less than or equal to 500"),
        ("/calls?label=fake", None, 400, "'genuine', 'spoof'"),
        ("/calls?since=yesterday", None, 400, "since: "),
        ("/calls?alert=true", None, 400, "alert: unknown key"),
        ("/calls/c?wait=nan", None, 400, "wait: "),
        ("/calls/other", None, 404, "no call has this id"),
        ("/calls/other/review", {"truth": "spoof"}, 404, "no call has this id"),
        ("/calls/c/review", b"\xff{", 400, "not JSON"),
        ("/calls/c/review", b"[" * 30_000, 400, "not JSON"),
        ("/calls/c/review", [], 400, "not a JSON object"),
        ("/calls/c/review", {"truth": "maybe"}, 400, "truth: "),
        ("/calls/c/review", {"truth": "spoof", "note": "x" * 2001}, 400, "at most 2000"),
        ("/calls/c/review", {"note": "x" * 40_000}, 413, "32768"),
        ("/calls/c/pause", {"channel": 0, "role": "agent"}, 400, "not both"),
        ("/calls/c/pause", b"", 409, "refused, not live"),
    ]:
        actual, reply = server.ask(path, body)
        assert actual == status and words in (reply if status == 413 else reply["message"]), path
    assert server.get("/calls/c")["review"] is None


def test_a_long_poll_returns_on_each_change_at_another_worker(detector, store, synthetic):
    with (
        serving(detector, store=store) as first,
        serving(detector, store=store) as second,
        ThreadPoolExecutor() as threads,
    ):

        def after(action):
            polling = threads.submit(second.get, "/calls/c?wait=50")
            time.sleep(0.5)
            assert not polling.done()
            action()
            return polling.result(40)

        with first.call("c") as call:
            assert after(lambda: send(call, QUIET))["label"] == "no_speech"
            assert second.get("/calls/c?wait=0.1")["state"] == "live"
            assert after(lambda: send(call, synthetic))["label"] != "no_speech"
            wait_until(lambda: second.get("/calls/c")["legs"][0]["duration_s"] > 6)
            assert after(call.close)["state"] == "ended"
        assert threads.submit(second.get, "/calls/c?wait=50").result(40)["label"] == "spoof"


def test_a_paused_leg_is_not_scored_whichever_worker_is_asked(detector, store, synthetic, genuine):
    with serving(detector, store=store) as first, serving(detector, store=store) as second:
        with first.call("c", channels=2) as call:
            send(call, QUIET, QUIET)
            wait_until(lambda: second.sources("state=live"))
            assert second.ask("/calls/c/pause", {"role": "agent"})[0] in (200, 202)
            wait_until(
                lambda: [leg["paused"] for leg in second.get("/calls/c")["legs"]] == [False, True]
            )
            send(call, genuine, synthetic)
            call.ping().wait()  # the audio has been read
            status, resumed = first.ask("/calls/c/resume", b"")
            assert status == 200 and not resumed["legs"][1]["paused"]
            send(call, genuine, genuine)
        first.wait("summary", count=2)
        record = second.get("/calls/c")
    caller, agent = record["legs"]
    assert not record["alerted"] and (agent["label"], agent["heard_fraction"]) == ("genuine", 1)
    assert agent["duration_s"] == caller["duration_s"]
    assert agent["paused_s"] == pytest.approx(min(genuine.size, synthetic.size) / 16_000, abs=0.01)


def test_legs_caller_leaves_our_own_synthetic_prompts_alone(detector, synthetic, genuine):
    with serving(detector, legs="caller") as server:
        assert {event["role"] for event in server.play("c", genuine, synthetic)} == {"caller"}
        call = server.get("/calls/c")
    assert (call["label"], call["alerted"], len(call["legs"])) == ("genuine", False, 1)


def test_the_agents_voice_does_not_clear_a_silent_caller(server, genuine):
    server.play("c", np.zeros_like(genuine), genuine)
    assert server.get("/calls/c")["label"] == "no_speech"


def test_refused_and_cut_off_calls_are_kept_under_their_own_ids(detector, genuine):
    with serving(detector, limits={"calls": 1}) as server, server.call("early") as early:
        with server.call("cut") as cut:
            send(cut, genuine)
            told(cut, "verdict")
            with pytest.raises(InvalidStatus, match="503"):
                server.call("late", ani="555", token="secret").__enter__()
            send(early, QUIET)
            server.wait("error", "early")
            cut.send(b"\xff" * 4)  # not a number
            server.wait("summary", "cut")
        calls = {name: server.get(f"/calls/{name}") for name in ("early", "late", "cut")}
        assert 'unscreened_calls_total{state="refused"} 2.0' in server.get("/metrics")
    assert [(call["state"], call["label"]) for call in calls.values()] == [
        ("refused", None),
        ("refused", None),
        ("interrupted", "uncertain"),
    ]
    assert calls["late"]["tags"] == {"ani": "555"} and "full" in calls["late"]["message"]
    assert "nan" in calls["cut"]["message"]


def test_kept_audio_is_the_stretch_around_the_alert(detector, store, synthetic, genuine):
    voice = np.concatenate([np.tile(genuine, 3), np.tile(synthetic, 3)]).clip(-1, 1)
    with serving(detector, store=store, keep_audio="alerts") as server:
        server.play("c", voice)
        alert = server.get("/calls/c")["alerts"][0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{server.url}/calls/c/audio/0") as reply:
            kept, rate = soundfile.read(io.BytesIO(reply.read()))
    assert (rate, alert["audio_from_s"]) == (16_000, alert["end_s"] - 10)
    start = round(alert["audio_from_s"] * rate)
    np.testing.assert_allclose(kept, voice[start : start + 15 * rate], atol=2**-15)


def test_a_deleted_call_leaves_nothing(detector, store, synthetic, tmp_path):
    with serving(detector, store=store, keep_audio="alerts") as server:
        refuse(server, "another")
        with server.call("forget-me") as call:
            send(call, synthetic)
            told(call, "alert")
            assert server.ask("/calls/forget-me", method="DELETE")[0] == 409
        (summary,) = server.wait("summary")
        assert server.ask("/calls/forget-me", method="DELETE")[0] == 204
        assert server.sources() == ["another"]
        rows = everything_in(store)
        assert "another" in rows and "forget-me" not in rows and summary["key"] not in rows
    assert not any(b"forget-me" in file.read_bytes() for file in tmp_path.iterdir())


def test_store_none_knows_only_live_calls(detector, synthetic, receiver):
    with serving(detector, {"webhook_secret": "s"}, store="none", webhook=receiver.url) as server:
        with server.call("c") as call:
            send(call, synthetic)
            told(call, "alert")
            assert server.get("/calls/c")["alerted"] and server.sources() == ["c"]
        assert receiver.wait(2) == [("c", "alert"), ("c", "summary")]
        assert server.ask("/calls/c")[0] == 404
        assert server.sources() == server.sources("state=ended") == []


def test_rates_count_reviews_by_model(desk, detector, synthetic, genuine):
    refuse(desk, "unheard")
    desk.ask("/calls/unheard/review", {"truth": "spoof"})
    for voice, truth in [
        (synthetic, "spoof"),
        (synthetic, "genuine"),
        (genuine, "genuine"),
        (QUIET, "spoof"),
        (QUIET, "spoof"),
    ]:
        desk.play("c", voice)
        desk.ask("/calls/c/review", {"truth": "spoof", "note": "to be replaced"})
        assert desk.ask("/calls/c/review", {"truth": truth})[1]["review"]["truth"] == truth
    counts = {"genuine": 2, "false_alarms": 1, "spoof": 3, "caught": 1}
    rates = {"false_alarm_rate": 0.5, "catch_rate": 1 / 3}
    assert desk.get("/rates")["models"] == [{"model": detector.version} | counts | rates]


def test_the_openapi_document_is_valid_and_true(server, synthetic, genuine):
    openapi_spec_validator.validate(document := server.get("/openapi.json"))
    refuse(server, "refused")
    server.play("c", synthetic, genuine)
    server.ask("/calls/c/review", {"truth": "spoof"})
    schemas = document["components"]["schemas"]
    for path in ("/calls", "/calls/{id}", "/calls/{id}/timeline", "/rates"):
        reply = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]
        jsonschema.validate(server.get(path.format(id="c")), document | reply["schema"])
    call = server.get("/calls/c")
    for name, example in (("Call", call), ("Leg", call["legs"][0]), ("Alert", call["alerts"][0])):
        assert example.keys() <= schemas[name]["properties"].keys()
