"""Play files to `streamguard serve --sip` as the legs of one SIPREC call, the caller's first.

python examples/play_siprec.py examples/synthetic.flac examples/genuine.flac
"""

import argparse
import asyncio
import re
import socket
import struct
import uuid
from itertools import zip_longest

from play_call import PACKET, RATE, packets


def recording_body(host: str, legs: int) -> str:
    offer = ["v=0", f"o=- 1 1 IN IP4 {host}", "s=-", f"c=IN IP4 {host}", "t=0 0"]
    metadata = ['<recording xmlns="urn:ietf:params:xml:ns:recording:1">']
    for n in range(legs):
        offer += ["m=audio 9 RTP/AVP 0", f"a=label:{n}", "a=sendonly"]
        metadata += [
            f'<participant participant_id="p{n}"><nameID aor="sip:{100 + n}@example.com"/>',
            f'</participant><stream stream_id="s{n}"><label>{n}</label></stream>',
            f'<participantstreamassoc participant_id="p{n}"><send>s{n}</send>',
            "</participantstreamassoc>",
        ]
    lines = ["--part", "Content-Type: application/sdp", "", *offer, ""]
    lines += ["--part", "Content-Type: application/rs-metadata+xml", "", *metadata, "</recording>"]
    return "\r\n".join([*lines, "--part--", ""])


async def play(address: str, legs: list[list[bytes]], call_id: str, speed: float = 1) -> None:
    """Each leg is a list of 20 ms packets of mu-law."""
    loop, (host, _, port) = asyncio.get_running_loop(), address.rpartition(":")
    reader, writer = await asyncio.open_connection(host, int(port))
    own_host, own_port = writer.get_extra_info("sockname")[:2]
    callee = f"<sip:recorder@{address}>"

    def send(method: str, sequence: int, body: str = "") -> None:
        lines = [
            f"{method} sip:recorder@{address} SIP/2.0",
            f"Via: SIP/2.0/TCP {own_host}:{own_port};branch=z9hG4bK{uuid.uuid4().hex}",
            "From: <sip:controller@example.com>;tag=1",
            f"To: {callee}",
            f"Call-ID: {call_id}",
            f"CSeq: {sequence} {method}",
            f"Contact: <sip:controller@{own_host}:{own_port};transport=tcp>;+sip.src",
            *(["Require: siprec", "Content-Type: multipart/mixed;boundary=part"] if body else []),
            f"Content-Length: {len(body)}",
        ]
        writer.write("\r\n".join([*lines, "", body]).encode())

    send("INVITE", 1, recording_body(own_host, len(legs)))
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    if not head.startswith("SIP/2.0 200"):
        raise ConnectionRefusedError(head)
    answer = await reader.readexactly(int(re.search(r"Content-Length: (\d+)", head)[1]))
    callee = re.search(r"\nTo: (.*)\r", head)[1]
    send("ACK", 1)
    ports, began = [int(port) for port in re.findall(rb"m=audio (\d+)", answer)], loop.time()
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        for n, payloads in enumerate(zip_longest(*legs)):
            await asyncio.sleep(began + n * PACKET / RATE / speed - loop.time())
            for target, payload in zip(ports, payloads, strict=True):
                if payload:
                    header = struct.pack(">BBHII", 0x80, 0, n % 2**16, n * PACKET, target)
                    udp.sendto(header + payload, (host, target))
    send("BYE", 2)
    await reader.readuntil(b" BYE\r\n")
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--to", default="127.0.0.1:5060", metavar="HOST:PORT")
    given = parser.parse_args()
    asyncio.run(play(given.to, [packets(file, "rtp") for file in given.files], str(uuid.uuid4())))
