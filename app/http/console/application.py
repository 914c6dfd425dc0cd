"""The console as an application of its own, so that its headers cost the other routes nothing."""

from dataclasses import asdict, fields
from pathlib import Path

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.http.console import sign_in, views
from app.http.console.sessions import Sessions
from app.http.dependencies import Parts, include_routers
from app.http.problems import explain_failures
from app.kit.errors import NotFound
from app.kit.identity.authenticators import Authenticator, LocalAuthenticator, OidcAuthenticator
from app.kit.identity.caller import Caller
from app.kit.ids import digest
from app.kit.settings import Settings
from app.kit.storage.mongo import Database

ASSETS = Path(__file__).with_name("assets")
SHELL = (ASSETS / "index.html").read_text(encoding="utf-8")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'self'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types markdown"
)
HEADERS = (
    ("Content-Security-Policy", POLICY),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
)


def add_console(
    application: FastAPI,
    authenticate: Authenticator,
    parts: Parts,
    settings: Settings,
    database: Database,
    internet: httpx.AsyncClient,
) -> None:
    """Serves the console, and has the application's routes honour its sessions."""
    if isinstance(authenticate, OidcAuthenticator):
        from app.http.console.oidc import OidcClient

        oidc = OidcClient(internet, settings, authenticate.eligibility)
        # No session outlives the rule that admitted it, or is read by a release that knows other fields of a caller.
        realm = digest([settings.oidc_issuer, asdict(authenticate.eligibility), [each.name for each in fields(Caller)]])
        authenticate = sign_in.ConsoleAuthenticator(Sessions(database, realm, oidc.refresh), authenticate, oidc)
    elif isinstance(authenticate, LocalAuthenticator):
        authenticate = sign_in.ConsoleAuthenticator(Sessions(database, authenticate.token), authenticate)
    else:
        for path in ("/console", "/console/{page:path}"):
            application.add_api_route(path, _not_behind_the_proxy, include_in_schema=False)
        return

    console = FastAPI(openapi_url=None, redirect_slashes=False)
    console.state.authenticate = application.state.authenticate = authenticate
    console.state.memberships = application.state.memberships
    explain_failures(console)
    include_routers(console, [sign_in.router, views.router], {**parts, sign_in.ConsoleAuthenticator: authenticate})
    console.mount("/assets", StaticFiles(directory=ASSETS))
    console.add_api_route("/{page:path}", _shell)

    application.add_api_route("/console", _with_slash, include_in_schema=False)
    application.mount("/console", _with_headers(console))


async def _shell(request: Request) -> Response:
    """Every page is this file; the script picks what to show from the path.

    Its base is relative, since a proxy may have taken a prefix off the path.
    """
    depth = request.scope["raw_path"].count(b"/") - 2  # as the browser counts, for which %2F is no slash
    return HTMLResponse(SHELL.replace('<base href="/console/">', f'<base href="./{"../" * depth}">'))


async def _with_slash() -> Response:
    return RedirectResponse("console/")


async def _not_behind_the_proxy() -> None:
    raise NotFound("This port trusts identity headers, so it has no console. Set OIDC_ISSUER and use PUBLIC_PORT.")


def _with_headers(console: ASGIApp) -> ASGIApp:
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(dict(HEADERS))
                # Files are checked on each load, so that an upgrade never mixes two versions.
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await console(scope, receive, send_with_headers)

    return application
