"""Each protocol over loopback, against `scan` of the same audio."""

import asyncio
import base64
import json
import socket
import struct
import subprocess
import uuid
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
from helpers import GENUINE, SYNTHETIC, read, require, run_stream
from serving import serving

CALL = "0a1b2c3d-0000-4000-8000-000000000001"
MULAW = play_call.packets(GENUINE, "rtp")
OFFER = {"type": "audio", "format": "PCMU", "rate": 8000}


def verdicts_of(detector, data, encoding="mulaw", rate=8000):
    return run_stream(detector, [streamguard.decode(data, encoding)], rate)[0]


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
    assert (caller["duration_s"], agent["label"]) == (12.1, "no_speech")
    assert caller["heard_fraction"] < 0.9 and caller["label"] == "uncertain"


@pytest.mark.parametrize(
    "coding, extension, container",
    [
        ("-ar 8000 -c:a pcm_mulaw", "ulaw", "mulaw"),
        ("-ar 8000 -c:a pcm_alaw", "alaw", "alaw"),
        ("-ar 16000 -c:a g722", "g722", "g722"),
        ("-ar 16000 -c:a pcm_s16be -payload_type 118", "sln16", "s16le"),
    ],
)
def test_rtp_from_ffmpeg(server, detector, tmp_path, coding, extension, container):
    ffmpeg, path = [require("ffmpeg"), "-v", "error"], tmp_path / f"call.{extension}"
    subprocess.run([*ffmpeg, "-i", GENUINE, *coding.split()[:2], "-f", container, path], check=True)
    address = server.addresses["rtp"]
    target = ["-f", "rtp", "-seq", "65520", f"rtp://{address}?rtcpport={address.port}"]
    subprocess.run(
        [*ffmpeg, "-readrate", "10", "-i", GENUINE, *coding.split(), *target], check=True
    )
    server.assert_verdicts(server.wait("summary")[0]["source"], list(detector.scan(path)))


def send_rtp(server, packets):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for sequence, timestamp, kind, payload in packets:
            # With a contributing source, a header extension and padding, and counters that wrap.
            header = struct.pack(
                ">BBHII", 0xB1, kind, (sequence - 99) % 2**16, (timestamp - 9999) % 2**32, 7
            )
            extras = bytes(4) + b"\xbe\xde\0\1" + bytes(4)
            sender.sendto(header + extras + payload + b"\0\0\3", server.addresses["rtp"])
    return server.wait("summary")[0]


@pytest.mark.parametrize("seed", range(3))
def test_rtp_is_reordered_and_its_losses_keep_the_clock(server, detector, seed):
    rng, lost = np.random.default_rng(seed), {20, 50, 51, 52, *range(100, 115)}
    arriving = [n for n in [*range(200), 30, 60] if n not in lost]
    arriving.sort(key=lambda n: n + rng.uniform(0, 4))
    summary = send_rtp(server, [(n, 160 * n, 0, MULAW[n]) for n in arriving])
    stream, expected = detector.stream(8000), []
    for n in range(200):
        expected += (
            stream.skip(160) if n in lost else stream.push(streamguard.decode(MULAW[n], "mulaw"))
        )
    server.assert_verdicts(summary["source"], expected + stream.finish())
    assert summary["heard_fraction"] == 1 - len(lost) / 200


def test_rtp_silence_suppression_and_dtmf_are_not_loss(server):
    packets = [(n, 160 * n, 0, MULAW[n]) for n in range(50)] + [(50, 8000, 101, bytes(4))]
    packets += [(n + 1, 160 * n + 16_000, 0, MULAW[n]) for n in range(50, 100)]
    summary = send_rtp(server, packets)
    assert (summary["duration_s"], summary["heard_fraction"]) == (4, 1)


def test_an_unknown_payload_type_is_reported_once(server):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for n in range(20):
            sender.sendto(
                struct.pack(">BBHII", 0x80, 18, n, 0, 1) + bytes(20), server.addresses["rtp"]
            )
    send_rtp(server, [(0, 0, 0, MULAW[0])])
    (error,) = server.find("error")
    assert "unknown payload type 18" in error["message"]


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
