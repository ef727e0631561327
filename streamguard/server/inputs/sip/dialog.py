"""The signalling of one call: repeats, session timers (RFC 4028), and noticing a dead client."""

import math
import re
from dataclasses import dataclass

from aiosipua import SipRequest

from streamguard.audio.sip.messages import SDP, Message
from streamguard.errors import ProtocolError
from streamguard.server.inputs.settings import Address
from streamguard.server.inputs.sip.links import Link
from streamguard.server.inputs.sip.replies import ABILITIES, Refusal, new_tag, reply

FIRST_REPEAT_S, SLOWEST_REPEAT_S, TRANSACTION_S = 0.5, 4, 32  # RFC 3261's T1, T2 and 64 T1
PROBE_AFTER_S = 60
GONE = (408, 481)


@dataclass(slots=True)
class _Unanswered:
    data: bytes
    method: str
    sequence: int
    sent_s: float
    wait_s: float = FIRST_REPEAT_S
    due_s: float = FIRST_REPEAT_S  # after it was first sent

    def is_due(self, now: float) -> bool:
        if now - self.sent_s < self.due_s:
            return False
        self.wait_s = min(2 * self.wait_s, SLOWEST_REPEAT_S)
        self.due_s += self.wait_s
        return True


class Dialog:
    """Time is passed in, in seconds. A ProtocolError from `tick` or `answered` ends the call."""

    def __init__(self, invite: Message, link: Link, own: Address, is_siprec: bool) -> None:
        self.link = link
        self.tag = new_tag()
        self._own = own
        self._contact = f"<sip:streamguard@{own};transport={link.name.lower()}>"
        if invite.header("contact").lstrip("<").startswith("sips:") and link.name == "TLS":
            self._contact = f"<sips:streamguard@{own}>"
        self._contact += ";+sip.srs" if is_siprec else ""
        self._invite = invite
        self._target = f"sip:{Address(*link.peer[:2])}"
        self._their_sequence, self._sequence = -1, 0
        self._sdp = ""
        self._takes_update = False
        self._unacknowledged: _Unanswered | None = None
        self._question: _Unanswered | None = None
        self._interval_s = 0
        self._refresh_s = self._expiry_s = math.inf
        self._heard_s = 0.0

    @property
    def is_waiting(self) -> bool:
        """For the answer to our BYE."""
        return self._question is not None and self._question.method == "BYE"

    def take(self, request: Message, link: Link, now: float) -> None:
        """Check that a request is in turn."""
        if request.sequence <= self._their_sequence and request.method != "BYE":
            raise Refusal(500, "the request's CSeq is out of order")
        if request.method == "INVITE" and self._question and self._question.method == "INVITE":
            raise Refusal(491, "our own INVITE is under way")
        self._their_sequence, self.link, self._heard_s = request.sequence, link, now

    def accept(self, request: Message, sdp: str, now: float) -> bytes:
        """The 200 for an INVITE or UPDATE."""
        self._target = _uri(request.header("contact")) or self._target
        self._takes_update |= "update" in request.words("allow")
        self._sdp = sdp or self._sdp
        headers = {"Contact": self._contact, **ABILITIES, **self._agree_timer(request, now)}
        data = reply(request, self.link, 200, headers, sdp, self.tag)
        if request.method == "INVITE":
            self._unacknowledged = _Unanswered(data, "INVITE", request.sequence, now)
        return data

    def acknowledged(self, ack: Message) -> bool:
        """Whether it is the first ACK of our latest 200."""
        if not self._unacknowledged or ack.sequence != self._unacknowledged.sequence:
            return False
        self._unacknowledged = None
        return True

    def answered(self, response: Message, now: float) -> None:
        if not response.status or response.status < 200:
            return
        if response.method == "INVITE":
            branch = None if response.status < 300 else response.branch
            self.link.send(self._request("ACK", response.sequence, branch))
        if not (question := self._question) or question.sequence != response.sequence:
            return
        self._question, self._heard_s = None, now
        if response.status in GONE and question.method != "BYE":
            raise ProtocolError("the client no longer knows the call, and sent no BYE")

    def hang_up(self, now: float) -> None:
        self._ask("BYE", now)
        self.close()

    def close(self) -> None:
        self._unacknowledged, self._refresh_s, self._expiry_s = None, math.inf, math.inf

    def repeat(self, now: float) -> bool:
        """Send our request again if that is due, and say whether it has now gone unanswered."""
        if not self._question:
            return False
        if now - self._question.sent_s > TRANSACTION_S:
            self._question = None
            return True
        if self.link.name == "UDP" and self._question.is_due(now):
            self.link.send(self._question.data)
        return False

    def tick(self, now: float, media_s: float, idle_s: float) -> None:
        """`media_s` is when the latest packet came. Media shows a live client as well as SIP."""
        quiet_s = now - max(self._heard_s, media_s)
        unanswered = self.repeat(now)
        if waiting := self._unacknowledged:
            if now - waiting.sent_s > TRANSACTION_S:
                self._unacknowledged, unanswered = None, True
            elif waiting.is_due(now):
                self.link.send(waiting.data)
        if quiet_s > idle_s or (unanswered and quiet_s > TRANSACTION_S):
            raise ProtocolError("the client went silent without hanging up")
        if now > self._expiry_s:
            raise ProtocolError(
                f"the client did not refresh the session within {self._interval_s} s"
            )
        if self._question or self._unacknowledged or not self.link.is_open:
            return
        if now > self._refresh_s:
            self._refresh_s = now + self._interval_s / 2
            timer = {"Session-Expires": f"{self._interval_s};refresher=uac", "Supported": "timer"}
            self._ask("UPDATE" if self._takes_update else "INVITE", now, timer)
        elif quiet_s > min(PROBE_AFTER_S, idle_s / 2):  # a hold may be silent for any time
            self._ask("OPTIONS", now)

    def _agree_timer(self, request: Message, now: float) -> dict[str, str]:
        self._refresh_s = self._expiry_s = math.inf
        asked = re.match(r"0*([1-9][0-9]{0,8})\b(.*)", request.header("session-expires").lower())
        if not asked or "timer" not in request.words("supported") | request.words("require"):
            return {}
        self._interval_s = interval_s = int(asked[1])
        refresher = "uas" if "refresher=uas" in asked[2].replace(" ", "") else "uac"
        if refresher == "uas":
            self._refresh_s = now + interval_s / 2
        else:
            self._expiry_s = now + interval_s
        return {"Session-Expires": f"{interval_s};refresher={refresher}", "Require": "timer"}

    def _ask(self, method: str, now: float, headers: dict[str, str] | None = None) -> None:
        self._sequence += 1
        data = self._request(method, self._sequence, None, headers)
        self._question = _Unanswered(data, method, self._sequence, now)
        self.link.send(data)

    def _request(
        self, method: str, sequence: int, branch: str | None, more: dict[str, str] | None = None
    ) -> bytes:
        request = SipRequest(method=method, uri=self._target)
        branch = branch or f"z9hG4bK{new_tag()}"
        headers = {
            "Via": f"SIP/2.0/{self.link.name} {self._own};branch={branch};rport",
            "Max-Forwards": "70",
            "From": f"{self._invite.header('to')};tag={self.tag}",
            "To": self._invite.header("from"),
            "Call-ID": self._invite.call_id,
            "CSeq": f"{sequence} {method}",
            "Contact": self._contact,
        }
        if method == "INVITE":
            headers["Content-Type"], request.body = SDP, self._sdp.encode()
        for name, value in (headers | (more or {})).items():
            request.set_header(name, value)
        for route in self._invite.sip.get_header_values("record-route"):
            request.add_header("Route", route)
        return bytes(request)


def _uri(contact: str) -> str:
    named, bare = r"<(sips?:[^<>\s]{1,500})>", r"(sips?:[^;\s]{1,500})"
    match = re.search(named, contact) or re.match(bare, contact)
    return match[1] if match else ""
