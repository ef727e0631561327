import base64
import hmac
import socket
import ssl
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
from twilio.request_validator import RequestValidator
from websockets import InvalidStatus

from helpers import command, require
from serving import Client, fetch, serving, wait_until
from streamguard.errors import SettingsError
from streamguard.server.api import access
from streamguard.server.api.signatures import genesys_signed
from streamguard.server.config import Secrets, check_safety, read_config

TOKEN = "a-token-for-tests"
# Genesys's published example.
API_KEY = "SGVsbG8sIEkgYW0gdGhlIEFQSSBrZXkh"
SECRET = base64.b64decode("TXlTdXBlclNlY3JldEtleVRlbGxOby0xITJAMyM0JDU=")
CREATED = 1641013200
HEADERS = {
    "audiohook-organization-id": "d7934305-0972-4844-938e-9060eef73d05",
    "audiohook-session-id": "30b0e395-84d3-4570-ac13-9a62d8f514c0",
    "audiohook-correlation-id": "e160e428-53e2-487c-977d-96989bf5c99d",
    "x-api-key": API_KEY,
}
NAMES = " ".join(f'"{name}"' for name in ("@request-target", "@authority", *HEADERS))
PARAMETERS = f'({NAMES});keyid="{API_KEY}";nonce="VGhpc0lzQVVuaXF1ZU5vbmNl";alg="hmac-sha256"'
SIGNED = HEADERS | {
    "signature-input": f"sig1={PARAMETERS};created={CREATED};expires=3282026430",
    "signature": "sig1=:NZBwyBHRRyRoeLqy1IzOa9VYBuI8TgMFt2GRDkDuJh4=:",
}


def upgrade_status(server, path, headers=None):
    try:
        with server.connect(path, additional_headers=headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def reply_to(server, method, path, headers):
    with closing(HTTPConnection(*server.addresses["websocket"], 30)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse()


def test_everything_but_health_needs_the_token(detector, caplog):
    with serving(detector, {"token": TOKEN}) as server:
        assert fetch(f"{server.url}/healthz") == (200, "ok\n")
        for path in (
            "/",
            "/events",
            "/metrics",
            "/scan",
            "/calls",
            "/calls/a",
            "/rates",
            "/?token=wrong",
            "/?token=%ff%C3%A9",
        ):
            assert fetch(server.url + path)[0] == 401
        for path in ("/stream", "/twilio", "/telnyx", "/genesys", "/microphone"):
            assert [upgrade_status(server, path + query) for query in ("", f"?token={TOKEN}")] == [
                401,
                101,
            ]
        basic = base64.b64encode(f"asterisk:{TOKEN}".encode()).decode()
        for headers in (
            {"Authorization": f"Bearer {TOKEN}"},
            {"Authorization": f"Basic {basic}"},
            {"X-API-KEY": TOKEN},
        ):
            assert fetch(server.url, headers=headers)[0] == 200
        with socket.create_connection(server.addresses["websocket"], 30) as client:
            client.sendall(f"GET /?token={TOKEN} x HTTP/1.1\r\n\r\n".encode())
            assert b" 400 " in client.recv(100)
    assert TOKEN not in caplog.text


def test_other_origins_and_host_names_are_refused(server):
    for origin, status in ((server.url, 101), ("https://example.org", 403), ("null", 403)):
        assert upgrade_status(server, "/stream", {"Origin": origin}) == status
    assert fetch(f"{server.url}/metrics", headers={"Host": "example.org"})[0] == 403


def test_a_phone_systems_origin_may_name_a_port_that_the_proxy_strips(detector):
    with serving(detector, {"token": TOKEN}) as server:
        for origin, token, status in [
            ("http://example.com:443", TOKEN, 101),
            ("http://example.com:8443", TOKEN, 101),
            ("http://example.com:443", "wrong", 401),
            ("http://example.org:443", TOKEN, 403),
        ]:
            headers = {"Host": "example.com", "Origin": origin, "X-API-KEY": token}
            headers |= {"Connection": "Upgrade", "Upgrade": "websocket"}
            headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
            assert reply_to(server, "GET", "/stream", headers).status == status
        headers = {"Host": "example.com", "Origin": "http://example.com:8443", "X-API-KEY": TOKEN}
        assert reply_to(server, "GET", "/calls", headers).status == 403


def test_named_origins_may_call_the_api(detector):
    named = "https://desk.example.com"
    with serving(
        detector, {"token": TOKEN}, allowed_origins=["https://Desk.example.com:443/"]
    ) as server:
        for method, headers, status, allowed in [
            ("OPTIONS", {"Origin": named}, 204, named),
            ("GET", {"Origin": named, "X-API-KEY": TOKEN}, 200, named),
            ("GET", {"Origin": named}, 401, named),
            ("OPTIONS", {"Origin": f"{named}.example.org"}, 403, None),
            ("GET", {"Origin": "http://desk.example.com", "X-API-KEY": TOKEN}, 403, None),
        ]:
            reply = reply_to(server, method, "/calls", headers)
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, allowed)


def test_the_call_token_sends_calls_and_reads_nothing(detector, synthetic):
    with serving(detector, {"token": TOKEN, "call_token": "carrier"}) as server:
        carrier = Client(server.url, "carrier")
        assert carrier.play("sent", synthetic) == []
        for path in ("/", "/calls", "/calls/sent", "/events", "/metrics", "/rates", "/microphone"):
            assert carrier.ask(path)[0] == 401
        for path in ("/scan", "/calls/sent/review", "/calls/sent/pause"):
            assert carrier.ask(path, {})[0] == 401
        assert carrier.ask("/calls/sent", method="DELETE")[0] == 401
        assert Client(server.url, TOKEN).get("/calls/sent")["alerted"]


def test_a_session_is_signed_and_expires(detector, monkeypatch):
    def sign_in():
        headers = reply_to(server, "GET", f"/?token={TOKEN}", {}).headers
        assert "HttpOnly" in headers["Set-Cookie"] and TOKEN not in headers["Set-Cookie"]
        return headers["Set-Cookie"].partition(";")[0]

    with serving(detector, {"token": TOKEN}) as server:
        cookie = sign_in()
        monkeypatch.setattr(access, "SESSION_S", -1)
        for headers, status in [
            ({"Cookie": cookie}, 200),
            ({"Cookie": cookie, "Origin": "http://127.0.0.1:1"}, 403),
            ({"Cookie": cookie.replace("=", "=9")}, 401),
            ({"Cookie": sign_in()}, 401),
        ]:
            assert reply_to(server, "GET", "/calls", headers).status == status


def test_twilios_signature_opens_only_its_own_route(detector):
    with serving(
        detector, {"twilio_auth_token": "12345"}, public_url="wss://example.com"
    ) as server:
        for key, url, path, status in [
            ("12345", "wss://example.com/twilio", "/twilio", 101),
            ("12345", "wss://example.com/twilio/", "/twilio", 101),
            ("54321", "wss://example.com/twilio", "/twilio", 401),
            ("12345", "wss://example.org/twilio", "/twilio", 401),
            ("12345", "wss://example.com/stream", "/stream", 401),
        ]:
            signature = RequestValidator(key).compute_signature(url, {})
            assert upgrade_status(server, path, {"x-twilio-signature": signature}) == status
        assert fetch(f"{server.url}/?token=")[0] == 401


def test_genesys_published_signature():
    def check(headers=SIGNED, secret=SECRET, now=CREATED + 1):
        return genesys_signed(
            headers, "/api/v1/voicebiometrics/ws", "audiohook.example.com", secret, now
        )

    assert check()
    assert not check(now=CREATED + 11) and not check(secret=b"other")
    assert not any(check(SIGNED | {name: f"{value}0"}) for name, value in SIGNED.items())


def test_a_fresh_genesys_signature_opens_its_route(detector):
    parameters = f"{PARAMETERS};created={int(time.time())}"
    values = {"@request-target": "/genesys", "@authority": "example.com"} | HEADERS
    base = "\n".join(f'"{k}": {v}' for k, v in (values | {"@signature-params": parameters}).items())
    digest = base64.b64encode(hmac.digest(SECRET, base.encode(), "sha256")).decode()
    fresh = HEADERS | {"Signature-Input": f"sig1={parameters}", "Signature": f"sig1=:{digest}:"}
    with serving(
        detector, {"genesys_secret": SECRET}, public_url="wss://example.com:443"
    ) as server:
        assert [upgrade_status(server, "/genesys", h) for h in (fresh, SIGNED)] == [101, 401]


def test_unlisted_senders_are_turned_away(detector):
    with serving(detector, allowed_senders=["127.0.0.2"]) as server:
        for host in ("127.0.0.1", "127.0.0.2"):
            with socket.socket(type=socket.SOCK_DGRAM) as rtp, socket.socket() as tcp:
                for client, name, data in (
                    (rtp, "rtp", b"\x80" + bytes(171)),
                    (tcp, "audiosocket", b"\1\0\x10" + host[-1].encode() * 16),
                ):
                    client.bind((host, 0))
                    client.connect(server.addresses[name])
                    client.send(data)
        sources = sorted(event["source"][:9] for event in server.wait("summary", count=2))
        assert sources == ["127.0.0.2", "32323232-"]
        wait_until(lambda: 'reason="sender"} 2.0' in fetch(f"{server.url}/metrics")[1])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"websocket": "0.0.0.0:1"}, "set STREAMGUARD_TOKEN"),
        ({"rtp": "[::]:1"}, "--allow"),
        ({"audiosocket": "0.0.0.0:1"}, "--allow"),
        ({"webhook": "http://127.0.0.1/"}, "STREAMGUARD_WEBHOOK_SECRET"),
        ({"store": "none", "keep_audio": "alerts"}, "keeps nothing"),
        ({"keep_days": 0}, "keep_days: Input should be greater than 0"),
        ({"allowed_origins": ["*"]}, "is not an origin"),
        ({"rtp": "5004x"}, "is not HOST:PORT"),
        ({"limits": {"cals": 1}}, "limits.cals: unknown key"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        check_safety(read_config(None, options), Secrets())


def test_the_default_is_loopback_and_options_override_the_file(tmp_path):
    assert str(read_config(None, {}).websocket) == "127.0.0.1:8765"
    (tmp_path / "serve.yaml").write_bytes(
        "\ufeffrtp: 127.0.0.1:1\r\nlimits: {calls: 5}\r\n".encode()
    )
    config = read_config(tmp_path / "serve.yaml", {"rtp": "127.0.0.1:2", "webhook": None})
    assert (config.rtp.port, config.limits.calls, config.websocket) == (2, 5, None)


def test_a_port_in_use_gets_one_line(server):
    result = command("serve", "--store", "none", "--websocket", server.addresses["websocket"])
    assert result.returncode == 1
    assert result.stderr.startswith("error: cannot listen on") and result.stderr.count("\n") == 1


def test_tls(detector, tmp_path):
    files = {"certificate": tmp_path / "cert.pem", "key": tmp_path / "key.pem"}
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    outputs = ["-out", files["certificate"], "-keyout", files["key"]]
    subprocess.run([require("openssl"), *words.split(), *outputs], check=True, capture_output=True)
    with serving(detector, tls=files) as server:
        trust = ssl.create_default_context(cafile=files["certificate"])
        assert fetch(server.url.replace("http", "https"), context=trust)[0] == 200
