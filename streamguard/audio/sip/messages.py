"""SIP messages: cut from a TCP stream, checked, and their bodies taken apart."""

import email
import logging
import re
from dataclasses import dataclass

from aiosipua import SipMessage, SipRequest, SipResponse

from streamguard.errors import ProtocolError

MOST_BYTES = 65_535  # all that a datagram can hold
BLANK_LINE = re.compile(rb"\r?\n\r?\n")
LENGTH = re.compile(rb"^(?:content-length|l)[ \t]*:[ \t]*(\d{1,18})", re.IGNORECASE | re.MULTILINE)
START = re.compile(rb"SIP/2\.0 \d{3}|[A-Z]{3,12} \S{1,2000} SIP/2\.0")
SDP = "application/sdp"
METADATA = ("application/rs-metadata+xml", "application/rs-metadata")

logging.getLogger("aiosipua").addHandler(logging.NullHandler())  # we report faults ourselves


@dataclass(frozen=True, slots=True)
class Message:
    """One that has every header needed to answer it."""

    sip: SipRequest | SipResponse
    method: str
    """For a response, that of its request."""
    status: int | None
    call_id: str
    sequence: int
    branch: str | None
    from_tag: str | None
    to_tag: str | None

    def header(self, name: str) -> str:
        return self.sip.get_header(name) or ""

    def words(self, name: str) -> set[str]:
        """Of a header that is a list, in lower case."""
        return set(",".join(self.sip.get_header_values(name)).lower().replace(",", " ").split())


@dataclass(frozen=True, slots=True)
class Body:
    sdp: str | None = None
    metadata: str | None = None


def parse_message(data: bytes) -> Message:
    try:
        if not START.match(data := data.lstrip(b"\r\n")):
            raise ValueError("no start line")
        sip = SipMessage.parse(data)
        vias, cseq, sender, receiver = sip.via, sip.cseq, sip.from_addr, sip.to_addr
        if not (vias and cseq and cseq.method and sender and receiver and sip.call_id):
            raise ValueError("a header is missing")
    except ValueError:
        raise ProtocolError(
            "a message is not SIP, or lacks a valid Via, From, To, Call-ID or CSeq"
        ) from None
    method, status = (
        (sip.method, None) if isinstance(sip, SipRequest) else (cseq.method, sip.status_code)
    )
    tags = sender.params.get("tag"), receiver.params.get("tag")
    return Message(sip, method, status, sip.call_id, cseq.seq, vias[0].params.get("branch"), *tags)


def read_body(message: Message) -> Body:
    """Parts of other types, which some vendors add, are passed over."""
    length, body = message.header("content-length"), message.sip.body
    if re.fullmatch("[0-9]{1,18}", length) and int(length) > len(body):
        raise ProtocolError(f"the body has only {len(body)} of its {length} bytes")
    if not body.strip():
        return Body()
    head = f"Content-Type: {message.header('content-type')}\r\n\r\n".encode()
    texts: dict[str, str] = {}
    try:
        whole = email.message_from_bytes(head + body)
        for part in whole.walk():
            if isinstance(content := part.get_payload(decode=True), bytes):
                texts.setdefault(part.get_content_type(), content.decode(errors="replace"))
    except ValueError, RecursionError:
        raise ProtocolError("the multipart body is malformed") from None
    if whole.get_content_maintype() == "multipart" and not whole.is_multipart():
        raise ProtocolError("the multipart body lacks the boundary that its Content-Type names")
    return Body(texts.get(SDP), texts.get(METADATA[0]) or texts.get(METADATA[1]))


class Framer:
    """Whole messages from the pieces of a TCP stream."""

    def __init__(self) -> None:
        self.pending = bytearray()
        self._searched = 0
        self._size: int | None = None

    def feed(self, data: bytes) -> list[bytes]:
        self.pending += data
        messages = []
        while (size := self._next_size()) and size <= len(self.pending):
            messages.append(bytes(self.pending[:size]))
            del self.pending[:size]
            self._searched, self._size = 0, None
        return messages

    def _next_size(self) -> int | None:
        if self._size is None:
            if self.pending.startswith((b"\r", b"\n")):  # keep-alives
                self.pending = self.pending.lstrip(b"\r\n")
            if blank := BLANK_LINE.search(self.pending, max(self._searched - 3, 0)):
                length = LENGTH.search(self.pending, 0, blank.start())
                self._size = blank.end() + (int(length[1]) if length else 0)
            self._searched = len(self.pending)
        if (self._size or len(self.pending)) > MOST_BYTES:
            raise ProtocolError(f"a SIP message is over {MOST_BYTES} bytes")
        return self._size
