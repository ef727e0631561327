"""Where calls come in, from whom and in which formats: part of the server's configuration."""

import ssl
from ipaddress import ip_address
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, FilePath, IPvAnyNetwork

from streamguard.errors import SettingsError
from streamguard.settings import Settings

DEFAULT_ADDRESS = "127.0.0.1:8765"

# Asterisk's names.
FormatName = Literal["ulaw", "alaw", "g722", "slin", "slin16", "slin24", "slin48"]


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


ParsedAddress = Annotated[Address, BeforeValidator(_parse_address)]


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
    audiosocket_format: Literal["ulaw", "alaw", "slin", "slin16", "slin24", "slin48"] = "slin"
    rtp_formats: dict[int, FormatName] = Field(default_factory=dict)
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
