"""One audio line of a call: its ports, its keys and its packets."""

import socket

from streamguard.audio.rtp.formats import NEGOTIATED
from streamguard.audio.rtp.packets import RTCP_TYPES
from streamguard.audio.rtp.receiver import Receiver
from streamguard.audio.rtp.srtp import Crypto, Decrypter
from streamguard.audio.sip.sdp import MediaLine
from streamguard.server.calls import Switchboard
from streamguard.server.inputs.settings import InputSettings
from streamguard.server.inputs.track import Track
from streamguard.server.inputs.udp import waiting

REPORTS_S = 1  # between looks at the RTCP port
# Silence need not be sent, but a line that brings nothing at all for this long is broken.
FIRST_PACKET_S, NEXT_PACKET_S = 1, 30
NEVER_CAME = "no RTP arrived (a firewall may block sip_media_ports)"
NOT_ALLOWED = "the RTP came from an address that --allow does not list"
STOPPED = "the RTP stopped before the call ended"


class MediaStream:
    """Its packets wait in the system's buffer until `read`, to save a wake-up for each."""

    def __init__(
        self,
        sockets: tuple[socket.socket, socket.socket],
        track: Track,
        board: Switchboard,
        config: InputSettings,
    ) -> None:
        self.track = track
        self.port: int = sockets[0].getsockname()[1]
        self.own_key: Crypto | None = None
        self.heard_s = 0.0
        self._media, self._reports = sockets
        self._board = board
        self._config = config
        self._receiver = Receiver(track, NEGOTIATED)
        self._decrypter = Decrypter()
        self._allowed: str | None = None  # the latest sender, to save checking each packet
        self._has_had_rtp = self._has_refused = False
        self._active_s: float | None = None  # since when, unless it is on hold
        self._reports_due_s = 0.0

    def follow(self, line: MediaLine, now: float) -> None:
        """Take up what the client now says that it sends."""
        self.read(now)
        if line.is_audio and not line.fault:
            self._receiver.expect(line.formats)
            self._decrypter.use(theirs := next(iter(line.keys), None))
            own = self.own_key
            if not (own and theirs and (own.tag, own.suite) == (theirs.tag, theirs.suite)):
                self.own_key = theirs.answer() if theirs else None
        if not (line.is_audio and line.sends):
            self._pause(now)
        elif self._active_s is None:
            self._active_s = now

    def read(self, now: float) -> None:
        for data, source in waiting(self._media):
            if source[0] == self._allowed or self._allows(source[0]):
                if packet := self._decrypter.parse(data, now):
                    self.heard_s, self._has_had_rtp = now, True
                    self._receiver.receive(packet)
                elif data[1:] and data[1] in RTCP_TYPES:
                    self.heard_s = now
        if now >= self._reports_due_s:
            self._reports_due_s = now + REPORTS_S
            for _, source in waiting(self._reports):
                self.heard_s = now if self._allows(source[0]) else self.heard_s

    def close(self, now: float) -> None:
        with self._media, self._reports:
            self.read(now)
            self._pause(now)
            self._receiver.flush()

    def _allows(self, host: str) -> bool:
        if allowed := self._config.allows(host):
            self._allowed = host
        else:
            self._has_refused = True
            self._board.metrics.refusals.labels("sender").inc()
        return allowed

    def _pause(self, now: float) -> None:
        if self._active_s is None:
            return
        active_s, self._active_s = self._active_s, None
        self._receiver.hold()
        if not self._has_had_rtp and now - active_s > FIRST_PACKET_S:
            self._receiver.lose(now - active_s, NOT_ALLOWED if self._has_refused else NEVER_CAME)
        elif (quiet_s := now - max(active_s, self.heard_s)) > NEXT_PACKET_S:
            self._receiver.lose(quiet_s, STOPPED)
