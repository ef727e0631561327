import random

import pytest

from streamguard.audio.codecs.table import CODECS
from streamguard.audio.sip.messages import Body, Framer, parse_message, read_body
from streamguard.audio.sip.metadata import MOST_ENTRIES, Metadata, Participant
from streamguard.audio.sip.sdp import parse_sdp
from streamguard.errors import ProtocolError
from telephony import PEOPLE, TWO_LEGS, media, metadata, multipart, request, sdp

CALLER, AGENT = (Participant(aor, name) for aor, name, _ in PEOPLE)


@pytest.mark.parametrize("seed", range(5))
def test_a_tcp_stream_may_be_split_anywhere(seed):
    messages = [request("INVITE", 1, multipart()), request("ACK", 1), request("BYE", 2)]
    messages[0] = messages[0].replace(b"Content-Length:", b"l :")
    rng, data, framer, found = random.Random(seed), b"\r\n\r\n".join(messages), Framer(), []
    while data:
        size = rng.choice([1, 2, 3, 50, 700])
        found += framer.feed(data[:size])
        data = data[size:]
    assert found == messages


@pytest.mark.parametrize("data", [b"a" * 70_000, request("INVITE", 1, Content_Length=10**12)])
def test_a_message_past_the_limit_is_refused_before_it_has_come(data):
    with pytest.raises(ProtocolError, match="over 65535 bytes"):
        Framer().feed(data)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\r\n", "\n"),
        lambda text: text.replace("rs-metadata+xml", "rs-metadata"),
        lambda text: text.replace("Content-Type: ", "content-type:"),
        lambda text: text.replace(
            "--part--", "--part\r\nContent-Type: application/gtd\r\n\r\nIAM,"
        ),
    ],
)
def test_bodies_as_vendors_write_them(change):
    kind = 'Multipart/Mixed; boundary="part"'
    body = read_body(parse_message(request("INVITE", 1, change(multipart()), Content_Type=kind)))
    assert parse_sdp(body.sdp) == parse_sdp(TWO_LEGS)
    assert body.metadata.split() == metadata(*PEOPLE).split()


def test_either_part_may_come_alone():
    assert read_body(parse_message(request("INVITE", 1, TWO_LEGS))) == Body(TWO_LEGS)
    assert read_body(parse_message(request("UPDATE", 1, "<a/>"))) == Body(metadata="<a/>")


def test_codecs_go_by_their_rtpmap():
    maps = ["97 telephone-event/8000", "96 opus/48000/2", "98 AMR-WB/16000", "99 AMR/8000"]
    maps += ["100 L16/16000", "102 iLBC/8000", "103 L16/8000/2"]
    options = ["a=fmtp:98 mode-set=2; octet-align=1", "a=fmtp:99 crc=1"]
    attributes = [f"a=rtpmap:{entry}" for entry in maps] + options
    (line,) = parse_sdp(sdp(media(1, "9 4 97 96 98 99 100 102 103 13", "sendonly", *attributes)))
    assert line.formats == {
        9: CODECS["g722"],
        97: None,
        96: CODECS["opus"],
        98: CODECS["amrwb-aligned"],
        100: CODECS["slin16"].in_rtp(),
        13: None,
    }


def test_a_line_takes_the_sessions_direction():
    lines = parse_sdp(sdp(["a=inactive", "m=audio 2 RTP/AVP 0"], media()))
    assert [line.sends for line in lines] == [False, True]


OLDER = """\ufeff<?xml version='1.0' encoding='UTF-8'?>
<t:recording xmlns:t='urn:ietf:params:xml:ns:recording'>
  <t:session id="c2Vzc2lvbg=="/>
  <t:participant id="b"><t:nameID aor="sip:2001@bank.example"><t:name>Desk 1</t:name></t:nameID>
    <t:send> y </t:send></t:participant>
  <t:participant id="a"><t:nameID aor="sip:+15550100@carrier.example"><t:name>Caller</t:name>
    </t:nameID><t:send>x</t:send></t:participant>
  <t:stream id="x"><t:label> 1 </t:label></t:stream><t:stream id="y"><t:label>2</t:label></t:stream>
</t:recording>\0"""


@pytest.mark.parametrize("text", [metadata(*PEOPLE), OLDER])
def test_labels_lead_to_participants_in_each_dialect(text):
    (found := Metadata()).update(text)
    assert [found.sender_of(label) for label in ("1", "2", "3", None)] == [
        CALLER,
        AGENT,
        None,
        None,
    ]
    assert found.session == {"session_id": "c2Vzc2lvbg=="} and CALLER.number == "+15550100"


def test_a_partial_update_adds_to_the_snapshot():
    (found := Metadata()).update(metadata(*PEOPLE))
    for n in range(2 * MOST_ENTRIES):
        newcomer = f'<participant id="{n}"><nameID aor="tel:{n}"/><send>s1</send></participant>'
        found.update(f"<recording><datamode>partial</datamode>{newcomer}</recording>")
        assert found.sender_of("2").number == str(n)
        assert n > 9 or found.sender_of("1") == CALLER
    assert len(found.participants) == MOST_ENTRIES


@pytest.mark.parametrize("text", ['<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "<a>", ""])
def test_bad_xml_is_refused(text):
    with pytest.raises(ProtocolError, match="SIPREC metadata"):
        Metadata().update(text)
