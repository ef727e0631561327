"""Each protocol over loopback, against `scan` of the same audio."""

import asyncio
import base64
import json
import socket
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from pipecat.frames.frames import OutputAudioRawFrame
from pipecat.serializers.genesys import GenesysAudioHookSerializer
from pipecat.serializers.telnyx import TelnyxFrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.serializers.vonage import VonageFrameSerializer

import play_call
import streamguard
from helpers import GENUINE, SYNTHETIC, read, run_stream
from serving import serving, wait_until
from streamguard.audio.codecs.decoders import open_decoder
from streamguard.audio.codecs.table import CODECS
from telephony import encoded

CALL = "0a1b2c3d-0000-4000-8000-000000000001"
MULAW = play_call.packets(GENUINE, "rtp")
OFFER = {"type": "audio", "format": "PCMU", "rate": 8000}


def verdicts_of(detector, data, encoding="mulaw", rate=8000):
    return run_stream(detector, [streamguard.decode(data, encoding)], rate)[0]


def verdicts_by_codec(detector, name):
    decoder = open_decoder(CODECS[name])
    return run_stream(detector, [decoder.decode(p)[0] for p in encoded(name)], CODECS[name].rate)[0]


def tags_of(server):
    (call,) = wait_until(lambda: list(server.board.calls))
    return call.tags


def serialized(serializer, path):
    """A recording as Pipecat would put it on the wire."""

    async def serialize():
        await serializer.setup(
            SimpleNamespace(audio_in_sample_rate=8000, audio_out_sample_rate=8000)
        )
        packets = play_call.packets(path, "stream")[:250]
        return [await serializer.serialize(OutputAudioRawFrame(p, 8000, 1)) for p in packets]

    return asyncio.run(serialize())


@pytest.mark.parametrize("platform", play_call.PLATFORMS)
def test_every_platform_gives_the_verdicts_of_scan(server, detector, tmp_path, platform):
    audio = play_call.packets(SYNTHETIC, platform)
    path = tmp_path / ("call.sln" if platform in play_call.LINEAR else "call.ulaw")
    path.write_bytes(b"".join(audio))
    address, replies = server.addresses.get(platform, server.addresses["websocket"]), []
    asyncio.run(play_call.play(platform, str(address), audio, CALL, 20, replies.append))
    (summary,) = server.wait("summary")
    assert summary["source"].endswith("/0a1b2c3d" if platform == "rtp" else CALL)
    server.assert_verdicts(summary["source"], list(detector.scan(path)))
    assert summary["heard_fraction"] == 1
    if platform in ("stream", "freeswitch"):
        assert list(map(json.loads, replies)) == server.events
    elif platform not in ("genesys", "vonage"):
        assert not replies


@pytest.mark.parametrize(
    "route, encoding, ours", [("twilio", "audio/x-mulaw", "mulaw"), ("telnyx", "PCMA", "alaw")]
)
def test_both_tracks_from_pipecats_serializers_out_of_order(
    server, detector, route, encoding, ours
):
    tracks = []
    for path in (GENUINE, SYNTHETIC):
        if route == "twilio":
            serializer = TwilioFrameSerializer(
                "MZ1", params=TwilioFrameSerializer.InputParams(auto_hang_up=False)
            )
        else:
            serializer = TelnyxFrameSerializer(
                "1", "PCMA", "PCMA", params=TelnyxFrameSerializer.InputParams(auto_hang_up=False)
            )
        tracks.append([json.loads(text)["media"] for text in serialized(serializer, path)])
    start = {
        "callSid": "CA1",
        "mediaFormat": {"encoding": encoding},
        "customParameters": {"call_id": "ours"},
    }
    with server.connect(f"/{route}") as call:
        call.send(json.dumps({"event": "start", "start": start}))
        for n in (n ^ 1 for n in range(250)):
            for name, track in zip(("inbound", "outbound"), tracks, strict=True):
                media = track[n] | {
                    "track": name,
                    "chunk": str(n + 1),
                    "timestamp": str(20 * n + 5),
                }
                call.send(json.dumps({"event": "media", "media": media}))
    for channel, track in enumerate(tracks):
        audio = b"".join(base64.b64decode(media["payload"]) for media in track)
        server.assert_verdicts("ours", verdicts_of(detector, audio, ours), channel)


def test_vonage_audio_from_pipecats_serializer(server, detector):
    packets = serialized(
        VonageFrameSerializer(VonageFrameSerializer.InputParams(vonage_sample_rate=8000)), GENUINE
    )
    with server.connect("/stream?call_id=v") as call:
        call.send('{"event": "websocket:connected", "content-type": "audio/l16;rate=8000"}')
        for message in (*packets[:9], '{"event": "websocket:dtmf", "digit": "1"}', *packets[9:]):
            call.send(message)
    server.assert_verdicts("v", verdicts_of(detector, b"".join(packets), "s16le"))


def test_stereo_pcm_may_be_split_anywhere(server, detector, genuine, synthetic):
    channels = np.stack([genuine, synthetic[: genuine.size]], axis=1)
    data = channels.astype("<f4").tobytes()
    with server.connect("/stream?rate=16000&channels=2&encoding=f32le&call_id=s") as call:
        call.send("free text, as FreeSWITCH may send")
        for start in range(0, len(data), 7001):
            call.send(data[start : start + 7001])
    for channel in (0, 1):
        server.assert_verdicts("s", run_stream(detector, [channels[:, channel]])[0], channel)


def test_genesys_answers_as_pipecats_server_does(server):
    """Including its probe, which is no call."""
    nobody = "00000000-0000-0000-0000-000000000000"
    opening = {
        "conversationId": nobody,
        "participant": {"id": nobody},
        "media": [OFFER | {"channels": ["external"]}],
    }
    reference = GenesysAudioHookSerializer()
    with server.connect("/genesys") as call:
        for seq, (kind, parameters) in enumerate(
            [("open", opening), ("ping", {}), ("close", {})], 1
        ):
            message = {"version": "2", "id": CALL, "type": kind, "seq": seq, "serverseq": seq - 1}
            call.send(text := json.dumps(message | {"position": "PT0S", "parameters": parameters}))
            ours, theirs = (
                json.loads(call.recv(30)),
                asyncio.run(reference.deserialize(text)).message,
            )
            for key in ("version", "id", "type", "seq", "clientseq"):
                assert ours[key] == theirs[key]
            assert ours["parameters"].get("media") == theirs["parameters"].get("media")
            if kind == "open":
                call.send(b"")  # as Genesys's reference client does
    assert server.events == []


def test_a_genesys_pause_moves_the_clock_of_both_legs(server, detector):
    audio = np.frombuffer(b"".join(MULAW), np.uint8)
    offers = [OFFER | {"channels": names} for names in (["internal"], ["external", "internal"])]
    with server.connect("/genesys") as call:

        def send(seq, kind, **fields):
            call.send(json.dumps({"id": CALL, "type": kind, "seq": seq, "parameters": fields}))

        send(1, "open", conversationId="g", media=offers)
        assert json.loads(call.recv(30))["parameters"]["media"] == offers[1:]
        stereo = np.stack([audio, np.full_like(audio, 0xFF)], axis=1).tobytes()
        call.send(stereo)
        send(2, "paused")
        send(3, "resumed", start="PT5.3S", discarded="PT1.5S")
        call.send(stereo)
        send(5, "ping")
        assert json.loads(call.recv(30))["type"] == "disconnect"
    stream, samples = detector.stream(8000), streamguard.decode(audio.tobytes(), "mulaw")
    server.assert_verdicts(
        "g", stream.push(samples) + stream.skip(12_000) + stream.push(samples) + stream.finish()
    )
    caller, agent = sorted(server.wait("summary", count=2), key=lambda event: event["channel"])
    assert (caller["duration_s"], agent["duration_s"], agent["speech_s"]) == (12.1, 12.1, 0)
    assert "paused" in caller["loss_cause"]
    assert caller["heard_fraction"] < 0.9 and caller["label"] == "uncertain"


@pytest.mark.parametrize("encoding, name", [("G722", "g722"), ("OPUS", "opus"), ("G729", "g729")])
def test_telnyx_sends_the_calls_own_codec(server, detector, encoding, name):
    start = {"call_control_id": "t", "media_format": {"encoding": encoding}, "from": "+15550100"}
    with server.connect("/telnyx?queue=cards") as call:
        call.send(json.dumps({"event": "start", "start": start | {"custom_parameters": None}}))
        for n, packet in enumerate(encoded(name)):
            media = {"chunk": n, "timestamp": 20 * n, "payload": base64.b64encode(packet).decode()}
            call.send(json.dumps({"event": "media", "media": media}))
        assert tags_of(server) == {"ani": "+15550100", "queue": "cards"}
    server.assert_verdicts("t", verdicts_by_codec(detector, name))


@pytest.mark.parametrize("name", ["g722", "opus", "gsm", "alaw"])
def test_asterisks_websocket_takes_any_codec(server, detector, name):
    with server.connect("/stream") as call:
        call.send(f"MEDIA_START connection_id:1 channel:WebSocket/1 channel_id:a format:{name}")
        for packet in encoded(name):
            call.send(packet)
    server.assert_verdicts("a", verdicts_by_codec(detector, name))


def test_a_clients_own_keys_become_tags_before_and_after_the_audio_starts(server):
    with server.connect("/stream?rate=8000&call_id=p&ani=100&token=hidden") as call:
        call.send('{"queue": 7, "nested": {"a": 1}, "tags": {"caller": "Caller"}}')
        call.send(bytes(320))
        call.send('{"event": "websocket:dtmf", "digit": "1"}')
        call.send('{"agent": "Desk 1"}')
        wait_until(lambda: "agent" in tags_of(server))
        assert tags_of(server) == {
            "ani": "100",
            "queue": "7",
            "caller": "Caller",
            "agent": "Desk 1",
        }


def test_a_call_in_an_unknown_codec_is_refused_under_its_id(server):
    start = {"call_control_id": "t", "media_format": {"encoding": "SPEEX"}}
    with server.connect("/telnyx") as call:
        call.send(json.dumps({"event": "start", "start": start}))
        assert "cannot decode 'SPEEX'" in server.wait("error", "t")[0]["message"]


def test_genesys_gets_its_close_transaction_when_the_server_stops(detector):
    who = {"ani": "+15550100", "aniName": "Caller", "dnis": "+15550199"}
    opening = {
        "conversationId": "g",
        "participant": who,
        "media": [OFFER | {"channels": ["external"]}],
    }

    def close_when_asked():
        asked = json.loads(call.recv(30))
        call.send(json.dumps({"id": CALL, "type": "close", "seq": 2}))
        return asked["type"], json.loads(call.recv(30))["type"]

    with ThreadPoolExecutor() as threads, ExitStack() as sockets:
        with serving(detector) as server:
            call = sockets.enter_context(server.connect("/genesys"))
            call.send(json.dumps({"id": CALL, "type": "open", "seq": 1, "parameters": opening}))
            call.recv(30)
            assert tags_of(server) == {"ani": "+15550100", "caller": "Caller", "dnis": "+15550199"}
            closing = threads.submit(close_when_asked)
        assert closing.result() == ("disconnect", "closed") and server.find("summary", "g")


def test_audiosocket_keeps_a_quiet_call_alive_and_takes_split_frames(detector):
    audio = (read(GENUINE) * 32768).astype("<i2").tobytes()
    frames = [struct.pack(">BH", 0x12, 640) + audio[n : n + 640] for n in range(0, len(audio), 640)]
    data = b"\x03\x00\x015" + b"".join(frames)
    with (
        serving(detector) as server,
        socket.create_connection(server.addresses["audiosocket"], 30) as call,
    ):
        call.sendall(b"\x01\x00\x10" + uuid.UUID(CALL).bytes)
        assert call.makefile("rb").read(323) == b"\x10\x01\x40" + bytes(320)
        for start in range(0, len(data), 1001):
            call.sendall(data[start : start + 1001])
        call.shutdown(socket.SHUT_WR)
        server.assert_verdicts(CALL, list(detector.scan(GENUINE)))
