"""What `autonomous login` keeps: a file for each server, whose token goes to that server alone."""

import fcntl
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from app.cli.credentials.tokens import is_fresh, require_jwt
from app.cli.output import Exit, Failure
from app.dev.credential import data_folder, write_private
from app.kit.ids import digest


@dataclass(frozen=True)
class Login:
    server: str
    issuer: str
    client_id: str
    audience: str
    token: str = field(default="", repr=False)
    refresh_token: str | None = field(default=None, repr=False)

    def with_tokens(self, tokens: Mapping[str, Any]) -> Self:
        """An ID token is addressed to the client, so it serves only where the client is the server's audience."""
        token = (self.client_id == self.audience and tokens.get("id_token")) or tokens["access_token"]
        return replace(self, token=require_jwt(token), refresh_token=tokens.get("refresh_token") or self.refresh_token)


class LoginFile:
    def __init__(self, server: str) -> None:
        self._server = server
        self.path = data_folder() / "logins" / f"{digest(server)}.json"

    def token(self) -> str | None:
        """Refreshed if it is about to expire. None if nobody has signed in."""
        if (login := self._read()) and login.refresh_token and not is_fresh(login.token):
            with self._locked():  # a refresh token may work only once, so commands take turns
                if (login := self._read()) and not is_fresh(login.token):
                    self._write(login := self._refreshed(login))
        return login.token if login else None

    def save(self, login: Login) -> None:
        with self._locked():
            self._write(login)

    def remove(self) -> Login | None:
        with self._locked():
            login = self._read()
            self.path.unlink(missing_ok=True)
        return login

    def _refreshed(self, login: Login) -> Login:
        from app.cli.credentials.issuer import IssuerClient, Refused

        try:
            issuer = IssuerClient(login.issuer, login.client_id)
            return login.with_tokens(issuer.tokens("refresh_token", refresh_token=login.refresh_token))
        except Refused as refusal:
            raise Failure(Exit.DENIED, *refusal.lines, "Your sign-in has ended. Run `autonomous login`.") from None

    def _read(self) -> Login | None:
        try:
            login = Login(**json.loads(self.path.read_bytes()))
        except (OSError, ValueError, TypeError):  # signing in again replaces a damaged file
            return None
        return login if login.server == self._server else None

    def _write(self, login: Login) -> None:
        write_private(self.path, json.dumps(asdict(login)))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            for folder in (data_folder(), self.path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.path.with_suffix(".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise Failure(Exit.INVALID, f"{self.path} cannot be written: {error.strerror}.") from None
