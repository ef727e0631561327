"""`--sip` against a client of our own, for what SIPp and baresip cannot easily be made to do."""

import asyncio
import re
import time

import pytest

import play_siprec
import streamguard
from helpers import SYNTHETIC, run_stream
from serving import wait_until
from sip_client import serving_sip
from streamguard.audio.sip.messages import parse_message
from streamguard.errors import ProtocolError, SettingsError
from streamguard.server.config import Secrets, check_safety, read_config
from streamguard.server.inputs.settings import Address
from streamguard.server.inputs.sip import streams
from streamguard.server.inputs.sip.dialog import Dialog
from telephony import (
    KEY,
    PEOPLE,
    TWO_LEGS,
    crypto,
    encoded,
    media,
    metadata,
    multipart,
    protected,
    request,
    rtcp,
    rtp_stream,
    sdp,
    sip,
)

REAL, FAKE = encoded("ulaw")[:250], encoded("ulaw", SYNTHETIC)[:250]
SIPREC = {"Require": "siprec", "Contact": "<sip:src@127.0.0.1>;+sip.src"}
ONE_LEG = sdp(media())


def verdicts_of(detector, payloads):
    return run_stream(detector, [streamguard.decode(b"".join(payloads), "mulaw")], 8000)[0]


def summaries(server, count=2):
    return sorted(server.wait("summary", count=count), key=lambda event: event["channel"])


def only_call(server):
    (call,) = server.board.calls
    return call


def media_lines(response):
    text = re.sub(r"(m=audio) [1-9]\d*", r"\1 PORT", response.sip.text)
    return text.split("\r\n")[5:-1]


def test_the_example_client_gets_the_verdicts_of_each_leg(recorder, detector):
    asyncio.run(play_siprec.play(str(recorder.addresses["sip"]), [FAKE, REAL], "c@host", 10))
    recorder.assert_verdicts("c@host", verdicts_of(detector, FAKE), 0)
    recorder.assert_verdicts("c@host", verdicts_of(detector, REAL), 1)


def test_every_line_is_answered_in_order_and_the_metadata_becomes_tags(recorder):
    events = "a=rtpmap:97 telephone-event/8000"
    lines = (
        media(1, "4 8 97", "sendonly", events),
        ["m=video 9 RTP/AVP 31"],
        media(2, "0", "inactive"),
    )
    headers = SIPREC | {"X-Queue": "cards", "X-Auth-Token": "hidden"}
    response = recorder.client().invite(multipart(sdp(*lines)), **headers)
    assert response.header("contact").endswith(";+sip.srs")
    assert media_lines(response) == [
        *("m=audio PORT RTP/AVP 8 97", events, "a=label:1", "a=recvonly"),
        *("m=video 0 RTP/AVP 31", "a=inactive"),
        *("m=audio PORT RTP/AVP 0", "a=label:2", "a=inactive"),
    ]
    assert only_call(recorder).tags == {
        "session_id": "c2Vzc2lvbg==",
        "ani": "+15550100",
        "caller": "Caller",
        "dnis": "2001",
        "agent": "Desk 1",
        "participant_1": PEOPLE[0][0],
        "participant_2": PEOPLE[1][0],
        "x-queue": "cards",
    }


@pytest.mark.parametrize("rule", [{"label": 2}, {"address": r"@bank\."}])
def test_a_setting_finds_the_caller_even_if_the_metadata_comes_late(detector, rule):
    with serving_sip(detector, sip_caller=rule) as server:
        (client := server.client()).invite(TWO_LEGS, **SIPREC)
        assert client.ask("UPDATE", metadata(*PEOPLE)).sip.body == b""
        assert only_call(server).tags["ani"] == "2001"
        client.play(0, rtp_stream(REAL))
        client.play(1, rtp_stream(FAKE))
        client.ask("BYE")
        assert [summary["label"] for summary in summaries(server)] == ["spoof", "genuine"]


def test_the_announced_address_may_differ_from_our_own(detector):
    with serving_sip(detector, sip_public_address="127.0.0.9") as server:
        response = server.client().invite(ONE_LEG)
    assert "c=IN IP4 127.0.0.9" in response.sip.text and "@127.0.0.9:" in response.header("contact")


def test_a_line_may_be_added_removed_and_used_again(recorder):
    (client := recorder.client("tcp")).invite(sdp(media(1)), **SIPREC)
    client.play(0, rtp_stream(REAL[:100]))
    client.invite(sdp(media(1, port=0), media(2)))
    assert client.ports[0] == 0
    client.play(1, rtp_stream(FAKE))
    assert client.invite(sdp(media(1))).status == 488
    client.invite(sdp(media(3), media(2)))
    client.play(0, rtp_stream(REAL[100:], ssrc=8))
    client.ask("BYE")
    found = [(s["label"], s["heard_fraction"]) for s in summaries(recorder)]
    assert found == [("genuine", 1), ("spoof", 1)]


def test_keys_may_change_and_ours_stays(recorder, detector):
    def offer(key):
        lines = crypto(suite="F8_128_HMAC_SHA1_80"), crypto(key, 2)
        return sdp(media(1, "0", "sendonly", *lines, transport="RTP/SAVP"))

    client, packets = recorder.client(), rtp_stream(REAL)
    first = client.invite(offer(KEY))
    assert "a=crypto:2 AES_CM_128_HMAC_SHA1_80 inline:" in first.sip.text
    assert crypto(KEY, 2) not in first.sip.text
    client.play(0, protected(packets[:125]))
    assert client.invite(offer(KEY[::-1])).sip.text == first.sip.text
    client.play(0, protected(packets[125:], KEY[::-1]))
    client.ask("BYE")
    recorder.assert_verdicts("call-1", verdicts_of(detector, REAL))


def test_a_plain_invite_may_leave_the_offer_to_us(recorder, detector):
    response = (client := recorder.client()).invite("", answer=sdp(media(None, "0", "inactive")))
    assert "a=recvonly" in media_lines(response) and "sip.srs" not in response.header("contact")
    assert only_call(recorder).tags == {"ani": "100", "caller": "Front desk", "dnis": "guard"}
    assert "a=recvonly" in media_lines(client.invite("", answer=ONE_LEG))
    client.play(0, rtp_stream(REAL))
    client.ask("BYE")
    recorder.assert_verdicts("call-1", verdicts_of(detector, REAL))


def test_repeated_requests_get_the_same_answer_and_our_200_is_repeated(recorder):
    client = recorder.client()
    client.socket.send(invite := client.message("INVITE", TWO_LEGS))
    first, repeated = client.receive(), client.receive()
    client.socket.send(invite)
    assert bytes(first.sip) == bytes(repeated.sip) == bytes(client.receive().sip)
    assert len(recorder.board.calls) == 1
    assert client.ask("CANCEL", Via=parse_message(invite).header("via")).status == 200
    client.tag = first.to_tag
    client.socket.send(bye := client.message("BYE"))
    client.socket.send(bye)
    assert [client.receive(lambda m: m.method == "BYE").status for _ in range(2)] == [200, 200]
    assert client.ask("BYE").status == 481


def test_answers_go_to_the_port_in_the_via_but_never_to_another_host(recorder):
    listener, sender = recorder.client(), recorder.client()
    via = f"SIP/2.0/UDP 127.0.0.2:{listener.socket.getsockname()[1]};branch=z9hG4bK1"
    sender.socket.send(sender.message("OPTIONS", Via=via))
    assert listener.receive().header("via") == f"{via};received=127.0.0.1"


@pytest.mark.parametrize(
    "body, headers, status, why",
    [
        (sdp(media(1, "4")), {}, 488, "none of the offered codecs"),
        (sdp(media(transport="UDP/TLS/RTP/SAVPF")), {}, 488, "encrypted"),
        (sdp(["m=video 9 RTP/AVP 31"]), {}, 488, "no audio line"),
        (sdp(*[media()] * 9), {}, 488, "8 audio streams"),
        (sdp(*[media()] * 17), {}, 400, "the most is 16"),
        (sdp(media(port="x")), {}, 400, "malformed number"),
        (multipart().replace("--part", "--other"), {}, 400, "boundary"),
        ("text", {"Content_Type": "text/plain"}, 415, "neither SDP"),
        (ONE_LEG, {"Require": "siprec, precondition"}, 420, "precondition"),
    ],
    ids=range(9),
)
def test_a_call_that_cannot_be_heard_is_refused_under_its_id(recorder, body, headers, status, why):
    response = recorder.client().invite(body, **headers)
    assert response.status == status and why in response.header("warning")
    (error,) = recorder.wait("error", "call-1")
    assert why in error["message"] and not recorder.board.calls


def test_a_bad_offer_or_bad_metadata_does_not_stop_a_call(recorder, detector):
    client = recorder.client()
    client.invite(multipart(sdp(media(1), media(2, "4")), "<recording>"))
    assert client.invite(sdp(media(1, "4"), media(2, "4"))).status == 488
    client.sequence -= 2
    assert client.ask("UPDATE").status == 500
    client.play(0, rtp_stream(REAL))
    client.ask("BYE")
    recorder.assert_verdicts("call-1", verdicts_of(detector, REAL))
    first, second = (event["message"] for event in recorder.find("error", "call-1"))
    assert "not valid XML" in first and "stream 2 is not scored" in second


@pytest.mark.parametrize(
    "settings", [{"limits": {"calls": 1}}, {"sip_media_ports": (31_990, 31_993)}]
)
def test_a_full_server_answers_503(detector, settings):
    with serving_sip(detector, **settings) as server:
        first, second = server.client(), server.client(call_id="call-2")
        assert second.ask("OPTIONS").status == first.invite(TWO_LEGS).status == 200
        assert second.invite(TWO_LEGS).status == 503 and len(server.wait("error", "call-2")) == 1
        assert second.ask("OPTIONS").status == (503 if "limits" in settings else 200)
        first.ask("BYE")
        wait_until(lambda: not server.board.calls)
        assert second.invite(TWO_LEGS).status == 200
        assert second.ask("REGISTER").status == 405


def test_only_listed_senders_are_heard(detector):
    with pytest.raises(SettingsError, match="--allow"):
        check_safety(read_config(None, {"sip": "0.0.0.0:5060"}), Secrets())
    with serving_sip(detector, allowed_senders=["127.0.0.1"]) as server:
        stranger = server.client(host="127.0.0.2", call_id="stranger")
        stranger.socket.send(stranger.message("INVITE", ONE_LEG))
        assert server.client("tcp", host="127.0.0.2").socket.recv(1) == b""
        (client := server.client()).invite(TWO_LEGS)
        client.play(0, rtp_stream(REAL), host="127.0.0.2")
        time.sleep(streams.FIRST_PACKET_S)
        client.ask("BYE")
        found = [(s["label"], s["heard_fraction"], s["loss_cause"]) for s in summaries(server)]
        assert found == [("uncertain", 0, why) for why in (streams.NOT_ALLOWED, streams.NEVER_CAME)]
        assert {event["source"] for event in server.events} == {"call-1"}


@pytest.mark.parametrize("reports", [False, True])
def test_audio_that_stops_for_good_is_lost_unless_reports_go_on(recorder, monkeypatch, reports):
    monkeypatch.setattr(streams, "NEXT_PACKET_S", 1)
    monkeypatch.setattr(streams, "REPORTS_S", 0)
    (client := recorder.client()).invite(ONE_LEG)
    client.play(0, rtp_stream(REAL))
    time.sleep(2)
    client.ports[0] += 1
    client.play(0, [rtcp()] * reports)
    client.ask("BYE")
    (summary,) = recorder.wait("summary")
    expected = ("genuine", None) if reports else ("uncertain", streams.STOPPED)
    assert (summary["label"], summary.get("loss_cause")) == expected


def test_a_session_that_is_not_refreshed_ends(recorder):
    timer = {"Supported": "timer", "Session_Expires": 2}
    response = (client := recorder.client()).invite(ONE_LEG, **timer)
    assert response.header("session-expires") == "2;refresher=uac"
    assert client.ask("UPDATE", **timer | {"Session_Expires": 3}).status == 200
    client.expect("BYE")
    assert "within 3 s" in recorder.wait("error", "call-1")[0]["message"]
    assert recorder.wait("summary")


@pytest.mark.parametrize("method", ["UPDATE", "INVITE"])
def test_we_refresh_a_session_if_asked_to(recorder, method):
    timer = {"Supported": "timer", "Session_Expires": "1;refresher=uas", "Allow": method}
    response = (client := recorder.client("tcp")).invite(ONE_LEG, **timer)
    refresh = client.expect(method)
    if method == "INVITE":
        assert refresh.sip.text == response.sip.text
        assert client.expect("ACK", None).sequence == refresh.sequence
    client.expect(method, 481)
    assert "no longer knows" in recorder.wait("error", "call-1")[0]["message"]


class Wire(list):
    name, is_open, peer, send = "UDP", True, ("127.0.0.1", 1), list.append


def dialog_on(wire, acknowledge=True):
    invite = parse_message(request("INVITE", 1))
    dialog = Dialog(invite, wire, Address("127.0.0.1", 2), is_siprec=True)
    dialog.take(invite, wire, 0)
    dialog.accept(invite, "", 0)
    if acknowledge:
        dialog.acknowledged(parse_message(request("ACK", 1)))
    return dialog


def test_a_silent_hold_lasts_while_the_client_answers():
    dialog = dialog_on(wire := Wire())
    for now in range(3600):
        dialog.tick(now, 0, 600)
        if wire:
            probe = parse_message(wire.pop())
            dialog.answered(parse_message(sip("SIP/2.0 405 -", probe.sequence, "OPTIONS")), now)
    assert probe.sequence == 59


@pytest.mark.parametrize(
    "acknowledge, is_open, media_s, end_s",
    [(1, 1, 0, 94), (0, 1, 0, 33), (0, 1, 9, 103), (1, 0, 0, 601)],
)
def test_when_a_silent_client_is_given_up(acknowledge, is_open, media_s, end_s):
    dialog = dialog_on(wire := Wire(), acknowledge)
    wire.is_open = is_open
    with pytest.raises(ProtocolError, match="went silent"):
        for now in range(999):
            dialog.tick(now, min(now, media_s), 600)
    assert now == end_s


def test_a_call_outlives_its_connection_and_is_told_of_our_stop(detector):
    with serving_sip(detector) as server:
        (first := server.client("tcp")).invite(ONE_LEG)
        first.socket.close()
        second = server.client()
        second.tag, second.sequence = first.tag, first.sequence
        assert second.invite(ONE_LEG).status == 200 and second.ports == first.ports
        second.play(0, rtp_stream(REAL))
        second.socket = second.socket.dup()
    with second.socket:
        assert second.expect("BYE", None).from_tag == first.tag
    assert server.find("summary")[0]["duration_s"] == 5


def test_junk_is_reported_once_and_stalled_connections_are_closed(detector):
    with serving_sip(detector, limits={"start_s": 0.5}) as server:
        udp, tcp, large = server.client(), server.client("tcp"), server.client("tcp")
        for data in (b"\r\n\r\n", b"hello", request("INVITE", 1, From=None)):
            udp.socket.send(data)
        assert udp.ask("OPTIONS").status == 200
        tcp.socket.send(b"\r\n\r\n")
        assert tcp.socket.recv(9) == b"\r\n"
        tcp.socket.send(b"INVITE sip:")
        large.socket.send(request("INVITE", 1, Content_Length=70_000))
        assert tcp.socket.recv(1) == large.socket.recv(1) == b""
        assert ["not SIP" in event["message"] for event in server.events] == [True]
