"""Sessions, kept in MongoDB so that any replica honours them.

A session's credential has two halves. The cookie is HttpOnly, so no script can carry it off. The key is in the
page's own storage and is sent as a header, so neither another site (CSRF) nor another port of the same host, which
is sent the cookie too, can make a request that counts.
"""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta

from starlette.requests import Request, cookie_parser

from app.kit.clock import now
from app.kit.errors import Unauthorized
from app.kit.identity.authenticators import Authenticator
from app.kit.identity.caller import Caller
from app.kit.ids import digest
from app.kit.storage.mongo import Database, expire

KEY_HEADER = "x-console-key"


@dataclass(frozen=True)
class Credential:
    cookie: str
    key: str


class Sessions:
    def __init__(self, database: Database, realm: str, otherwise: Authenticator) -> None:
        """`realm` stands for the way of signing in. When it changes, every session ends."""
        self._sessions = database.console_sessions
        self._realm = realm
        self._otherwise = otherwise
        self.cookie_name = f"autonomous_{digest(realm)[:8]}"  # two installations on one host share a cookie jar

    async def authenticate(self, request: Request) -> Caller:
        """The port's own authenticator, unless the request comes from the console."""
        if KEY_HEADER not in request.headers:
            return await self._otherwise(request)
        if caller := await self.find(request.headers):
            return caller
        raise Unauthorized("Your session has ended. Sign in again.")

    async def find(self, headers: Mapping[str, str]) -> Caller | None:
        session = await self._sessions.find_one({"_id": self._presented(headers), "expires_at": {"$gt": now()}})
        return Caller(**session["caller"]) if session else None

    async def begin(self, caller: Caller, lifetime: timedelta) -> Credential:
        credential = Credential(secrets.token_urlsafe(32), secrets.token_urlsafe(32))
        await expire(self._sessions, "expires_at", 0)  # here, so that a deployment with no console has no collection
        await self._sessions.insert_one(
            {"_id": self._id(credential), "caller": asdict(caller), "expires_at": now() + lifetime}
        )
        return credential

    async def end(self, headers: Mapping[str, str]) -> None:
        await self._sessions.delete_one({"_id": self._presented(headers)})

    def _presented(self, headers: Mapping[str, str]) -> dict[str, list[str]]:
        """An installation under a path prefix is also sent the cookie of one at the root, which may have its name."""
        jar = [cookie_parser(pair) for pair in headers.get("cookie", "").split(";")]
        cookies = [each[self.cookie_name] for each in jar if self.cookie_name in each]
        return {"$in": [self._id(Credential(cookie, headers.get(KEY_HEADER, ""))) for cookie in cookies]}

    def _id(self, credential: Credential) -> str:
        """A hash, so that reading the database signs nobody in."""
        return digest([self._realm, credential.cookie, credential.key])
