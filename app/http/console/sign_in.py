"""Routes that begin, describe and end a session."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Literal

import structlog
from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from app.http.console.link import check_ticket
from app.http.console.oidc import Attempt, OidcClient
from app.http.console.sessions import Sessions
from app.http.parts import Part
from app.http.routing import console_router
from app.kit.clock import now
from app.kit.errors import Forbidden, NotFound
from app.kit.identity.authenticators import LOCAL_USER, LocalAuthenticator
from app.kit.identity.caller import Caller
from app.kit.settings import Settings

log = structlog.get_logger()
router = console_router()

ATTEMPT_COOKIE = "autonomous_sign_in"
ATTEMPT_LIFETIME = timedelta(minutes=10)
LOCAL_LIFETIME = timedelta(days=30)

# It goes into a cookie's path and a redirect URI, so it holds no semicolon, query or fragment.
Prefix = Annotated[str, Query(max_length=500, pattern=r"^(/[A-Za-z0-9._~%!$&'()*+,=:@-]+)*$")]


@dataclass(frozen=True)
class Entrance:
    sessions: Sessions
    method: OidcClient | LocalAuthenticator

    @property
    def oidc(self) -> OidcClient:
        if not isinstance(self.method, OidcClient):
            raise NotFound("Sign in with the link that `autonomous console-link` prints.")
        return self.method

    @property
    def local_token(self) -> str:
        if not isinstance(self.method, LocalAuthenticator):
            raise NotFound("Only a server with AUTH_MODE=local takes a sign-in link.")
        return self.method.token


@dataclass(frozen=True)
class Browser:
    """One that is on our own page. Its origin and prefix are the public address, whatever proxies lie between."""

    origin: str
    prefix: str
    response: Response

    def attempt(self, seed: str) -> Attempt:
        return Attempt(seed, f"{self.origin}{self.prefix}/console/callback")

    def keep(self, name: str, value: str, lifetime: timedelta) -> None:
        self.response.set_cookie(
            name,
            value,
            max_age=int(lifetime.total_seconds()),
            path=f"{self.prefix}/",
            secure=self.origin.startswith("https:"),
            httponly=True,
            samesite="strict",
        )

    def forget(self, name: str) -> None:
        self.keep(name, "", timedelta(0))


async def _entrance(request: Request) -> Entrance:
    entrance: Entrance = request.app.state.entrance
    return entrance


async def _browser(request: Request, response: Response, prefix: Prefix = "") -> Browser:
    """There is no key before signing in, so it is the browser's word that keeps other sites out of these routes."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if not origin or not (site == "same-origin" if site else origin.partition("://")[2] == request.headers.get("host")):
        raise Forbidden("Only the console's own page may sign in or out.")
    return Browser(origin, prefix, response)


CurrentEntrance = Annotated[Entrance, Depends(_entrance)]
CurrentBrowser = Annotated[Browser, Depends(_browser)]


class Standing(BaseModel):
    method: Literal["oidc", "link"]
    user: Caller | None


class Ticket(BaseModel):
    ticket: str = Field(max_length=100)


class Departure(BaseModel):
    url: str
    state: str


class Callback(BaseModel):
    code: str = Field(max_length=10_000)
    state: str = Field(max_length=100)


class SignedIn(BaseModel):
    key: str


async def _admit(caller: Caller, lifetime: timedelta, sessions: Sessions, browser: Browser) -> SignedIn:
    credential = await sessions.begin(caller, lifetime)
    browser.keep(sessions.cookie_name, credential.cookie, lifetime)
    log.info("console_signed_in", caller=caller.email)
    return SignedIn(key=credential.key)


@router.get("/session")
async def get_session(request: Request, entrance: CurrentEntrance) -> Standing:
    method: Literal["oidc", "link"] = "oidc" if isinstance(entrance.method, OidcClient) else "link"
    return Standing(method=method, user=await entrance.sessions.find(request.headers))


@router.delete("/session", status_code=204)
async def sign_out(request: Request, entrance: CurrentEntrance, browser: CurrentBrowser) -> None:
    await entrance.sessions.end(request.headers)
    browser.forget(entrance.sessions.cookie_name)


@router.post("/sign-in/link")
async def sign_in_by_link(given: Ticket, entrance: CurrentEntrance, browser: CurrentBrowser) -> SignedIn:
    check_ticket(given.ticket, entrance.local_token, now())
    return await _admit(LOCAL_USER, LOCAL_LIFETIME, entrance.sessions, browser)


@router.post("/sign-in/oidc")
async def leave_for_issuer(entrance: CurrentEntrance, browser: CurrentBrowser) -> Departure:
    attempt = browser.attempt(secrets.token_urlsafe(32))
    browser.keep(ATTEMPT_COOKIE, attempt.seed, ATTEMPT_LIFETIME)
    return Departure(url=await entrance.oidc.authorization_url(attempt), state=attempt.state)


@router.post("/sign-in/callback")
async def return_from_issuer(
    given: Callback, request: Request, entrance: CurrentEntrance, browser: CurrentBrowser, settings: Part[Settings]
) -> SignedIn:
    attempt = browser.attempt(request.cookies.get(ATTEMPT_COOKIE, ""))
    caller = await entrance.oidc.caller(attempt, given.code, given.state)
    browser.forget(ATTEMPT_COOKIE)
    lifetime = timedelta(seconds=settings.console_session_seconds)
    return await _admit(caller, lifetime, entrance.sessions, browser)
