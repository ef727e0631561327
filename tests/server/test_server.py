"""Limits, outputs and operation, and that one bad call harms no other."""

import asyncio
import errno
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from capturing import pcap, two_way_call
from helpers import COMMAND, GENUINE, SYNTHETIC, parse
from serving import fetch, serving, wait_until
from streamguard.engine import pool
from streamguard.server import outbox, stdout
from streamguard.server.api import uploads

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
        monkeypatch.setattr(pool, "MOST_LOAD", -1)
        assert fetch(f"{server.url}/healthz") == (503, "overloaded\n")


def test_an_upload_is_scored_like_a_scan(server, detector):
    status, text = fetch(f"{server.url}/scan?name=call.flac", SYNTHETIC.read_bytes())
    summary = json.loads(text)[-1]
    list(scan := detector.scan(SYNTHETIC))
    assert (status, summary["source"]) == (200, "call.flac")
    assert summary["spoof_score"] == pytest.approx(scan.summaries[0].spoof_score, abs=1e-3)
    assert fetch(f"{server.url}/scan", b"not audio")[0] == 422


def test_an_uploaded_capture_gives_each_leg_of_each_call(server):
    capture = pcap(two_way_call("first") + two_way_call("second", start_s=20))
    status, text = fetch(f"{server.url}/scan?name=trunk.pcap", capture)
    summaries = [event for event in json.loads(text) if event["type"] == "summary"]
    assert status == 200 and len({summary["source"] for summary in summaries}) == 2
    flagged = [(summary["channel"], summary["label"] == "spoof") for summary in summaries]
    assert flagged == [(0, False), (1, True)] * 2


def test_an_upload_cannot_name_a_file_on_the_server(server, monkeypatch):
    monkeypatch.chdir(GENUINE.parent)
    playlist = b"ffconcat version 1.0\nfile genuine.flac\n"
    assert fetch(f"{server.url}/scan?name=genuine.flac", playlist)[0] == 422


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
        'summaries_total{label="genuine"} 1.0',
        'summaries_total{label="spoof"} 0.0',
        "dropped_audio_seconds_total 0.0",
    ):
        assert f"streamguard_{line}\n" in text


def test_standard_output_goes_on_after_a_failed_write(server, monkeypatch):
    """The disk fills within the first line, stays full for the second, and is then freed."""
    written, steps = bytearray(), iter([5, None, None])

    def write(descriptor, data):
        if (room := next(steps, len(data))) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.extend(data[:room])
        return room

    monkeypatch.setattr(stdout, "os", SimpleNamespace(write=write))
    output = stdout.StandardOutput(server.board, as_json=True)
    for source in ("first", "second", "third"):
        server.loop.call_soon_threadsafe(server.board.report, source, "a fault")
    asyncio.run_coroutine_threadsafe(output.close(30), server.loop).result()
    torn, whole = written.decode().splitlines()
    assert (torn, json.loads(whole)["source"]) == ('{"typ', "third")
    assert 'unsent_events_total{output="stdout"} 2.0' in server.get("/metrics")


@pytest.mark.parametrize(
    "sent", [b"", b"GET /healthz HT", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"]
)
def test_a_silent_connection_is_closed(detector, sent):
    with (
        serving(detector, limits={"start_s": 0.3}) as server,
        socket.create_connection(server.addresses["websocket"], 30) as client,
    ):
        client.sendall(sent)
        assert client.makefile("rb").read().endswith(b"ok\n") == sent.endswith(b"\r\n")


def test_an_upload_that_breaks_off_is_no_fault_and_frees_its_place(server, caplog, monkeypatch):
    head = b"POST /scan HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
    for _ in range(uploads.AT_ONCE):
        with socket.create_connection(server.addresses["websocket"], 30) as client:
            client.sendall(head + b"Expect: 100-continue\r\n\r\n")
            assert b" 100 " in client.recv(100)
            client.sendall(b"RIFF")
    wait_until(lambda: server.ask("/scan", b"not audio")[0] == 422)
    monkeypatch.setattr(uploads, "RECEIVING_S", 0.1)
    with socket.create_connection(server.addresses["websocket"], 30) as client:
        client.sendall(head + b"\r\nRIFF")
        assert b" 408 " in client.recv(100)
    assert not caplog.records


@contextmanager
def worker(*options, **settings):
    words = [*COMMAND, "serve", "--json", "--websocket", "127.0.0.1:0", *options]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **settings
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


def test_sigterm_gives_every_call_its_summary_and_a_private_record(tmp_path):
    # A home of its own, so that the default store is a new one.
    home = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(tmp_path)) | {"STREAMGUARD_STORE": ""}
    listeners = ("--audiosocket", "127.0.0.1:0", "--rtp", "127.0.0.1:0")
    with worker(*listeners, "--spoof-at", "7.5", env=os.environ | home) as (process, found):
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
    (file,) = tmp_path.rglob("calls.db")
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT state, json_extract(record, '$.thresholds.spoof_at') FROM calls"
        assert database.execute(query).fetchall() == [("interrupted", 7.5)] * 3
