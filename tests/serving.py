"""A real server on loopback, in a thread of the test's process."""

import asyncio
import json
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np
import pytest
from websockets.sync.client import connect

from streamguard.server.config import Config, Secrets
from streamguard.server.service import running

ANY_PORTS = dict.fromkeys(("websocket", "audiosocket", "rtp"), "127.0.0.1:0")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def fetch(url, data=None, headers=None, method=None, **options):
    """(status, text), without going through any proxy."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(**options)
    )
    try:
        request = urllib.request.Request(url, data, headers or {}, method=method)
        with opener.open(request, timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Client:
    """Of one worker, or of a load balancer."""

    def __init__(self, url, token=None):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"} if token else {}

    def connect(self, path, **options):
        options = {"proxy": None, "max_queue": None, "additional_headers": self.headers} | options
        return connect(self.url.replace("http", "ws") + path, **options)

    def ask(self, path, body=None, method=None):
        """(status, the reply's JSON or else its text)"""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        status, text = fetch(self.url + path, data, self.headers, method)
        return status, json.loads(text) if text.startswith("{") else text

    def get(self, path):
        status, reply = self.ask(path)
        assert status == 200, reply
        return reply

    def sources(self, query=""):
        return [call["source"] for call in self.get(f"/calls?{query}")["calls"]]

    def call(self, call_id, **query):
        query = {"rate": 16_000, "encoding": "f32le", "call_id": call_id} | query
        return self.connect(f"/stream?{urlencode(query)}")

    def play(self, call_id, *legs, **query):
        """A whole call, and the events that it is told."""
        with self.call(call_id, channels=len(legs), **query) as call:
            send(call, *legs)
            call.send('{"type": "end"}')
            return list(map(json.loads, call))


def send(call, *legs):
    frames = np.stack([leg[: min(map(len, legs))] for leg in legs], axis=1)
    for start in range(0, len(frames), 100_000):
        call.send(frames[start : start + 100_000].tobytes())


def told(call, kind):
    """The next event of this kind that a call is told."""
    while (event := json.loads(call.recv(60)))["type"] != kind:
        pass
    return event


class Server(Client):
    def __init__(self, service):
        self.board, self.addresses, self.events = service.board, service.addresses, []
        self.board.listeners.append(self.events.append)
        self.loop = asyncio.get_running_loop()
        super().__init__(f"http://{self.addresses.get('websocket')}")

    def find(self, kind, source=None):
        return [e for e in self.events if e["type"] == kind and source in (None, e["source"])]

    def wait(self, kind, source=None, count=1):
        wait_until(lambda: len(self.find(kind, source)) >= count)
        return self.find(kind, source)

    def assert_verdicts(self, source, expected, channel=0):
        wait_until(lambda: any(e["channel"] == channel for e in self.find("summary", source)))
        actual = [e for e in self.find("verdict", source) if e["channel"] == channel]
        assert any(verdict.spoof_score for verdict in expected)
        assert [(e["end_s"], e["label"], e["spoof_score"]) for e in actual] == [
            (round(v.end_s, 4), v.label, pytest.approx(v.spoof_score, abs=1e-3)) for v in expected
        ]


@contextmanager
def serving(detector, secrets=None, limits=None, **settings):
    """Unless a store is named, it is a new SQLite file."""
    folder = TemporaryDirectory()
    settings = ANY_PORTS | {"store": f"sqlite:///{folder.name}/calls.db"} | settings
    config = Config(**settings, limits={"rtp_idle_s": 1} | (limits or {}))
    started, stop, crashes = Future(), Future(), []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda loop, crash: crashes.append(crash))
        async with running(detector, config, Secrets(**secrets or {})) as service:
            started.set_result(Server(service))
            await asyncio.wrap_future(stop)

    (thread := threading.Thread(target=lambda: asyncio.run(run()), daemon=True)).start()
    try:
        yield started.result(30)
    finally:
        stop.set_result(None)
        thread.join(60)
        folder.cleanup()
    assert not thread.is_alive() and not crashes
