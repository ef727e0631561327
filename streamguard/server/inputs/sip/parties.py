"""Who is on a SIP call: its tags, and which stream is the caller's."""

import re
from collections.abc import Sequence

from streamguard.audio.sip.messages import Message
from streamguard.audio.sip.metadata import Metadata
from streamguard.server.inputs.settings import SipCaller

SECRET_HEADER = re.compile("auth|key|pass|secret|signature|token")
MOST_NAMED = 8


def is_siprec(invite: Message, has_metadata: bool) -> bool:
    marked = "siprec" in invite.words("require") or "+sip.src" in invite.header("contact")
    return marked or has_metadata


def header_tags(invite: Message, is_copy: bool) -> dict[str, object]:
    """A copied call's From and To name the controller and us, so only a plain call's are used."""
    tags: dict[str, object] = {}
    if not is_copy and (sender := invite.sip.from_addr) and (receiver := invite.sip.to_addr):
        tags = {"ani": sender.uri.user, "caller": sender.display_name, "dnis": receiver.uri.user}
    for name, values in invite.sip.headers.items():
        if (key := name.lower()).startswith("x-") and not SECRET_HEADER.search(key):
            tags[key] = values[0]
    return tags


def caller_first(labels: Sequence[str | None], metadata: Metadata, rule: SipCaller) -> list[int]:
    """The positions in `labels`, starting with the caller's, which by default is the first."""

    def is_caller(label: str | None) -> bool:
        sender = metadata.sender_of(label)
        by_address = rule.address and sender and rule.address.search(sender.aor)
        return bool(by_address) or (label is not None and label == rule.label)

    first = next((n for n, label in enumerate(labels) if is_caller(label)), 0)
    return sorted(range(len(labels)), key=lambda n: n != first)


def metadata_tags(metadata: Metadata, labels: Sequence[str | None]) -> dict[str, object]:
    """`labels` begins with the caller's."""
    tags: dict[str, object] = dict(metadata.session)
    caller, agent, *_ = *(metadata.sender_of(label) for label in labels), None, None
    if caller:
        tags |= {"ani": caller.number, "caller": caller.name}
    if agent:
        tags |= {"dnis": agent.number, "agent": agent.name or agent.number}
    people = list(metadata.participants.values())[:MOST_NAMED]
    return tags | {f"participant_{n}": person.aor for n, person in enumerate(people, 1)}
