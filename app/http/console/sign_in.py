"""Routes that begin, describe and end a session."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import structlog
from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from app.http.console.link import check_ticket
from app.http.console.sessions import KEY_HEADER, Login, Sessions
from app.http.dependencies import Part
from app.http.routing import console_router
from app.kit.clock import now
from app.kit.errors import Forbidden, NotFound, Unauthorized
from app.kit.identity.authenticators import LOCAL_USER, Authenticator, LocalAuthenticator
from app.kit.identity.caller import Caller
from app.kit.settings import Settings

if TYPE_CHECKING:
    from app.http.console.oidc import OidcClient

log = structlog.get_logger()
router = console_router()

SEED_COOKIE = "autonomous_sign_in"
SEED_LIFETIME = timedelta(minutes=10)
LOCAL_LIFETIME = timedelta(days=30)

# It goes into a cookie's path and a redirect URI, so it holds no semicolon, query or fragment.
Prefix = Annotated[str, Query(max_length=500, pattern=r"^(/[A-Za-z0-9._~%!$&'()*+,=:@-]+)*$")]


@dataclass(frozen=True)
class ConsoleAuthenticator:
    """Honours a session, and leaves any other request to the port's own authenticator."""

    sessions: Sessions
    otherwise: Authenticator
    oidc: "OidcClient | None" = None

    async def __call__(self, request: Request) -> Caller:
        if KEY_HEADER not in request.headers:
            return await self.otherwise(request)
        if caller := await self.sessions.find(request.headers):
            return caller
        raise Unauthorized("Your session has ended. Sign in again.")

    def require_oidc(self) -> "OidcClient":
        if self.oidc is None:
            raise NotFound("Sign in with the link that `autonomous console-link` prints.")
        return self.oidc


@dataclass(frozen=True)
class Browser:
    """A browser on the console's page. Its origin and prefix are the public address, whatever proxies lie between."""

    origin: str
    prefix: str
    response: Response

    @property
    def redirect_uri(self) -> str:
        return f"{self.origin}{self.prefix}/console/callback"

    def set_cookie(self, name: str, value: str, lifetime: timedelta) -> None:
        self.response.set_cookie(
            name,
            value,
            max_age=int(lifetime.total_seconds()),
            path=f"{self.prefix}/",
            secure=self.origin.startswith("https:"),
            httponly=True,
            samesite="strict",
        )

    def delete_cookie(self, name: str) -> None:
        self.set_cookie(name, "", timedelta(0))


async def _browser(request: Request, response: Response, prefix: Prefix = "") -> Browser:
    """Before sign-in there is no key, so only the browser's own headers keep other sites out of these routes."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if not origin or not (site == "same-origin" if site else origin.partition("://")[2] == request.headers.get("host")):
        raise Forbidden("Only the console's own page may sign in or out.")
    return Browser(origin, prefix, response)


Auth = Part[ConsoleAuthenticator]
CurrentBrowser = Annotated[Browser, Depends(_browser)]


class SessionStatus(BaseModel):
    method: Literal["oidc", "link"]
    user: Caller | None


class Ticket(BaseModel):
    ticket: str = Field(max_length=100)


class AuthorizationRedirect(BaseModel):
    url: str
    state: str


class Callback(BaseModel):
    code: str = Field(max_length=10_000)
    state: str = Field(max_length=100)


class SignedIn(BaseModel):
    key: str


async def _begin_session(login: Login, lifetime: timedelta, sessions: Sessions, browser: Browser) -> SignedIn:
    credential = await sessions.begin(login, lifetime)
    browser.set_cookie(sessions.cookie_name, credential.cookie, lifetime)
    log.info("console_signed_in", caller=login.caller.email)
    return SignedIn(key=credential.key)


@router.get("/session")
async def get_session(request: Request, auth: Auth) -> SessionStatus:
    return SessionStatus(method="oidc" if auth.oidc else "link", user=await auth.sessions.find(request.headers))


@router.delete("/session", status_code=204)
async def sign_out(request: Request, auth: Auth, browser: CurrentBrowser) -> None:
    await auth.sessions.end(request.headers)
    browser.delete_cookie(auth.sessions.cookie_name)


@router.post("/sign-in/link")
async def sign_in_by_link(given: Ticket, auth: Auth, browser: CurrentBrowser) -> SignedIn:
    if not isinstance(auth.otherwise, LocalAuthenticator):
        raise NotFound("Only a server with AUTH_MODE=local takes a sign-in link.")
    check_ticket(given.ticket, auth.otherwise.token, now())
    return await _begin_session(Login(LOCAL_USER), LOCAL_LIFETIME, auth.sessions, browser)


@router.post("/sign-in/oidc")
async def begin_oidc_sign_in(auth: Auth, browser: CurrentBrowser) -> AuthorizationRedirect:
    seed = secrets.token_urlsafe(32)
    url, state = await auth.require_oidc().authorization_url(seed, browser.redirect_uri)
    browser.set_cookie(SEED_COOKIE, seed, SEED_LIFETIME)
    return AuthorizationRedirect(url=url, state=state)


@router.post("/sign-in/callback")
async def finish_oidc_sign_in(
    given: Callback, request: Request, auth: Auth, browser: CurrentBrowser, settings: Part[Settings]
) -> SignedIn:
    seed = request.cookies.get(SEED_COOKIE, "")
    login = await auth.require_oidc().redeem(seed, browser.redirect_uri, given.code, given.state)
    browser.delete_cookie(SEED_COOKIE)
    return await _begin_session(login, timedelta(seconds=settings.console_session_seconds), auth.sessions, browser)
