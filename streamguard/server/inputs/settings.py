"""Where calls come in, from whom and in which formats: part of the server's configuration."""

import re
import ssl
from ipaddress import ip_address
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, IPvAnyAddress, IPvAnyNetwork

from streamguard.audio.codecs.table import CODECS
from streamguard.errors import SettingsError
from streamguard.settings import Settings

DEFAULT_ADDRESS = "127.0.0.1:8765"
BACKLOG = 512  # of TCP connections not yet accepted


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _parse_address(text: object) -> Address:
    host, _, port = str(text).rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as {DEFAULT_ADDRESS}")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_codec(name: str) -> str:
    if name not in CODECS:
        raise ValueError(f"{name!r} is not one of {', '.join(CODECS)}")
    return name


def _check_ports(ports: tuple[int, int]) -> tuple[int, int]:
    if not 1024 <= ports[0] + ports[0] % 2 < ports[1] <= 65535:
        raise ValueError("give the first and last port, from 1024 up, such as [20000, 29999]")
    return ports


ParsedAddress = Annotated[Address, BeforeValidator(_parse_address)]
CodecName = Annotated[str, AfterValidator(_check_codec)]
PortRange = Annotated[tuple[int, int], AfterValidator(_check_ports)]


class SipCaller(Settings):
    """How to find the caller's stream in a SIPREC call."""

    label: str | None = Field(default=None, coerce_numbers_to_str=True)
    address: re.Pattern[str] | None = None


class Tls(Settings):
    certificate: FilePath
    key: FilePath

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key)
        except ssl.SSLError as error:
            raise SettingsError(
                f"{self.certificate} and {self.key} are not a PEM certificate and its key"
            ) from error
        return context


class InputLimits(Settings):
    message_bytes: int = Field(default=1 << 20, ge=1024)
    start_s: float = Field(default=10, gt=0)  # from connecting to starting the call
    idle_s: float = Field(default=600, gt=0)
    rtp_idle_s: float = Field(default=5, gt=0)


class InputSettings(Settings):
    websocket: ParsedAddress | None = None
    audiosocket: ParsedAddress | None = None
    rtp: ParsedAddress | None = None
    sip: ParsedAddress | None = None
    allowed_senders: tuple[IPvAnyNetwork, ...] = ()
    tls: Tls | None = None
    audiosocket_format: CodecName = "slin"
    rtp_formats: dict[int, CodecName] = Field(default_factory=dict)
    sip_caller: SipCaller = SipCaller()
    sip_media_ports: PortRange = (20_000, 29_999)
    sip_public_address: IPvAnyAddress | None = None
    limits: InputLimits = InputLimits()

    @property
    def addresses(self) -> list[Address]:
        """All that are listened on. With none, the server takes DEFAULT_ADDRESS."""
        return [a for a in (self.websocket, self.audiosocket, self.rtp, self.sip) if a]

    def allows(self, sender: str) -> bool:
        if not self.allowed_senders:
            return is_loopback(sender)
        return any(ip_address(sender) in network for network in self.allowed_senders)

    def check_senders(self) -> None:
        """Protocols without authentication need a list of senders beyond loopback."""
        for address in (self.audiosocket, self.rtp, self.sip):
            if address and not is_loopback(address.host) and not self.allowed_senders:
                raise SettingsError(
                    f"anyone could send audio to {address}; list senders with --allow"
                )
