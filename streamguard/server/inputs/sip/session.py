"""One SIP call: its signalling and its audio, moved on by requests and by the clock."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from streamguard.audio.sip.messages import Body, Message, read_body
from streamguard.errors import ProtocolError, StreamguardError
from streamguard.server.inputs.endings import Endings
from streamguard.server.inputs.sip.dialog import Dialog
from streamguard.server.inputs.sip.links import Link
from streamguard.server.inputs.sip.recording import Recording
from streamguard.server.inputs.sip.replies import ABILITIES, reply

TICK_S = 0.1


class Session:
    """It outlives its call until our own BYE is answered, and then calls `forget`."""

    def __init__(
        self,
        dialog: Dialog,
        recording: Recording,
        idle_s: float,
        endings: Endings,
        forget: Callable[[], object],
    ) -> None:
        self.dialog = dialog
        self.is_over = False
        self._recording = recording
        self._idle_s = idle_s
        self._endings = endings
        self._forget = forget
        self._awaits_answer = False  # to an offer of ours, in the ACK
        self._timer = asyncio.get_running_loop().call_later(TICK_S, self._tick)

    def invited(self, request: Message, sdp: str, had_offer: bool) -> bytes:
        self._awaits_answer = not had_offer
        return self.dialog.accept(request, sdp, time.monotonic())

    def request(self, request: Message, link: Link) -> bytes:
        now = time.monotonic()
        self.dialog.take(request, link, now)
        if request.method == "BYE":
            with suppress(ProtocolError):  # some controllers send the last metadata here
                self._follow_metadata(request, now)
            self._end(now)
        elif request.method == "INFO":
            self._follow_metadata(request, now)
        elif request.method != "OPTIONS":
            body, is_invite = read_body(request), request.method == "INVITE"
            sdp = self._recording.follow(body, now, offer_to_listen=is_invite)
            if is_invite:
                return self.invited(request, sdp, body.sdp is not None)
            return self.dialog.accept(request, "" if body.sdp is None else sdp, now)
        return reply(request, link, 200, ABILITIES)

    def acknowledged(self, ack: Message) -> None:
        if self.dialog.acknowledged(ack) and self._awaits_answer:
            try:
                self._recording.follow(read_body(ack), time.monotonic())
            except StreamguardError as error:
                self.hang_up(error)

    def answered(self, response: Message) -> None:
        try:
            self.dialog.answered(response, time.monotonic())
        except ProtocolError as error:
            self.hang_up(error)

    def hang_up(self, error: StreamguardError | None = None) -> None:
        if not self.is_over:
            self.dialog.hang_up(now := time.monotonic())
            self._end(now, error)

    def stop(self) -> None:
        self.hang_up()
        self._timer.cancel()

    def _follow_metadata(self, request: Message, now: float) -> None:
        if metadata := read_body(request).metadata:
            self._recording.follow(Body(metadata=metadata), now)

    def _end(self, now: float, error: StreamguardError | None = None) -> None:
        self.is_over = True
        self.dialog.close()
        self._recording.close(now)
        if error:
            self._recording.call.cut_off(error)
        self._endings.add(self._recording.call)

    def _tick(self) -> None:
        if self.is_over and not self.dialog.is_waiting:
            self._forget()
            return
        self._timer = asyncio.get_running_loop().call_later(TICK_S, self._tick)
        now = time.monotonic()
        if self.is_over:
            self.dialog.repeat(now)
            return
        try:
            self._recording.read(now)
            self.dialog.tick(now, self._recording.heard_s, self._idle_s)
        except StreamguardError as error:
            self.hang_up(error)
