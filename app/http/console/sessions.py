"""Sessions, kept in MongoDB so that any replica honours them.

A session's credential has two halves. The cookie is HttpOnly, so no script can steal it. The key is in the page's own
storage and is sent as a header, so neither another site nor another port of the same host can use the cookie.
"""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import structlog
from cryptography.fernet import Fernet
from pydantic import TypeAdapter
from starlette.requests import cookie_parser

from app.kit.clock import now
from app.kit.errors import Forbidden, Unauthorized, Unavailable
from app.kit.identity.caller import Caller
from app.kit.ids import digest
from app.kit.storage.mongo import Database, expire

KEY_HEADER = "x-console-key"
REFRESH_EVERY = timedelta(minutes=5)
REFRESH_LEASE = timedelta(seconds=30)  # also the pause after an outage of the issuer
POLL_SECONDS = 0.1
_CALLER = TypeAdapter(Caller)

log = structlog.get_logger()


@dataclass(frozen=True)
class Login:
    caller: Caller
    refresh_token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class SessionCredential:
    cookie: str
    key: str

    @property
    def cipher(self) -> Fernet:
        """Only the browser has the credential, so the database alone reveals no refresh token."""
        return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"{self.cookie} {self.key}".encode()).digest()))


async def _same(login: Login) -> Login:
    return login


class Sessions:
    def __init__(self, database: Database, realm: str, refresh: Callable[[Login], Awaitable[Login]] = _same) -> None:
        """`realm` stands for the way of signing in. When it changes, every session ends."""
        self._sessions = database.collection("autonomous_console_sessions")
        self._realm = realm
        self._refresh = refresh
        self.cookie_name = f"autonomous_{digest(realm)[:8]}"  # two installations on one host share a cookie jar

    async def find(self, headers: Mapping[str, str]) -> Caller | None:
        presented = self._presented(headers)
        while session := await self._sessions.find_one({"_id": {"$in": [*presented]}, "expires_at": {"$gt": now()}}):
            if "refresh_at" not in session or session["refresh_at"] > now():
                return _CALLER.validate_python(session["caller"])
            await self._refresh_or_wait(session, presented[session["_id"]])
        return None

    async def begin(self, login: Login, lifetime: timedelta) -> SessionCredential:
        credential = SessionCredential(secrets.token_urlsafe(32), secrets.token_urlsafe(32))
        await expire(self._sessions, "expires_at", 0)  # here, so that a deployment with no console has no collection
        fields = _stored(login, credential)
        await self._sessions.insert_one({"_id": self._id(credential), "expires_at": now() + lifetime, **fields})
        return credential

    async def end(self, headers: Mapping[str, str]) -> None:
        await self._sessions.delete_one({"_id": {"$in": [*self._presented(headers)]}})

    async def _refresh_or_wait(self, session: dict[str, Any], credential: SessionCredential) -> None:
        """One request asks the issuer, under a lease, since a refresh token may work only once."""
        this = {"_id": session["_id"], "refresh_at": session["refresh_at"]}
        free = this | {"leased_until": {"$lte": now()}}
        claim = await self._sessions.update_one(free, {"$set": {"leased_until": now() + REFRESH_LEASE}})
        if not claim.matched_count:
            await asyncio.sleep(POLL_SECONDS)
            return
        refresh_token = credential.cipher.decrypt(session["refresh_token"]).decode()
        login = Login(_CALLER.validate_python(session["caller"]), refresh_token)
        try:
            await self._sessions.update_one(this, {"$set": _stored(await self._refresh(login), credential)})
        except (Unauthorized, Forbidden):
            log.info("console_session_revoked", caller=login.caller.email)
            await self._sessions.delete_one(this)
        except Unavailable as error:
            log.warning("console_session_not_refreshed", problem=str(error))
            await self._sessions.update_one(this, {"$set": {"refresh_at": now() + REFRESH_LEASE}})

    def _presented(self, headers: Mapping[str, str]) -> dict[str, SessionCredential]:
        """By id. An installation under a path prefix also gets the cookie of one at the root, under the same name."""
        jar = [cookie_parser(pair) for pair in headers.get("cookie", "").split(";")]
        cookies = [each[self.cookie_name] for each in jar if self.cookie_name in each]
        credentials = [SessionCredential(cookie, headers.get(KEY_HEADER, "")) for cookie in cookies]
        return {self._id(credential): credential for credential in credentials}

    def _id(self, credential: SessionCredential) -> str:
        """A hash, so that reading the database signs nobody in."""
        return digest([self._realm, credential.cookie, credential.key])


def _stored(login: Login, credential: SessionCredential) -> dict[str, Any]:
    fields: dict[str, Any] = {"caller": _CALLER.dump_python(login.caller, mode="json", exclude_defaults=True)}
    if login.refresh_token:
        sealed = credential.cipher.encrypt(login.refresh_token.encode())
        fields |= {"refresh_token": sealed, "refresh_at": now() + REFRESH_EVERY, "leased_until": now()}
    return fields
