"""Who may make an HTTP request."""

import base64
import time
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from streamguard.server.config import Config, Secrets
from streamguard.server.inputs.settings import is_loopback
from streamguard.server.signatures import genesys_signed, same, twilio_signed


def check_access(request: web.Request, config: Config, secrets: Secrets) -> None:
    """Raise the HTTP error that refuses `request`, if any does."""
    public = urlsplit(config.public_url or "")
    try:
        origin = urlsplit(request.headers.get("Origin", f"//{request.host}")).netloc
        host = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        raise web.HTTPBadRequest(text="malformed Host or Origin header\n") from None
    if not origin or origin not in (request.host, public.netloc):
        raise web.HTTPForbidden(text="requests from other web origins are refused\n")
    if not secrets.guards_http:
        # A name that merely resolves to this machine may belong to someone else's page.
        if not is_loopback(host):
            raise web.HTTPForbidden(text="set STREAMGUARD_TOKEN to serve under this host name\n")
        return
    headers, target = request.headers, public.path.rstrip("/") + request.raw_path
    route = request.path.strip("/")
    if route == "twilio" and secrets.twilio_auth_token:
        url = f"{public.scheme}://{public.netloc}{target}"
        allowed = twilio_signed(
            headers.get("X-Twilio-Signature", ""), url, secrets.twilio_auth_token
        )
    elif route == "genesys" and secrets.genesys_secret:
        authority = public.netloc.removesuffix(":443")
        allowed = genesys_signed(headers, target, authority, secrets.genesys_secret, time.time())
    else:
        allowed = any(same(token, secrets.token) for token in _offered_tokens(request))
    if not allowed:
        challenge = {"WWW-Authenticate": 'Basic realm="streamguard"'}
        raise web.HTTPUnauthorized(
            text="the token or signature is missing or wrong\n", headers=challenge
        )


def _offered_tokens(request: web.Request) -> list[str]:
    authorization = request.headers.get("Authorization", "")
    tokens = [
        authorization.partition(" ")[2],
        request.headers.get("X-API-KEY", ""),
        request.query.get("token", ""),
    ]
    with suppress(ValueError):
        tokens.append(base64.b64decode(tokens[0]).decode().partition(":")[2])  # Basic
    return tokens
