"""The session layer under every protocol: admission, one stream for each leg, and events."""

from streamguard.server.calls.board import LONGEST_ID, Switchboard
from streamguard.server.calls.call import Call, Listener
from streamguard.server.calls.leg import Leg, Role
from streamguard.server.calls.tags import Tags

__all__ = ["LONGEST_ID", "Call", "Leg", "Listener", "Role", "Switchboard", "Tags"]
