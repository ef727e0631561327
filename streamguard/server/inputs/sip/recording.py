"""The audio of one SIP call: a leg for each line of its SDP, kept in step with its offers."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from streamguard.audio.sip.messages import Body, Message
from streamguard.audio.sip.metadata import Metadata
from streamguard.audio.sip.sdp import MediaLine, parse_sdp
from streamguard.errors import ProtocolError, StreamguardError
from streamguard.server.calls import Call, Switchboard
from streamguard.server.inputs.settings import InputSettings
from streamguard.server.inputs.sip.answers import ASSUMED_OFFER, Answers
from streamguard.server.inputs.sip.parties import (
    caller_first,
    header_tags,
    is_siprec,
    metadata_tags,
)
from streamguard.server.inputs.sip.ports import Ports
from streamguard.server.inputs.sip.replies import Refusal
from streamguard.server.inputs.sip.streams import MediaStream
from streamguard.server.inputs.track import Track

MOST_STREAMS = 8


class Recording:
    call: Call
    """Once `follow` has succeeded."""

    def __init__(
        self, invite: Message, board: Switchboard, config: InputSettings, ports: Ports, host: str
    ) -> None:
        self._invite = invite
        self._board = board
        self._config = config
        self._ports = ports
        self._answers = Answers(host)
        self._metadata = Metadata()
        self._has_metadata = False
        self._offer: Sequence[MediaLine] = ASSUMED_OFFER
        self._streams: dict[int, MediaStream] = {}  # by their lines' positions
        self._noted: set[int | str] = set()
        self._unreported: list[str] = []

    @property
    def protocol(self) -> str:
        return "siprec" if is_siprec(self._invite, self._has_metadata) else "sip"

    @property
    def tags(self) -> dict[str, object]:
        labels = [self._offer[n].label for n in self._caller_first()]
        own = header_tags(self._invite, self.protocol == "siprec")
        return metadata_tags(self._metadata, labels) | own

    @property
    def heard_s(self) -> float:
        return max((stream.heard_s for stream in self._streams.values()), default=0.0)

    def follow(self, body: Body, now: float, offer_to_listen: bool = False) -> str:
        """Open the call or bring it up to date, and give our SDP. A refused offer changes nothing.

        `offer_to_listen` is for an INVITE with no SDP, whose ACK will say what is on hold.
        """
        self._read_metadata(body.metadata)
        earlier = self._offer
        if body.sdp is not None:
            self._offer = self._checked(parse_sdp(body.sdp))
        elif offer_to_listen:
            self._offer = [replace(line, sends=True) for line in earlier]
        try:
            self._open_streams()
        except StreamguardError:
            self._offer = earlier
            raise
        self._assign_roles()
        for number, stream in self._streams.items():
            stream.follow(self._offer[number], now)
        self.call.tag(self.tags)
        while self._unreported:
            self._board.report(self.call.id, self._unreported.pop(0))
        return self._answers.to(self._offer, self._streams)

    def read(self, now: float) -> None:
        for stream in self._streams.values():
            stream.read(now)

    def close(self, now: float) -> None:
        for stream in self._streams.values():
            with suppress(StreamguardError):
                stream.close(now)

    def _read_metadata(self, text: str | None) -> None:
        if text:
            self._has_metadata = True
            try:
                self._metadata.update(text)
            except ProtocolError as error:
                self._note("metadata", f"{error}; the call is scored without it")

    def _checked(self, offer: list[MediaLine]) -> list[MediaLine]:
        faults = {n: line.fault for n, line in enumerate(offer) if line.is_audio and line.fault}
        if not _usable(offer) and (faults or not self._streams):
            raise Refusal(488, next(iter(faults.values()), "the SDP has no audio line"))
        if len(offer) <= max(self._streams, default=0):
            raise Refusal(488, "the SDP leaves out an earlier m= line; give it port 0")
        if len({*_usable(offer), *self._streams}) > MOST_STREAMS:
            raise Refusal(488, f"a call may have {MOST_STREAMS} audio streams")
        for number, fault in faults.items():
            self._note(number, f"stream {number + 1} is not scored: {fault}")
        return offer

    def _note(self, topic: int | str, fault: str) -> None:
        """A fault that does not end the call is reported once."""
        if topic not in self._noted:
            self._noted.add(topic)
            self._unreported.append(fault)

    def _open_streams(self) -> None:
        with ExitStack() as undo:
            pairs = {}
            for number in sorted(set(_usable(self._offer)) - self._streams.keys()):
                pairs[number] = self._ports.open_pair()
                for udp in pairs[number]:
                    undo.enter_context(udp)
            if not self._streams:
                self.call = self._board.open(self._invite.call_id, self.protocol, tags=self.tags)
            undo.pop_all()
        for number, pair in pairs.items():
            track = Track(self.call, len(self._streams))
            self._streams[number] = MediaStream(pair, track, self._board, self._config)

    def _caller_first(self) -> list[int]:
        numbers = sorted({*_usable(self._offer), *self._streams})
        labels = [self._offer[n].label for n in numbers]
        return [numbers[n] for n in caller_first(labels, self._metadata, self._config.sip_caller)]

    def _assign_roles(self) -> None:
        tracks = [self._streams[number].track for number in self._caller_first()]
        may_renumber = not any(track.is_open for track in tracks)
        for channel, track in enumerate(tracks):
            track.channel = channel if may_renumber else track.channel
            track.set_role("agent" if channel else "caller")


def _usable(offer: Sequence[MediaLine]) -> list[int]:
    return [number for number, line in enumerate(offer) if line.is_audio and not line.fault]
