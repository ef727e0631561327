"""Answers each SIP request once, and passes it to its call."""

import time
from collections import OrderedDict

from streamguard.audio.sip.messages import Body, Message, parse_message, read_body
from streamguard.errors import BusyError, ProtocolError, StreamguardError
from streamguard.server.calls import Switchboard
from streamguard.server.inputs.endings import Endings
from streamguard.server.inputs.settings import Address, InputSettings
from streamguard.server.inputs.sip.dialog import TRANSACTION_S, Dialog
from streamguard.server.inputs.sip.links import Link
from streamguard.server.inputs.sip.ports import Ports
from streamguard.server.inputs.sip.recording import Recording
from streamguard.server.inputs.sip.replies import (
    ABILITIES,
    EXTENSIONS,
    METHODS,
    Refusal,
    refuse,
    reply,
)
from streamguard.server.inputs.sip.session import Session

MOST_REMEMBERED_BYTES = 16 << 20  # of responses, kept for requests that come again
JUNK_REPORT_S = 10

_Transaction = tuple[str, int, str | None, str]  # Call-ID, CSeq, branch and method


class SipServer:
    def __init__(self, board: Switchboard, config: InputSettings, host: str) -> None:
        self._board = board
        self._config = config
        self._ports = Ports(host, *config.sip_media_ports)
        self._sessions: dict[tuple[str, str | None], Session] = {}  # by Call-ID and their tag
        self._responses = OrderedDict[_Transaction, tuple[float, bytes]]()
        self._remembered_bytes = 0
        self._endings = Endings()
        self._next_junk_report_s = 0.0

    def admits(self, host: str) -> bool:
        if not (allowed := bool(host) and self._config.allows(host)):
            self._board.metrics.refusals.labels("sender").inc()
        return allowed

    def uses(self, link: Link) -> bool:
        return any(session.dialog.link is link for session in self._sessions.values())

    def receive(self, data: bytes, link: Link) -> None:
        try:
            message = parse_message(data)
        except ProtocolError as error:
            return self.report_junk(error)
        if message.status is not None:
            if session := self._sessions.get((message.call_id, message.to_tag)):
                session.answered(message)
        elif message.method == "ACK":
            if session := self._live_session(message):
                session.acknowledged(message)
        else:
            link = link.back_from(message)
            link.send(self._response(message, link))

    def report_junk(self, error: ProtocolError) -> None:
        if (now := time.monotonic()) >= self._next_junk_report_s:  # a client repeats itself
            self._next_junk_report_s = now + JUNK_REPORT_S
            self._board.report("sip", error)

    async def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].stop()
        await self._endings.wait()

    def _response(self, request: Message, link: Link) -> bytes:
        now, responses = time.monotonic(), self._responses
        while responses and (
            now - next(iter(responses.values()))[0] > TRANSACTION_S
            or self._remembered_bytes > MOST_REMEMBERED_BYTES
        ):
            self._remembered_bytes -= len(responses.popitem(last=False)[1][1])
        if (key := _transaction(request, request.method)) not in responses:
            try:
                response = self._handle(request, link)
            except StreamguardError as error:
                response = refuse(request, link, error)
            responses[key] = now, response
            self._remembered_bytes += len(response)
        return responses[key][1]

    def _handle(self, request: Message, link: Link) -> bytes:
        if request.method not in METHODS:
            raise Refusal(405, "this server only listens to calls", ABILITIES)
        if request.method == "CANCEL":  # always too late, as every INVITE is answered at once
            known = _transaction(request, "INVITE") in self._responses
            return reply(request, link, 200 if known else 481)
        if session := self._live_session(request):
            return session.request(request, link)
        if request.to_tag or request.method not in ("INVITE", "OPTIONS"):
            raise Refusal(481, "the call has ended, or never began")
        if request.method == "INVITE":
            return self._start(request, link)
        if reason := self._board.refusal():
            raise Refusal(503, f"the server is {reason}")
        return reply(request, link, 200, ABILITIES)

    def _live_session(self, request: Message) -> Session | None:
        session = self._sessions.get((request.call_id, request.from_tag))
        is_live = session and not session.is_over and request.to_tag in (None, session.dialog.tag)
        return session if is_live else None

    def _start(self, invite: Message, link: Link) -> bytes:
        now, own, config = time.monotonic(), link.local(), self._config
        own = Address(str(config.sip_public_address or own.host), own.port)
        recording = Recording(invite, self._board, config, self._ports, own.host)
        try:
            if unknown := ", ".join(sorted(invite.words("require") - EXTENSIONS)):
                raise Refusal(420, f"the INVITE requires {unknown}", {"Unsupported": unknown})
            if (body := read_body(invite)) == Body() and invite.sip.body.strip():
                raise Refusal(415, "the body has neither SDP nor SIPREC metadata", ABILITIES)
            sdp = recording.follow(body, now)
        except StreamguardError as error:
            if not isinstance(error, BusyError):  # which the switchboard has recorded
                self._board.refuse(invite.call_id, recording.protocol, error, recording.tags)
            raise
        if earlier := self._sessions.get(key := (invite.call_id, invite.from_tag)):
            earlier.stop()
        dialog = Dialog(invite, link, own, recording.protocol == "siprec")
        dialog.take(invite, link, now)
        self._sessions[key] = session = Session(
            dialog, recording, config.limits.idle_s, self._endings, lambda: self._sessions.pop(key)
        )
        return session.invited(invite, sdp, body.sdp is not None)


def _transaction(request: Message, method: str) -> _Transaction:
    return request.call_id, request.sequence, request.branch, method
