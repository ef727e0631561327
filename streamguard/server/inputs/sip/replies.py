"""Our responses to SIP requests."""

import secrets
from collections.abc import Mapping

from aiosipua import SipResponse

from streamguard.audio.sip.messages import METADATA, SDP, Message
from streamguard.errors import BusyError, ProtocolError, StreamguardError
from streamguard.server.inputs.sip.links import Link

METHODS = ("INVITE", "ACK", "BYE", "CANCEL", "OPTIONS", "UPDATE", "INFO")
# We send no provisional responses, so a demand that they be reliable is met.
EXTENSIONS = {"siprec", "timer", "100rel"}
ABILITIES = {
    "Allow": ", ".join(METHODS),
    "Accept": ", ".join((SDP, *METADATA, "multipart/mixed")),
    "Supported": "siprec, timer",
}
PHRASES = {
    200: "OK",
    400: "Bad Request",
    405: "Method Not Allowed",
    415: "Unsupported Media Type",
    420: "Bad Extension",
    481: "Call/Transaction Does Not Exist",
    488: "Not Acceptable Here",
    491: "Request Pending",
    500: "Server Internal Error",
    503: "Service Unavailable",
}


class Refusal(ProtocolError):
    """A request that gets this status, where any other fault would get 400."""

    def __init__(self, status: int, why: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(why)
        self.status = status
        self.headers = headers or {}


def new_tag() -> str:
    return secrets.token_hex(8)


def reply(
    request: Message,
    link: Link,
    status: int,
    headers: Mapping[str, str] | None = None,
    sdp: str = "",
    tag: str | None = None,
) -> bytes:
    response = SipResponse(body=sdp.encode(), status_code=status, reason_phrase=PHRASES[status])
    top, *others = request.sip.get_header_values("via")
    sent_by, *params = (param.strip() for param in top.split(";"))
    params = [f"rport={link.peer[1]}" if param == "rport" else param for param in params]
    for via in (";".join((sent_by, *params, f"received={link.peer[0]}")), *others):
        response.add_header("Via", via)
    for name in ("Record-Route", "From", "To", "Call-ID", "CSeq"):
        for value in request.sip.get_header_values(name):
            response.add_header(name, value)
    if not request.to_tag:
        response.set_header("To", f"{request.header('to')};tag={tag or new_tag()}")
    for name, value in {**(headers or {}), **({"Content-Type": SDP} if sdp else {})}.items():
        response.set_header(name, value)
    return bytes(response)


def refuse(request: Message, link: Link, error: StreamguardError) -> bytes:
    """With the reason where the client's log will show it."""
    status, headers = (503 if isinstance(error, BusyError) else 400), {}
    if isinstance(error, Refusal):
        status, headers = error.status, dict(error.headers)
    why = "".join(c if c.isprintable() and c not in '"\\' else " " for c in str(error)[:200])
    return reply(request, link, status, headers | {"Warning": f'399 streamguard "{why}"'})
