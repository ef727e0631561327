"""The parts of a deployment, on loopback: PostgreSQL, HAProxy, workers and a webhook's receiver."""

import http.client
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import psycopg

from helpers import ROOT, parse, require
from serving import Client, fetch, wait_until
from streamguard.server.store.database import Database
from streamguard.server.store.schema import metadata


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextmanager
def transaction(store):
    with closing(Database(store)) as database, database.transaction() as connection:
        yield connection


@contextmanager
def writes_blocked(store):
    with transaction(store) as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET idle_in_transaction_session_timeout = 0")
        connection.exec_driver_sql("UPDATE last_event SET id = id")
        yield


def everything_in(store):
    with transaction(store) as connection:
        return repr([connection.execute(table.select()).all() for table in metadata.sorted_tables])


class PostgreSQL:
    """A new cluster that listens only on a socket in its own folder."""

    def __init__(self):
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(require(str(debians[-1]) if debians else "initdb")).resolve().parent
        self._folder = mkdtemp()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=test", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def start(self, options="-c fsync=off"):
        options = f"-k {self._folder} -c listen_addresses= {options}"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        url, name = f"postgresql://test@/{{}}?host={self._folder}", f"d{uuid.uuid4().hex}"
        with psycopg.connect(url.format("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return url.format(name)

    def _run(self, program, *words):
        words = [self._programs / program, "-D", "data", *words]
        subprocess.run(
            words, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )


class Worker(Client):
    def __init__(self, pid, address, output, token):
        super().__init__(f"http://{address}", token)
        self.pid, self.address, self._output = pid, address, output

    def printed(self, kind):
        return parse(self._output.read_text().rpartition("\n")[0], kind)

    def stop(self, number=signal.SIGTERM):
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
                wait_until(lambda: os.kill(self.pid, 0))  # until it raises
        self.pid = None


class Workers:
    """Servers in processes of their own, forked from one that has loaded the model."""

    def __init__(self, folder):
        words = [sys.executable, Path(__file__).with_name("forking_server.py")]
        self._parent = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._folder, self._started = folder, []

    def start(self, store, secrets=None, **settings):
        output = self._folder / uuid.uuid4().hex
        settings = {"websocket": "127.0.0.1:0", "store": store} | settings
        self._parent.stdin.write(f"{json.dumps([settings, secrets or {}, str(output)])}\n".encode())
        self._parent.stdin.flush()
        pid, address = json.loads(self._parent.stdout.readline())
        assert pid, address
        self._started.append(worker := Worker(pid, address, output, (secrets or {}).get("token")))
        return worker

    def kill_all(self):
        while self._started:
            self._started.pop().stop(signal.SIGKILL)

    def close(self):
        self._parent.communicate(timeout=60)


@contextmanager
def haproxy(first, second, token=None):
    addresses = {"FRONT": free_address(), "WORKER_1": first.address, "WORKER_2": second.address}
    words = [require("haproxy"), "-f", ROOT / "deploy/haproxy.cfg"]
    front = Client(f"http://{addresses['FRONT']}", token)

    def is_ready():
        with suppress(OSError):
            return fetch(f"{front.url}/healthz")[0] == 200

    with subprocess.Popen(words, env=os.environ | addresses, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
            yield front
        finally:
            process.kill()


class Receiver(http.server.ThreadingHTTPServer):
    """`answer(event)` gives the status and headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Delivery)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.answer = lambda event: (204, {})
        self.attempts, self.taken = [], []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def wait(self, count):
        wait_until(lambda: len(self.taken) >= count)
        return [(event["source"], event["type"]) for event in self.taken]


class _Delivery(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers = self.server.answer(event := json.loads(body))
        self.server.attempts.append((time.monotonic(), self.headers, body))
        if status < 300:
            self.server.taken.append(event)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *words):
        pass


@contextmanager
def following(server, query="", last=None):
    """The (id, event) pairs of /events."""

    def parsed(reply):
        number = None
        for line in map(bytes.decode, reply):
            if line.startswith("id: "):
                number = int(line[4:])
            elif line.startswith("data: "):
                yield number, json.loads(line[6:])
                number = None

    with closing(
        http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    ) as client:
        client.request(
            "GET",
            f"/events{query}",
            headers={"Last-Event-ID": str(last)} if last is not None else {},
        )
        yield parsed(client.getresponse())


def until(kind, pairs):
    """Up to and including the next event of this kind."""
    found = []
    while not found or found[-1][1]["type"] != kind:
        found.append(next(pairs))
    return found
