"""Every way in for a call: listeners on ports of their own, and WebSocket routes."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from streamguard.server.calls import Switchboard
from streamguard.server.inputs.audiosocket import listen_audiosocket
from streamguard.server.inputs.dialogues.dialogue import Dialogue
from streamguard.server.inputs.dialogues.genesys import Genesys
from streamguard.server.inputs.dialogues.media_streams import Telnyx, Twilio
from streamguard.server.inputs.dialogues.plain import Plain
from streamguard.server.inputs.rtp import listen_rtp
from streamguard.server.inputs.settings import Address, InputSettings
from streamguard.server.inputs.sip.transports import listen_sip


class Listener(NamedTuple):
    """`start` listens for the length of an `async with`, and gives the address as bound."""

    start: Callable[[Address, Switchboard, InputSettings], AbstractAsyncContextManager[Address]]
    scheme: str


# By the setting that holds the address.
LISTENERS = {
    "audiosocket": Listener(listen_audiosocket, "tcp"),
    "rtp": Listener(listen_rtp, "udp"),
    "sip": Listener(listen_sip, "sip"),
}
# By route.
DIALOGUES: dict[str, type[Dialogue]] = {
    "stream": Plain,
    "twilio": Twilio,
    "telnyx": Telnyx,
    "genesys": Genesys,
}
