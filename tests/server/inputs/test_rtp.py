"""`--rtp` over loopback. The sequencing itself is tested under audio."""

import socket
import struct
import subprocess
import time

import numpy as np
import pytest

import play_call
import streamguard
from helpers import GENUINE, SYNTHETIC, require
from serving import serving
from sip_client import send_packets
from telephony import encoded, rtcp, rtp, rtp_stream

MULAW = play_call.packets(GENUINE, "rtp")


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


@pytest.mark.parametrize(
    "coding, channels",
    [
        ("-ar 44100 -c:a pcm_s16be", 1),
        ("-ar 44100 -ac 2 -c:a pcm_s16be", 2),
        ("-c:a libopus -payload_type 107", 1),
    ],
)
def test_the_standards_linear_types_and_opus_from_ffmpeg(server, coding, channels):
    source = ["-v", "error", "-readrate", "3", "-t", "5", "-i", SYNTHETIC, *coding.split()]
    target = ["-rtpflags", "send_bye", "-f", "rtp", f"rtp://{server.addresses['rtp']}"]
    subprocess.run([require("ffmpeg"), *source, *target], check=True, capture_output=True)
    found = [(s["label"], s["duration_s"]) for s in server.wait("summary", count=channels)]
    assert found == [("spoof", pytest.approx(5, abs=0.05))] * channels


def test_a_fake_is_heard_after_a_restart_key_presses_and_a_change_of_codec(server):
    packets = [
        rtp(0, 0, 96, bytes(4)),
        *rtp_stream(MULAW[:200], first=1),
        rtp(201, 0, 118, bytes(4)),
    ]
    send_packets(packets + rtp_stream(encoded("g722", SYNTHETIC), 9), server.addresses["rtp"])
    (summary,) = server.wait("summary")
    assert (summary["label"], summary["heard_fraction"]) == ("spoof", 1)
    assert summary["duration_s"] == 4 + len(encoded("g722", SYNTHETIC)) / 50
    assert not server.find("error")


def test_a_call_that_turns_to_an_unknown_type_is_not_genuine(server):
    packets = rtp_stream(MULAW[:250]) + rtp_stream(MULAW[:250], 98, first=250)
    send_packets(packets, server.addresses["rtp"])
    (summary,) = server.wait("summary")
    assert (summary["label"], summary["heard_fraction"]) == ("uncertain", 0.5)
    assert "unknown payload type 98" in summary["loss_cause"]


def test_an_unknown_type_is_refused_once_unless_a_setting_names_it(detector):
    with serving(detector, rtp_formats={98: "amrwb"}) as server:
        send_packets(rtp_stream(MULAW[:20], 4), server.addresses["rtp"])
        send_packets(rtp_stream(encoded("amrwb")[:250], 98, step=320), server.addresses["rtp"])
        (summary,), (error,) = server.wait("summary"), server.find("error")
    assert "unknown payload type 4" in error["message"]
    assert (summary["duration_s"], summary["heard_fraction"]) == (5, 1) and summary["speech_s"] > 3


@pytest.mark.parametrize("port_step", [0, 1])
def test_a_hold_does_not_split_a_call_while_its_rtcp_goes_on(server, port_step):
    host, port = server.addresses["rtp"]
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for packet in rtp_stream(MULAW[:100]):
            sender.sendto(packet, (host, port))
        for _ in range(15):  # three times the idle limit
            time.sleep(0.2)
            send_packets([rtcp()], (host, port + port_step))
        for n in range(100, 200):
            sender.sendto(rtp(n, 160 * n + 24_000, 0, MULAW[n]), (host, port))
    (summary,) = server.wait("summary")
    assert (summary["duration_s"], summary["heard_fraction"]) == (7, 1)


def test_an_rtcp_goodbye_ends_the_call(detector):
    with serving(detector, limits={"rtp_idle_s": 600}) as server:
        send_packets([*rtp_stream(MULAW[:50]), rtcp(goodbye=True)], server.addresses["rtp"])
        assert server.wait("summary")[0]["duration_s"] == 1
