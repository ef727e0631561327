"""The console's page, its files, and signing in and out."""

from pathlib import Path

from aiohttp import web

from streamguard.engine.core import Engine
from streamguard.output.pages import templates
from streamguard.output.text import REASONS
from streamguard.server.api.access import SESSION_COOKIE, SESSION_S, Access
from streamguard.server.api.signatures import same
from streamguard.server.config import Config, Secrets
from streamguard.server.store.database import NONE

TEMPLATES = templates(__package__)
LONGEST_FORM = 4096
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; media-src blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    # With no-referrer, a browser would send the sign-in form with a null Origin.
    "Referrer-Policy": "strict-origin",
}


class Console:
    def __init__(self, access: Access, engine: Engine, config: Config, secrets: Secrets) -> None:
        self._access = access
        self._token = secrets.token
        facts = {
            "model": engine.version,
            "errorRates": engine.error_rates,
            "reasons": REASONS,
            "keepsHistory": config.store != NONE,
            "keepDays": config.keep_days,
            "needsToken": secrets.guards_http,
        }
        self._html = TEMPLATES.get_template("console.html").render(facts=facts)

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._page),
            web.post("/", self._sign_in),
            web.post("/sign-out", self._sign_out),
            web.static("/static", Path(__file__).parent / "static"),
        ]

    async def _page(self, request: web.Request) -> web.Response:
        try:
            self._access.check_reader(request)
        except web.HTTPUnauthorized:
            return self._sign_in_page(is_wrong="token" in request.query)
        response = web.Response(text=self._html, content_type="text/html", headers=HEADERS)
        if self._access.has_token(request):
            self._begin_session(request, response)
        return response

    async def _sign_in(self, request: web.Request) -> web.Response:
        """Posted to the page's own address, so that a link to a call survives it."""
        self._access.check_origin(request)
        try:
            form = await request.clone(client_max_size=LONGEST_FORM).post()
        except ValueError, LookupError:
            return self._sign_in_page(is_wrong=True)
        if not same(str(form.get("token", "")).strip(), self._token):
            return self._sign_in_page(is_wrong=True)
        self._begin_session(request, response := _to_console())
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        self._access.check_origin(request)
        (response := _to_console()).del_cookie(SESSION_COOKIE)
        return response

    def _sign_in_page(self, is_wrong: bool) -> web.Response:
        page = TEMPLATES.get_template("sign_in.html").render(
            is_wrong=is_wrong, has_token=bool(self._token)
        )
        headers = HEADERS | {"WWW-Authenticate": 'Bearer realm="streamguard"'}
        return web.Response(status=401, text=page, content_type="text/html", headers=headers)

    def _begin_session(self, request: web.Request, response: web.Response) -> None:
        behind_tls = request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(
            SESSION_COOKIE,
            self._access.new_session(),
            max_age=SESSION_S,
            httponly=True,
            samesite="Lax",
            secure=request.secure or behind_tls,
        )


def _to_console() -> web.Response:
    return web.Response(status=303, headers={"Location": "./"})
