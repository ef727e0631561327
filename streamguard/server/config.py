"""The server's settings, from YAML and the command line, and its secrets, from the environment."""

import base64
import os
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, FilePath, HttpUrl, IPvAnyNetwork, ValidationError

from streamguard.errors import SettingsError
from streamguard.settings import Settings, describe, read_yaml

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


class Limits(Settings):
    calls: int = Field(default=100, ge=1)
    message_bytes: int = Field(default=1 << 20, ge=1024)
    upload_bytes: int = Field(default=50 << 20, ge=0)
    upload_s: float = Field(default=3600, gt=0)
    # A leg's clock may reach burst_s + speed x the time since the call began.
    burst_s: float = Field(default=120, gt=0)
    speed: float = Field(default=2, ge=1)
    start_s: float = Field(default=10, gt=0)  # from connecting to starting the call
    idle_s: float = Field(default=600, gt=0)
    rtp_idle_s: float = Field(default=5, gt=0)


class Tls(Settings):
    certificate: FilePath
    key: FilePath


class Config(Settings):
    websocket: ParsedAddress | None = None
    audiosocket: ParsedAddress | None = None
    rtp: ParsedAddress | None = None
    allowed_senders: tuple[IPvAnyNetwork, ...] = ()
    public_url: str | None = Field(default=None, pattern=r"^wss?://[^/]+")
    tls: Tls | None = None
    webhook: HttpUrl | None = None
    audiosocket_format: Literal["ulaw", "alaw", "slin", "slin16", "slin24", "slin48"] = "slin"
    rtp_formats: dict[int, FormatName] = Field(default_factory=dict)
    limits: Limits = Limits()

    def allows(self, sender: str) -> bool:
        if not self.allowed_senders:
            return is_loopback(sender)
        return any(ip_address(sender) in network for network in self.allowed_senders)


@dataclass(frozen=True, slots=True)
class Secrets:
    token: str = field(default="", repr=False)
    twilio_auth_token: str = field(default="", repr=False)
    genesys_secret: bytes = field(default=b"", repr=False)
    webhook_secret: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        def read(name: str) -> str:
            return os.environ.get(f"STREAMGUARD_{name}", "").strip()

        try:
            genesys = base64.b64decode(read("GENESYS_SECRET"), validate=True)
        except ValueError:
            raise SettingsError(
                "STREAMGUARD_GENESYS_SECRET is not base64; copy it as Genesys has it"
            ) from None
        return cls(read("TOKEN"), read("TWILIO_AUTH_TOKEN"), genesys, read("WEBHOOK_SECRET"))

    @property
    def guards_http(self) -> bool:
        return bool(self.token or self.twilio_auth_token or self.genesys_secret)


def read_config(path: Path | None, options: dict[str, Any]) -> Config:
    """The file's settings, under those of the `options` that were given."""
    settings = (read_yaml(path) if path else {}) | {k: v for k, v in options.items() if v}
    if not any(settings.get(name) for name in ("websocket", "audiosocket", "rtp")):
        settings["websocket"] = DEFAULT_ADDRESS
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise SettingsError(describe(error)) from error


def check_safety(config: Config, secrets: Secrets) -> None:
    for address in (config.audiosocket, config.rtp):
        if address and not is_loopback(address.host) and not config.allowed_senders:
            raise SettingsError(f"anyone could send audio to {address}; list senders with --allow")
    if config.websocket and not is_loopback(config.websocket.host) and not secrets.guards_http:
        raise SettingsError(f"anyone could reach {config.websocket}; set STREAMGUARD_TOKEN")
    if (secrets.twilio_auth_token or secrets.genesys_secret) and not config.public_url:
        raise SettingsError("signatures cover the public address; give --public-url wss://HOST")
    if config.webhook and not secrets.webhook_secret:
        raise SettingsError("webhooks are signed; set STREAMGUARD_WEBHOOK_SECRET")
