"""A real server on loopback, in a thread of the test's process."""

import asyncio
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import contextmanager
from tempfile import TemporaryDirectory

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


def fetch(url, data=None, headers=None, **options):
    """(status, text), without going through any proxy."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(**options)
    )
    try:
        with opener.open(urllib.request.Request(url, data, headers or {}), timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Server:
    def __init__(self, service):
        self.board, self.addresses, self.events = service.board, service.addresses, []
        self.board.listeners.append(self.events.append)
        self.loop = asyncio.get_running_loop()
        self.url = f"http://{self.addresses['websocket']}"

    def connect(self, path, **options):
        return connect(self.url.replace("http", "ws") + path, proxy=None, max_queue=None, **options)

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
