"""The console, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from deployment import everything_in, haproxy, writes_blocked
from serving import send, serving, told

SCRIPT = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def patience():
    expect.set_options(timeout=60_000)


def ids(page, within="main"):
    return page.locator(f"{within} a.row .id .name")


def test_every_call_and_alert_is_seen_through_haproxy_after_a_reload_and_a_restart(
    page, workers, postgresql, synthetic, genuine
):
    store, secrets = postgresql.new_database(), {"token": "t"}
    both = [workers.start(store, secrets) for _ in range(2)]

    def expect_all():
        expect(page.get_by_role("status")).to_have_text("Connected")
        expect(page.locator(".alerted .id .name")).to_have_text(["live fake", "fake 1", "fake 0"])
        expect(page.locator("a.row:not(.alerted) .id .name")).to_have_text(["real 1", "real 0"])

    with haproxy(*both, token="t") as front:
        page.goto(f"{front.url}/?token=t")
        for name, voice in (("fake", synthetic), ("real", genuine)):
            for number in range(2):
                front.play(f"{name} {number}", voice)
        with front.call("live fake") as call:
            send(call, synthetic)
            told(call, "alert")
            expect_all()
            page.reload()
            expect_all()
            for worker in both:
                worker.stop()
        assert all(worker.printed("summary") for worker in both)
        expect(page.get_by_role("alert")).to_contain_text("Not connected")
        for worker in both:
            workers.start(store, secrets, websocket=worker.address)
        expect(page.locator("a.row", has_text="live fake")).to_contain_text("Interrupted")
        expect_all()
        page.reload()
        expect_all()


def test_alerted_calls_come_first_and_stay_marked(page, server, synthetic, genuine):
    page.goto(server.url)
    expect(page.locator("#welcome")).to_contain_text("play_call.py")
    with server.call(SCRIPT, channels=2) as fake, server.call(SCRIPT) as twin:
        send(fake, synthetic, genuine)
        told(fake, "alert")
        for call in server.board.calls:
            server.loop.call_soon_threadsafe(call.tag, {"ani": SCRIPT, "agent": "desk 4"})
        send(fake, np.tile(genuine, 4), np.tile(genuine, 4))
        send(twin, genuine)
        expect(ids(page, "#now")).to_have_text([SCRIPT] * 2)
        first, second = page.locator("#now a.row").all()
        expect(first.locator(".length")).to_have_text("0:26")
        expect(first.locator(".marks .badge")).to_have_text(["Alert", "Live"])
        expect(first.locator(".caller")).to_contain_text(SCRIPT)
        expect(first.locator(".agent")).to_contain_text("desk 4Genuine")
        expect(second.locator(".marks .badge")).to_have_text(["Live"])
        first.click()
        page.get_by_role("button", name="Pause scoring").last.click()
        expect(page.locator(".leg button")).to_have_text(["Pause scoring", "Resume scoring"])


def test_a_call_is_found_heard_reviewed_and_deleted(page, detector, synthetic, genuine):
    with serving(detector, keep_audio="alerts") as server:
        server.play("fake", synthetic)
        server.play("real", genuine)
        page.goto(server.url)
        page.get_by_role("link", name="History").click()
        expect(ids(page, "#results")).to_have_text(["real", "fake"])
        page.get_by_label("Find").fill("FAKE")
        page.get_by_label("To", exact=True).fill(
            page.evaluate("new Date().toLocaleDateString('sv')")
        )
        page.get_by_role("button", name="Search").click()
        page.reload()
        expect(ids(page)).to_have_text(["fake"])
        ids(page).click()
        expect(page.locator(".chart .run.spoof")).to_be_visible()
        expect(page.locator("audio")).to_have_js_property("readyState", 4)
        assert page.locator("audio").evaluate("a => a.duration") > 4
        page.get_by_label("Note").fill(SCRIPT)
        page.get_by_role("button", name="It was genuine").click()
        expect(page.locator("#reviewed")).to_contain_text("Reviewed: genuine")
        page.reload()
        expect(page.get_by_label("Note")).to_have_value(SCRIPT)
        page.get_by_role("link", name="Accuracy").click()
        expect(page.locator(".tile").first).to_contain_text("100 %1 of 1")
        page.goto(f"{server.url}/#/calls/real")
        page.evaluate("() => { window.confirm = () => true }")
        page.get_by_role("button", name="Delete this call").click()
        expect(ids(page)).to_have_text(["fake"])


def test_lost_audio_and_refusals_are_explained_on_a_tablet(page, server, genuine):
    page.set_viewport_size({"width": 768, "height": 1024})
    with server.call("gappy" * 50) as call:
        send(call, genuine)
        told(call, "verdict")
        (live,) = server.board.calls
        server.loop.call_soon_threadsafe(lambda: live.leg(0, 16_000).gap(80_000, cause="a cable"))
    server.loop.call_soon_threadsafe(server.board.refuse, "late", "sip", "the server is full")
    server.wait("summary")
    for place, words in [
        ("", "some of the audio was lost"),
        ("history", "Not screened"),
        (
            f"calls/{live.key}",
            re.compile(r"because some of the audio was lost.*49 % .* \(a cable\)"),
        ),
        ("calls/late", "This call was not screened. The server is full."),
        ("calls/other", "Call not found"),
    ]:
        page.goto(f"{server.url}/#/{place}")
        expect(page.locator("main")).to_contain_text(words)
        assert page.evaluate("document.documentElement.scrollWidth") == 768


@pytest.mark.parametrize(
    "fault, words",
    [
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=503, body="<html>"), "status 503"),
        (lambda route: None, "not answering"),
    ],
    ids=["dropped", "503", "hung"],
)
def test_it_says_when_it_is_not_connected_and_catches_up(page, server, synthetic, fault, words):
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("Connected")
    page.route("**/calls?*", fault)
    server.play("missed", synthetic)
    expect(page.get_by_role("alert")).to_contain_text(words)
    expect(page.get_by_role("status")).to_have_text("Not connected")
    page.unroute_all(behavior="ignoreErrors")
    expect(ids(page, "#to-review")).to_have_text(["missed"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_it_says_when_the_store_takes_nothing_new(page, detector, tmp_path):
    with serving(detector, store=(store := f"sqlite:///{tmp_path}/calls.db")) as server:
        page.goto(server.url)
        with writes_blocked(store):
            expect(page.get_by_role("alert")).to_contain_text("cannot write to its database")
        expect(page.get_by_role("status")).to_have_text("Connected")


def test_signing_in_and_a_microphone_test_that_leaves_no_trace(page, detector, receiver, tmp_path):
    store, secrets = f"sqlite:///{tmp_path}/calls.db", {"token": "t", "webhook_secret": "s"}
    with serving(detector, secrets, store=store, webhook=receiver.url) as server:
        page.goto(f"{server.url}/#/history")
        page.get_by_label("Access token").fill("wrong")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("alert")).to_have_text("That token is not right.")
        page.get_by_label("Access token").fill(" t ")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("History")
        page.get_by_role("button", name="Test my microphone").click()
        expect(page.get_by_role("dialog").locator(".badge")).to_have_text(["Test", "Spoof"])
        page.get_by_role("button", name="Stop the test").click()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Access token")).to_be_visible()
    assert not server.events and not receiver.attempts
    assert "websocket" not in everything_in(store) and "verdict" not in everything_in(store)
