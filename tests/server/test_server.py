"""Limits, outputs and operation, and that one bad call harms no other."""

import hmac
import http.server
import json
import os
import re
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from helpers import COMMAND, GENUINE, ROOT, SYNTHETIC, parse, require
from serving import fetch, serving, wait_until
from streamguard.engine import pool
from streamguard.server import outbox, webhooks

FLOATS = "/stream?rate=16000&encoding=f32le&call_id="


def closing_reason(call):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            call.recv(30)
    return closed.value.rcvd


def test_bad_calls_harm_no_other(detector, genuine):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        webhook = f"http://127.0.0.1:{dead.getsockname()[1]}"
        with (
            serving(detector, {"webhook_secret": "s"}, webhook=webhook) as server,
            ExitStack() as stack,
        ):
            good = stack.enter_context(server.connect(FLOATS + "good"))
            good.send(genuine[:40_000].tobytes())
            stalled = stack.enter_context(socket.create_connection(server.addresses["websocket"]))
            stalled.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            for _ in range(3000):  # far more than its buffers hold
                server.loop.call_soon_threadsafe(server.board.report, "filler", "x" * 5000)
            for path, message, cause in [
                ("/twilio", "{", "malformed"),
                ("/twilio", b"\0", "no binary"),
                ("/genesys", b"\0", "before a call"),
                ("/stream", b"\0\0", "rate is not known"),
                ("/stream?rate=16", b"\0\0", "sample rate 16"),
                (FLOATS + "nan", b"\xff" * 4, "nan"),
                (FLOATS + "x" * 300, bytes(4), "300 characters"),
            ]:
                with server.connect(path) as bad:
                    bad.send(message)
                    assert cause in closing_reason(bad).reason
            with server.connect(FLOATS + "half") as half:
                half.send(bytes(400))
                half.socket.shutdown(socket.SHUT_WR)
                server.wait("summary", "half")
            with socket.create_connection(server.addresses["audiosocket"]) as stray:
                stray.sendall(b"GET / HTTP/1.1\r\n\r\n")
                server.wait("error", "audiosocket")
            good.send(genuine[40_000:].tobytes())
            good.send('{"type": "end"}')
            server.assert_verdicts("good", list(detector.scan(GENUINE)))


def test_limits_refuse_with_a_reason(detector, genuine, monkeypatch):
    limits = {
        "calls": 1,
        "message_bytes": 40_000,
        "burst_s": 1,
        "start_s": 0.5,
        "upload_bytes": 99_000,
        "upload_s": 3,
    }
    with serving(detector, limits=limits) as server:
        with server.connect(FLOATS + "first") as first:
            first.send(bytes(32_000))
            server.wait("verdict", "first")
            with pytest.raises(InvalidStatus, match="503"):
                server.connect("/twilio").__enter__()
            assert fetch(f"{server.url}/healthz") == (503, "full\n")
            first.send(bytes(40_001))
            assert closing_reason(first).code == 1009
        wait_until(lambda: not server.board.calls)
        with server.connect("/stream?rate=8000&encoding=mulaw") as hasty:
            hasty.send(bytes(39_000))
            assert "real time" in closing_reason(hasty).reason
        with server.connect("/stream") as silent:
            assert "silent" in closing_reason(silent).reason
        assert fetch(f"{server.url}/scan", b"x", {"Content-Length": "99001"})[0] == 413
        status, text = fetch(f"{server.url}/scan", GENUINE.read_bytes())
        assert status == 422 and "over 3 s" in text
        monkeypatch.setattr(pool, "OVERLOADED_ROUND_S", -1)
        assert fetch(f"{server.url}/healthz") == (503, "overloaded\n")


def test_an_upload_is_scored_like_a_scan(server, detector):
    status, text = fetch(f"{server.url}/scan?name=call.flac", SYNTHETIC.read_bytes())
    summary = json.loads(text)[-1]
    list(scan := detector.scan(SYNTHETIC))
    assert (status, summary["source"]) == (200, "call.flac")
    assert summary["spoof_score"] == pytest.approx(scan.summaries[0].spoof_score, abs=1e-3)
    assert fetch(f"{server.url}/scan", b"not audio")[0] == 422


def test_an_upload_cannot_name_a_file_on_the_server(server, monkeypatch):
    monkeypatch.chdir(GENUINE.parent)
    playlist = b"ffconcat version 1.0\nfile genuine.flac\n"
    assert fetch(f"{server.url}/scan?name=genuine.flac", playlist)[0] == 422


def test_webhooks_are_signed_and_retried(detector, synthetic, monkeypatch):
    monkeypatch.setattr(webhooks, "WAITS_S", (0, 0.01))
    seen, accepted = set(), []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if retried := self.headers["Streamguard-Delivery"] in seen:
                accepted.append((self.headers["Streamguard-Signature"], body))
            seen.add(self.headers["Streamguard-Delivery"])
            self.send_response(204 if retried else 500)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}"
        with serving(detector, {"webhook_secret": "s"}, webhook=url) as server:
            with server.connect(FLOATS + "a%0D%0Ab") as call:
                call.send(synthetic.tobytes())
            server.wait("summary")
        receiver.shutdown()
    events = [json.loads(body) for _, body in accepted]
    assert sorted((e["type"], e["source"]) for e in events) == [
        ("alert", "a\r\nb"),
        ("summary", "a\r\nb"),
    ]
    for signature, body in accepted:
        time, digest = re.fullmatch(r"t=(\d+),v1=(\w+)", signature).groups()
        assert digest == hmac.new(b"s", f"{time}.".encode() + body, "sha256").hexdigest()


def test_a_full_outbox_gives_up_verdicts_before_summaries(server):
    box = outbox.Outbox(server.board.metrics, "events")
    for kind in ("verdict", "summary"):
        for _ in range(outbox.CAPACITY):
            box.put({"type": kind})
    assert f'output="events"}} {outbox.CAPACITY}.0' in fetch(f"{server.url}/metrics")[1]


def test_metrics_count_calls_without_naming_them(server, genuine):
    with server.connect(FLOATS + "private") as call:
        call.send(genuine.tobytes())
    server.wait("summary")
    wait_until(lambda: not server.board.calls)
    text = fetch(f"{server.url}/metrics")[1]
    assert "private" not in text
    for line in (
        'calls_total{protocol="websocket"} 1.0',
        "verdict_delay_seconds_count 11.0",
        "live_calls 0.0",
        "dropped_audio_seconds_total 0.0",
    ):
        assert f"streamguard_{line}\n" in text


def test_the_page_shows_calls_and_tests_the_microphone(detector, synthetic, page):
    name = "<img src=x onerror=alert(1)>"
    with serving(detector, {"token": "t"}) as server:
        page.goto(f"{server.url}/?token=t")
        expect(page.get_by_role("status")).to_have_text("connected")
        with server.connect("/stream?rate=16000&encoding=f32le&token=t") as call:
            call.send(json.dumps({"call_id": name}))
            call.send(synthetic.tobytes())
            expect(page.locator("#alerts li")).to_contain_text(name, timeout=30_000)
        expect(page.locator(".ended .name")).to_have_text(name)
        expect(page.locator(".ended .history i")).to_have_count(13)
        page.get_by_role("button").click()
        expect(page.locator("tr:has-text('this browser') .label")).to_have_text(
            "spoof", timeout=60_000
        )
        page.get_by_role("button", name="Stop the test").click()
        expect(page.locator(".ended")).to_have_count(2, timeout=30_000)


@contextmanager
def worker(*options):
    words = [*COMMAND, "serve", "--json", "--websocket", "127.0.0.1:0", *options]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, re.findall(r"://(127\.0\.0\.1):(\d+)", process.stderr.readline())
        finally:
            process.kill()


def stop(process):
    process.send_signal(signal.SIGTERM)
    output, errors = process.stdout.read(), process.stderr.read()
    assert (process.wait(30), errors) == (0, "")
    return parse(output, "summary")


def test_sigterm_gives_every_call_its_summary():
    with worker("--audiosocket", "127.0.0.1:0", "--rtp", "127.0.0.1:0") as (process, found):
        web, tcp, udp = ((host, int(port)) for host, port in found)
        with (
            connect(f"ws://127.0.0.1:{web[1]}{FLOATS}w", proxy=None) as call,
            socket.create_connection(tcp) as asterisk,
            socket.socket(type=socket.SOCK_DGRAM) as rtp,
        ):
            call.send(bytes(640))
            asterisk.sendall(b"\1\0\x10" + bytes(16) + b"\x10\0\xa0" + bytes(160))
            rtp.sendto(b"\x80" + bytes(91), udp)
            wait_until(lambda: "live_calls 3.0" in fetch(f"http://127.0.0.1:{web[1]}/metrics")[1])
            assert [summary["duration_s"] for summary in stop(process)] == [0.01] * 3
            assert json.loads(call.recv(30))["type"] == "verdict"
            assert closing_reason(call).code == 1001


def test_haproxy_spreads_calls_and_avoids_a_stopped_worker():
    with socket.create_server(("127.0.0.1", 0)) as free:
        front = f"127.0.0.1:{free.getsockname()[1]}"
    with worker() as (first, one), worker() as (second, two), ExitStack() as stack:
        addresses = {"FRONT": front, "WORKER_1": ":".join(one[0]), "WORKER_2": ":".join(two[0])}
        words = [require("haproxy"), "-f", ROOT / "deploy/haproxy.cfg"]
        stack.callback(
            stack.enter_context(subprocess.Popen(words, env=os.environ | addresses)).kill
        )

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", int(front.partition(":")[2]))) == 0

        def start_call():
            call = stack.enter_context(connect(f"ws://{front}{FLOATS}c", proxy=None))
            call.send(bytes(32_000))
            assert json.loads(call.recv(30))["type"] == "verdict"

        wait_until(listening)
        for _ in range(4):
            start_call()
        assert len(stop(first)) == 2
        start_call()
        assert len(stop(second)) == 3
