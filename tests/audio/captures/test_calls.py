import io
import random
import subprocess
from collections import Counter

import numpy as np
import pytest

import streamguard
from capturing import CALLEE, CALLER, exchange, flow, pcap, tcp, two_way_call, udp
from helpers import SYNTHETIC, command, parse, require, run_stream
from streamguard.audio.captures.calls import read_capture
from streamguard.audio.captures.legs import ABSENT, CUT_SHORT
from streamguard.audio.captures.unsignalled import ENCRYPTED
from streamguard.audio.rtp.playout import NETWORK_LOSS
from streamguard.audio.samples import as_float32
from streamguard.audio.sip.sdp import NO_KEY
from telephony import (
    KEY,
    crypto,
    encoded,
    likeness,
    media,
    multipart,
    protected,
    request,
    rtp_stream,
    sdp,
    sip,
    speech,
)

ULAW, ALAW = encoded("ulaw")[:250], encoded("alaw", SYNTHETIC)[:250]
VOICES = [
    as_float32(streamguard.decode(b"".join(payloads), encoding))
    for payloads, encoding in ((ULAW, "mulaw"), (ALAW, "alaw"))
]
A, B = (CALLER, 4000), (CALLEE, 5000)


def calls_in(data):
    return {call.name: call.legs for call in read_capture(io.BytesIO(data))}


def samples_of(leg):
    return np.concatenate([piece.samples[0] for piece in leg.pieces()])


def losses_of(leg):
    losses = Counter()
    for piece in leg.pieces():
        losses[piece.loss_cause] += piece.samples.size / leg.sample_rate
    return {cause: round(seconds, 3) for cause, seconds in losses.items() if cause}


def assert_voices(legs, voices=VOICES):
    for leg, voice in zip(legs, voices, strict=True):
        assert np.array_equal(samples_of(leg), voice) and not losses_of(leg) and not leg.damage


@pytest.mark.parametrize(
    "link_type, header",
    [
        (1, None),
        (1, bytes(12) + b"\x81\x00\x00\x05\x08\x00"),  # a VLAN
        (113, bytes(14) + b"\x08\x00"),  # tcpdump -i any
        (276, b"\x08\x00" + bytes(18)),
        (0, b"\2\0\0\0"),
        (101, b""),
    ],
)
def test_the_callers_leg_comes_first_on_any_link(link_type, header):
    assert_voices(calls_in(pcap(two_way_call(), link_type, header))["call-1"])


@pytest.mark.parametrize("kind", ["pcapng", "nsecpcap"])
def test_files_as_wireshark_saves_them(tmp_path, kind):
    (tmp_path / "a").write_bytes(pcap(two_way_call()))
    subprocess.run([require("editcap"), "-F", kind, "a", "b"], cwd=tmp_path, check=True)
    assert_voices(calls_in((tmp_path / "b").read_bytes())["call-1"])


def test_interfaces_with_different_links_and_clocks(tmp_path):
    (tmp_path / "a").write_bytes(pcap(two_way_call("a")))
    (tmp_path / "b").write_bytes(pcap(two_way_call("b", 10), 101, b""))
    subprocess.run([require("editcap"), "-F", "nsecpcap", "b", "c"], cwd=tmp_path, check=True)
    subprocess.run([require("mergecap"), "-w", "d", "a", "c"], cwd=tmp_path, check=True)
    calls = calls_in((tmp_path / "d").read_bytes())
    assert list(calls) == ["a", "b"] and calls["b"][0].expected_s == pytest.approx(4.98)
    for legs in calls.values():
        assert_voices(legs)


def test_packets_seen_twice_and_other_traffic_change_nothing():
    rng = random.Random(0)
    noise = flow((CALLER, 53), (CALLEE, 53), [rng.randbytes(60) for _ in range(300)])
    video = flow((CALLER, 7000), (CALLEE, 7000), rtp_stream([bytes(99)] * 50, 34))
    calls = calls_in(pcap(2 * two_way_call() + noise + video))
    assert list(calls) == ["call-1"]
    assert_voices(calls["call-1"])


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_siprec_in_fragments_or_segments(transport):
    ports = [media(n, "0 8", "recvonly", port=5000 + 2 * n) for n in (1, 2)]
    invite = request("INVITE", 1, multipart(sdp(media(1), media(2, "8"), host=CALLER)))
    answer, ends = sip("SIP/2.0 200 OK", 1, "INVITE", sdp(*ports, host=CALLEE)), (A, (CALLEE, 5060))
    packets = udp(*ends, invite)
    if transport == "tcp":
        starts = [0, 800, 400, 400, 1200]
        packets = [p for n in starts for p in tcp(*ends, invite[n : n + 400], n - 500)]
    assert len(packets) > 1
    timed = [(0, packet) for packet in packets + udp(*ends[::-1], answer)]
    timed += flow(A, (CALLEE, 5004), rtp_stream(ALAW, 8)) + flow(
        A, (CALLEE, 5002), rtp_stream(ULAW)
    )
    assert_voices(calls_in(pcap(timed))["call-1"])


def test_a_new_offer_moves_the_port_and_changes_the_codec():
    def terms(port, *line):
        offer = sdp(media(None, *line, port=4000), host=CALLER)
        return offer, sdp(media(None, *line, port=port), host=CALLEE)

    timed = exchange(1, *terms(5000, "0", "sendrecv")) + flow(A, B, rtp_stream(ULAW[:100]))
    timed += exchange(2, *terms(5008, "96", "sendrecv", "a=rtpmap:96 opus/48000/2"), 3)
    timed += flow(A, (CALLEE, 5008), rtp_stream(encoded("opus")[100:250], 96, 100, 960), 3)
    caller, callee = calls_in(pcap(timed))["call-1"]
    assert (
        not losses_of(caller)
        and likeness(samples_of(caller)[16_000:], speech()[100:250], 8000) > 0.85
    )
    assert losses_of(callee) == {ABSENT: 3}


@pytest.mark.parametrize("has_keys", [True, False])
def test_srtp_is_read_with_the_keys_in_the_sdp(has_keys):
    keys = [crypto(bytes(30)), crypto(KEY, 2)], [crypto(KEY[::-1], 2)]
    offer, answer = (
        sdp(
            media(None, "0 8", "sendrecv", *own * has_keys, port=port, transport="RTP/SAVP"), host=h
        )
        for (h, port), own in zip((A, B), keys, strict=True)
    )
    timed = exchange(1, offer, answer) + flow(A, B, protected(rtp_stream(ULAW)))
    timed += flow(B, A, protected(rtp_stream(ALAW, 8), KEY[::-1]))
    legs = calls_in(pcap(timed))["call-1"]
    if has_keys:
        assert_voices(legs)
    else:
        assert list(map(losses_of, legs)) == [{NO_KEY: 5}] * 2


@pytest.mark.parametrize("hosts", [(CALLER, CALLEE), ("2001:db8::1", "2001:db8::2")])
def test_without_sip_the_two_directions_are_paired(hosts):
    a, b = zip(hosts, (4000, 5000), strict=True)
    timed = flow(a, b, rtp_stream(ULAW)) + flow(b, a, rtp_stream(ALAW, 8, ssrc=8), 1.5)
    first, later = calls_in(pcap(timed + flow(a, b, rtp_stream(ULAW, ssrc=9), 60))).items()
    assert first[0].replace("[", "").replace("]", "") == f"{hosts[0]}:4000/00000007"
    assert_voices(first[1])
    assert_voices(later[1], VOICES[:1])


def test_what_cannot_be_heard_is_lost_with_its_cause(tmp_path):
    def losses(data):
        ((leg,),) = calls_in(data).values()
        return losses_of(leg)

    packets = rtp_stream(ULAW)
    assert losses(pcap(flow(A, B, packets[:50] + packets[75:]))) == {NETWORK_LOSS: 0.5}
    assert losses(pcap(flow(A, B, protected(packets)))) == {ENCRYPTED: 5}
    ((cause, seconds),) = losses(pcap(flow(A, B, rtp_stream(ULAW, 99)))).items()
    assert "payload type 99" in cause and seconds == 5
    (tmp_path / "a").write_bytes(pcap(flow(A, B, packets)))
    subprocess.run([require("editcap"), "-s", "96", "a", "b"], cwd=tmp_path, check=True)
    assert losses((tmp_path / "b").read_bytes()) == {CUT_SHORT: 5}


def test_a_capture_that_is_cut_short_clears_only_the_calls_that_had_ended(detector, tmp_path):
    (path := tmp_path / "a.pcap").write_bytes(pcap(two_way_call("a") + two_way_call("b", 60))[:-99])
    for name, label in (("a", "genuine"), ("b", "uncertain")):
        list(scan := detector.scan(f"{path}#{name}"))
        assert [summary.label for summary in scan.summaries] == [label, "spoof"]
        assert "cut short" in scan.damage


def test_the_command_scores_each_leg_of_each_call(detector, tmp_path):
    (tmp_path / "a.pcap").write_bytes(pcap(two_way_call("a@host") + two_way_call("../b", 10)))
    words = ["scan", "a.pcap", "--json", "--channel", "1", "--jobs", "2"]
    summaries = parse(command(*words, cwd=tmp_path).stdout, "summary")
    expected = run_stream(detector, VOICES[1:], 8000)[1].spoof_score
    assert {s["source"]: (s["channel"], s["spoof_score"]) for s in summaries} == dict.fromkeys(
        ("a.pcap#a@host", "a.pcap#..,b"), (1, pytest.approx(expected, abs=0.01))
    )


@pytest.mark.parametrize(
    "data, message",
    [
        (b"RIFF", "not a pcap"),
        (pcap([]), "holds no RTP"),
        (pcap([])[:10], "cut short"),
        (pcap(flow(A, B, rtp_stream(ULAW[:9])), 105), "link type, 105,"),
    ],
    ids=range(4),
)
def test_a_capture_without_calls_gets_one_clear_error(data, message):
    with pytest.raises(streamguard.AudioError, match=message):
        calls_in(data)
