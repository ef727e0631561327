"""The server's settings, from YAML and the command line, and its secrets, from the environment."""

import base64
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, ValidationError

from streamguard.errors import SettingsError
from streamguard.server.inputs.settings import (
    DEFAULT_ADDRESS,
    InputLimits,
    InputSettings,
    is_loopback,
)
from streamguard.settings import Settings, describe, read_yaml


class Limits(InputLimits):
    calls: int = Field(default=300, ge=1)
    upload_bytes: int = Field(default=50 << 20, ge=0)
    upload_s: float = Field(default=3600, gt=0)
    # A leg's clock may reach burst_s + speed x the time since the call began.
    burst_s: float = Field(default=120, gt=0)
    speed: float = Field(default=2, ge=1)


class CallSettings(Settings):
    legs: Literal["all", "caller"] = "all"
    keep_audio: Literal["none", "alerts"] = "none"
    limits: Limits = Limits()


def _parse_origin(text: str) -> str:
    if not re.fullmatch(r"https?://[^/*?#@\s]+/?", text):
        raise ValueError(f"{text!r} is not an origin, such as https://desk.example.com")
    return origin_of(text)


def origin_of(url: str) -> str:
    """As a browser writes it."""
    scheme, _, rest = url.lower().partition("://")
    return (
        f"{scheme}://{rest.partition('/')[0].removesuffix(':443' if scheme == 'https' else ':80')}"
    )


class Config(CallSettings, InputSettings):
    store: str = Field(default="default", repr=False)
    keep_days: float = Field(default=30, gt=0, le=36_500)
    allowed_origins: tuple[Annotated[str, AfterValidator(_parse_origin)], ...] = ()
    public_url: str | None = Field(default=None, pattern=r"^wss?://[^/]+")
    webhook: HttpUrl | None = None
    limits: Limits = Limits()


@dataclass(frozen=True, slots=True)
class Secrets:
    token: str = field(default="", repr=False)
    call_token: str = field(default="", repr=False)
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
        return cls(
            read("TOKEN"),
            read("CALL_TOKEN"),
            read("TWILIO_AUTH_TOKEN"),
            genesys,
            read("WEBHOOK_SECRET"),
        )

    @property
    def guards_http(self) -> bool:
        return bool(self.token or self.call_token or self.twilio_auth_token or self.genesys_secret)


def read_config(path: Path | None, options: dict[str, Any]) -> Config:
    """The file's settings, under those of the `options` that were given."""
    settings = (read_yaml(path) if path else {}) | {
        k: v for k, v in options.items() if v not in (None, "", [])
    }
    try:
        config = Config.model_validate(settings)
        if config.addresses:
            return config
        return Config.model_validate(settings | {"websocket": DEFAULT_ADDRESS})
    except ValidationError as error:
        raise SettingsError(describe(error)) from error


def check_safety(config: Config, secrets: Secrets) -> None:
    config.check_senders()
    if config.websocket and not is_loopback(config.websocket.host) and not secrets.guards_http:
        raise SettingsError(f"anyone could reach {config.websocket}; set STREAMGUARD_TOKEN")
    if (secrets.twilio_auth_token or secrets.genesys_secret) and not config.public_url:
        raise SettingsError("signatures cover the public address; give --public-url wss://HOST")
    if secrets.call_token and secrets.call_token == secrets.token:
        raise SettingsError(
            "STREAMGUARD_CALL_TOKEN would read everything; make it differ from STREAMGUARD_TOKEN"
        )
    if config.keep_audio != "none" and config.store == "none":
        raise SettingsError("--store none keeps nothing; name a store, or leave out --keep-audio")
    if config.webhook and not secrets.webhook_secret:
        raise SettingsError("webhooks are signed; set STREAMGUARD_WEBHOOK_SECRET")
