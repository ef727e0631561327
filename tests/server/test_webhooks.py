import hmac
import json
import re
import time
from email.utils import formatdate

import numpy as np
import pytest

from serving import serving, wait_until
from streamguard.server import webhooks
from streamguard.server.store import deliveries

SECRETS = {"webhook_secret": "s"}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(webhooks, "LONGEST_WAIT_S", 0.05)
    monkeypatch.setattr(webhooks, "POLL_S", 0.05)


def test_deliveries_are_signed_retried_and_in_order(detector, store, receiver, synthetic, genuine):
    receiver.answer = lambda event: (500 if event["type"] == "alert" else 204, {})
    with serving(detector, SECRETS, store=store, webhook=receiver.url) as server:
        server.play("a\r\nb", synthetic)
        server.play("other", genuine)
        wait_until(lambda: len(receiver.attempts) > 3)
        assert receiver.wait(1) == [("other", "summary")]
        receiver.answer = lambda event: (204, {})
        assert receiver.wait(3)[1:] == [("a\r\nb", "alert"), ("a\r\nb", "summary")]
    for _, headers, body in receiver.attempts:
        stamp, digest = re.fullmatch(r"t=(\d+),v1=(\w+)", headers["Streamguard-Signature"]).groups()
        assert digest == hmac.new(b"s", f"{stamp}.".encode() + body, "sha256").hexdigest()
        assert json.loads(body)["delivery"] == headers["Streamguard-Delivery"]
    assert len({headers["Streamguard-Delivery"] for _, headers, _ in receiver.attempts}) == 3


@pytest.mark.parametrize("path", ["", "/corrected"])
def test_another_worker_delivers_what_a_stopped_one_could_not(
    detector, store, receiver, synthetic, path, monkeypatch
):
    receiver.answer = lambda event: (503, {})
    with serving(detector, SECRETS, store=store, webhook=receiver.url) as server:
        server.play("c", synthetic)
        wait_until(lambda: receiver.attempts)
    receiver.answer = lambda event: (204, {})
    with serving(detector, SECRETS, store=store, webhook=receiver.url + path):
        assert receiver.wait(2) == [("c", "alert"), ("c", "summary")]


def test_two_workers_send_each_delivery_once(detector, store, receiver):
    settings = {"store": store, "webhook": receiver.url}
    with serving(detector, SECRETS, **settings) as first, serving(detector, SECRETS, **settings):
        for number in range(100):
            first.loop.call_soon_threadsafe(
                first.board.refuse, str(number), "sip", "full", {"ani": 5}
            )
        receiver.wait(100)
    assert sorted(int(event["source"]) for event in receiver.taken) == list(range(100))
    expected = {"type": "error", "state": "refused", "message": "full", "tags": {"ani": "5"}}
    assert {name: receiver.taken[0][name] for name in expected} == expected


def test_retry_after_is_honoured_and_a_day_is_the_limit(detector, receiver, monkeypatch):
    receiver.answer = lambda event: (429, {"Retry-After": "1"})
    with serving(detector, SECRETS, webhook=receiver.url) as server:
        server.play("c", np.zeros(800, np.float32))
        wait_until(lambda: len(receiver.attempts) > 1)
        assert receiver.attempts[1][0] - receiver.attempts[0][0] >= 1
        monkeypatch.setattr(deliveries, "RETRYING_S", 0)
        assert "did not take its summary (status 429)" in server.wait("error")[0]["message"]
        assert 'unsent_events_total{output="webhook"} 1.0' in server.get("/metrics")


def test_retry_after_may_be_a_date_or_nonsense():
    assert 50 < webhooks.retry_after_s(formatdate(time.time() + 60, usegmt=True)) <= 60
    assert [webhooks.retry_after_s(text) for text in ("", "soon", "nan", "7")] == [0, 0, 0, 7]
