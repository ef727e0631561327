"""`--sip` driven by SIPp, with FFmpeg as the source of RTP.

Each step of a call is a run of its own, so that the audio in between needs no timing.
"""

import re
import select
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from helpers import GENUINE, SYNTHETIC, require
from sip_client import serving_sip
from telephony import BOUNDARY, TWO_LEGS, media, multipart, sdp


def send(method, sequence, body="", tag="[peer_tag_param]", *headers):
    kind = BOUNDARY if body.startswith("--") else "application/sdp"
    lines = [
        f"{method} sip:recorder@[remote_ip]:[remote_port] SIP/2.0",
        "Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch];rport",
        "From: <sip:controller@[local_ip]>;tag=1",
        f"To: <sip:recorder@[remote_ip]>{tag}",
        "Call-ID: [call_id]",
        f"CSeq: {sequence} {method}",
        "Contact: <sip:controller@[local_ip]:[local_port]>;+sip.src",
        *headers,
        *([f"Content-Type: {kind}"] if body else []),
        "Content-Length: [len]",
    ]
    text = "\n".join([*lines, "", *body.splitlines()])
    retry = "" if method == "ACK" else 'retrans="500"'
    return f"<send {retry}><![CDATA[\n{text}\n]]></send>"


def invite(sequence, body, tag="", status=200, *headers):
    asked = send("INVITE", sequence, body, tag, "Require: siprec", *headers)
    return f'{asked}<recv response="{status}"/>{send("ACK", sequence)}'


def bye(sequence, tag="[peer_tag_param]"):
    return f'{send("BYE", sequence, "", tag)}<recv response="200"/>'


class Sipp:
    def __init__(self, folder, address, transport="u1"):
        self._folder, self._address, self._transport = folder, address, transport
        self.tag, self.ports, self.log = "", [], ""

    def run(self, *steps):
        scenario = f'<?xml version="1.0"?><scenario name="step">{"".join(steps)}</scenario>'
        (self._folder / "step.xml").write_text(scenario)
        options = f"-sf step.xml -t {self._transport} -m 1 -cid_str call-1 -nostdin -timeout 60"
        options += " -i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -trace_msg -message_file log"
        command = [require("sipp"), *options.split(), "-timeout_error", str(self._address)]
        result = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        self.log = (self._folder / "log").read_text()
        self.tag = re.search(r"\nTo: .*(;tag=\w+)", self.log)[1]
        if "o=streamguard" in self.log:
            self.ports = re.findall(r"m=audio (\d+)", self.log.split("o=streamguard")[1])

    def play(self, line, path, coding="-ar 8000 -c:a pcm_mulaw", start_s=0, length_s=5):
        source = f"-v error -readrate 5 -ss {start_s} -t {length_s} -i".split()
        target = ["-f", "rtp", f"rtp://127.0.0.1:{self.ports[line]}?pkt_size=172"]
        command = [require("ffmpeg"), *source, path, *coding.split(), *target]
        subprocess.run(command, check=True, capture_output=True)


def outcomes(server):
    found = sorted(server.wait("summary", "call-1", 2), key=lambda event: event["channel"])
    return [(event["label"], event["heard_fraction"], event["speech_s"] > 3.5) for event in found]


@pytest.mark.parametrize("transport", ["u1", "t1"])
def test_two_legs_with_a_hold_and_a_change_of_codec(recorder, tmp_path, transport):
    sipp = Sipp(tmp_path, recorder.addresses["sip"], transport)
    sipp.run(invite(1, multipart()))
    sipp.play(0, GENUINE, length_s=2)
    sipp.play(1, SYNTHETIC, length_s=2)
    sipp.run(invite(2, sdp(media(1, "0", "inactive"), media(2, "0", "inactive")), sipp.tag))
    assert "a=recvonly" not in sipp.log
    sipp.run(invite(3, sdp(media(1, "8"), media(2, "9")), sipp.tag))
    sipp.play(0, GENUINE, "-ar 8000 -c:a pcm_alaw", 2, 3)
    sipp.play(1, SYNTHETIC, "-ar 16000 -c:a g722", 2, 5)
    sipp.run(bye(4, sipp.tag))
    assert outcomes(recorder) == [("genuine", 1, True), ("spoof", 1, True)]
    assert not recorder.find("error")


@contextmanager
def unreliable_path(address):
    """A relay that loses each message the first time, and after that sends it twice."""
    seen, stop = set(), threading.Event()

    def relay():
        client = None
        while not stop.is_set():
            if select.select([udp], [], [], 0.05)[0]:
                data, source = udp.recvfrom(1 << 16)
                client = client or source
                for _ in range(2 * (data in seen)):
                    udp.sendto(data, address if source == client else client)
                seen.add(data)

    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        (thread := threading.Thread(target=relay)).start()
        try:
            yield f"127.0.0.1:{udp.getsockname()[1]}"
        finally:
            stop.set()
            thread.join()


def test_lost_and_repeated_messages_make_one_call(recorder, tmp_path):
    with unreliable_path(recorder.addresses["sip"]) as address:
        Sipp(tmp_path, address).run(invite(1, multipart()), '<pause milliseconds="2000"/>', bye(2))
    assert len(recorder.wait("summary", "call-1", 2)) == 2
    assert (
        recorder.board.metrics.registry.get_sample_value(
            "streamguard_calls_total", {"protocol": "siprec"}
        )
        == 1
    )
    assert not recorder.find("error")


def test_a_malformed_body_is_refused_and_the_next_call_is_taken(recorder, tmp_path):
    sipp = Sipp(tmp_path, recorder.addresses["sip"])
    sipp.run(invite(1, multipart(TWO_LEGS.replace("m=audio 6000", "m=audio")), "", 400))
    assert "SDP" in recorder.wait("error", "call-1")[0]["message"]
    sipp.run(invite(2, multipart()), bye(3))
    assert recorder.wait("summary", "call-1")


@pytest.mark.parametrize("transport", ["u1", "t1"])
def test_a_client_that_vanishes_leaves_its_summaries(detector, tmp_path, transport):
    with serving_sip(detector, limits={"idle_s": 6}) as server:
        sipp = Sipp(tmp_path, server.addresses["sip"], transport)
        sipp.run(invite(1, multipart(sdp(media(1)))))
        sipp.play(0, SYNTHETIC)
        assert server.wait("summary", "call-1")[0]["label"] == "spoof"
        assert "went silent" in server.wait("error", "call-1")[0]["message"]
