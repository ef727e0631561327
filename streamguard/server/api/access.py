"""Who may make an HTTP request."""

import base64
import hmac
import time
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from streamguard.server.api.signatures import genesys_signed, same, twilio_signed
from streamguard.server.config import Config, Secrets, origin_of
from streamguard.server.inputs.settings import is_loopback

SESSION_COOKIE = "streamguard_session"
SESSION_S = 12 * 3600


class Access:
    """A check raises the HTTP error that refuses the request, if any does."""

    def __init__(self, config: Config, secrets: Secrets) -> None:
        self._public = urlsplit(config.public_url or "")
        self._origins = config.allowed_origins
        self._secrets = secrets

    def check_reader(self, request: web.Request) -> None:
        self.check_origin(request)
        if self._secrets.guards_http and not (
            self.has_token(request) or self._is_session(request.cookies.get(SESSION_COOKIE, ""))
        ):
            raise _unauthorized(request)

    def check_sender(self, request: web.Request) -> bool:
        """For a route that takes calls. Says whether the sender may be told their verdicts."""
        secrets, public, headers = self._secrets, self._public, request.headers
        self.check_origin(request, any_port=secrets.guards_http)
        target, route = public.path.rstrip("/") + request.raw_path, request.path.strip("/")
        may_read = not secrets.guards_http
        if route == "twilio" and secrets.twilio_auth_token:
            url, signature = (
                f"{public.scheme}://{public.netloc}{target}",
                headers.get("X-Twilio-Signature", ""),
            )
            allowed = twilio_signed(signature, url, secrets.twilio_auth_token)
        elif route == "genesys" and secrets.genesys_secret:
            authority = public.netloc.removesuffix(":443")
            allowed = genesys_signed(
                headers, target, authority, secrets.genesys_secret, time.time()
            )
        else:
            may_read = may_read or self.has_token(request)
            allowed = may_read or _offers(request, secrets.call_token)
        if not allowed:
            raise _unauthorized(request)
        return may_read

    def check_origin(self, request: web.Request, any_port: bool = False) -> None:
        """With `any_port` only host names are compared: a proxy may strip the port from Host,
        while a phone system puts it in an Origin that it makes up from the URL."""
        try:
            origin = urlsplit(request.headers.get("Origin", f"//{request.host}"))
            own = [urlsplit(f"//{request.host}"), self._public]
            is_own = origin.hostname and any(
                origin.hostname == url.hostname
                and (any_port or origin.port == url.port or {origin.port, url.port} <= {None, 443})
                for url in own
            )
        except ValueError:
            raise web.HTTPBadRequest(text="malformed Host or Origin header\n") from None
        if not (is_own or self.named_origin(request)):
            raise web.HTTPForbidden(
                text="requests from other web origins are refused; list it in allowed_origins\n"
            )
        # A name that merely resolves to this machine may belong to someone else's page.
        if not self._secrets.guards_http and not is_loopback(own[0].hostname or ""):
            raise web.HTTPForbidden(text="set STREAMGUARD_TOKEN to serve under this host name\n")

    def named_origin(self, request: web.Request) -> str | None:
        origin = request.headers.get("Origin", "")
        return origin if origin_of(origin) in self._origins else None

    def has_token(self, request: web.Request) -> bool:
        return _offers(request, self._secrets.token)

    def new_session(self) -> str:
        """Good on every worker, until it expires or the token is changed."""
        return self._session(str(int(time.time()) + SESSION_S))

    def _is_session(self, cookie: str) -> bool:
        expiry = cookie.partition(".")[0]
        is_ours = bool(self._secrets.token) and same(cookie, self._session(expiry))
        return is_ours and time.time() < int(expiry)

    def _session(self, expiry: str) -> str:
        key, text = (t.encode(errors="surrogatepass") for t in (self._secrets.token, expiry))
        return f"{expiry}.{hmac.digest(key, b'session until ' + text, 'sha256').hex()}"


def _offers(request: web.Request, token: str) -> bool:
    authorization = request.headers.get("Authorization", "")
    offered = [
        authorization.partition(" ")[2],
        request.headers.get("X-API-KEY", ""),
        request.query.get("token", ""),
    ]
    with suppress(ValueError):
        offered.append(base64.b64decode(offered[0]).decode().partition(":")[2])  # Basic
    return any(same(each, token) for each in offered)


def _unauthorized(request: web.Request) -> web.HTTPUnauthorized:
    # A Basic challenge would make a browser put its own prompt over the console.
    scheme = "Bearer" if "X-Requested-With" in request.headers else "Basic"
    return web.HTTPUnauthorized(
        text="the token or signature is missing or wrong\n",
        headers={"WWW-Authenticate": f'{scheme} realm="streamguard"'},
    )
