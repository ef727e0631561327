"""SIPREC's metadata (RFC 7865): who takes part in a call, and who sends which stream.

Vendors differ in namespaces and in the names of ids, so only local names are read.
"""

from dataclasses import dataclass, field
from xml.etree import ElementTree

from streamguard.errors import ProtocolError

MOST_ENTRIES = 64  # of each kind; a long session forgets the oldest


@dataclass(frozen=True, slots=True)
class Participant:
    aor: str
    """Its address, such as sip:+15550100@example.com."""
    name: str = ""

    @property
    def number(self) -> str:
        return self.aor.partition("@")[0].partition(";")[0].rpartition(":")[2]


@dataclass(slots=True)
class Metadata:
    session: dict[str, str] = field(default_factory=dict)
    participants: dict[str, Participant] = field(default_factory=dict)
    _streams: dict[str, str] = field(default_factory=dict)  # by label
    _senders: dict[str, str] = field(default_factory=dict)  # by stream

    def update(self, text: str) -> None:
        """Take a snapshot or a partial update."""
        root = _parse(text)
        if (_text(root, "datamode") or _text(root, "dataMode")) != "partial":
            self.participants.clear()  # who sends what is kept: a hold may leave it out
        for session in root.iterfind("{*}session"):
            self.session["session_id"] = _id(session, "session")
            if sip_id := _text(session, "sipSessionID"):
                self.session["sip_session_id"] = sip_id
        for stream in root.iterfind("{*}stream"):
            if label := _text(stream, "label"):
                self._streams[label] = _id(stream, "stream")
        for person in root.findall("{*}participant") + root.findall("{*}participantstreamassoc"):
            who = _id(person, "participant")
            if (name := person.find("{*}nameID")) is not None:
                self.participants[who] = Participant(name.get("aor", ""), _text(name, "name"))
            for sent in person.iterfind("{*}send"):
                self._senders[(sent.text or "").strip()] = who
        for table in (self.participants, self._streams, self._senders):
            for key in list(table)[:-MOST_ENTRIES]:
                del table[key]

    def sender_of(self, label: str | None) -> Participant | None:
        if label not in self._streams or self._streams[label] not in self._senders:
            return None
        return self.participants.get(self._senders[self._streams[label]])


def _parse(text: str) -> ElementTree.Element:
    text = text.replace("\0", "").strip("\ufeff \t\r\n")
    if "<!DOCTYPE" in text:  # its entities could grow without bound
        raise ProtocolError("the SIPREC metadata has a DOCTYPE, which is not allowed")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ProtocolError(f"the SIPREC metadata is not valid XML ({error})") from None


def _id(element: ElementTree.Element, kind: str) -> str:
    return element.get(f"{kind}_id") or element.get("id", "")


def _text(element: ElementTree.Element, child: str) -> str:
    return element.findtext(f"{{*}}{child}", "").strip()
