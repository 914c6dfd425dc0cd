"""The REST API. This uses the standard library, because importing httpx takes longer than a whole command."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, urlencode, urlsplit

from app.cli.credentials.logins import LoginFile
from app.cli.credentials.machines import machine_token
from app.cli.output import Exit, Failure
from app.dev.credential import data_folder, is_local_token, running_credential
from app.kit.ports import LOOPBACK_HOSTS

if TYPE_CHECKING:
    from http.client import HTTPResponse

Json = dict[str, Any]
TIMEOUT_SECONDS = 120
_EXITS = {401: Exit.DENIED, 403: Exit.DENIED, 404: Exit.NOT_FOUND, 429: Exit.UNAVAILABLE}


class ApiError(Failure):
    def __init__(self, status: int, body: Json, *lines: str) -> None:
        super().__init__(_EXITS.get(status, Exit.INVALID if 400 <= status < 500 else Exit.UNAVAILABLE), *lines)
        self.status, self.body = status, body


def path(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='', errors='replace')}" for segment in segments)


@dataclass(frozen=True)
class Client:
    url: str
    token: str | None = field(repr=False)
    fetch_token: Callable[[], str | None] = field(default=lambda: None, compare=False)  # asked for each request

    def url_of(self, route: str) -> str:
        return f"{self.url}/api/v1{route}"

    def get(self, route: str, **query: object) -> Any:
        return self.call("GET", route, **query)

    def post(self, route: str, body: object = None, /, *, key: str | None = None, **query: object) -> Any:
        return self.call("POST", route, body, {"Idempotency-Key": key} if key else {}, **query)

    def get_to_change(self, route: str) -> tuple[Json, dict[str, str]]:
        """With the headers that make a write fail if someone else has changed it meanwhile."""
        with self.open("GET", route, None, {}) as response:
            etag = response.getheader("ETag")
            return self.json_of(response), {"If-Match": etag} if etag else {}

    def call(
        self, method: str, route: str, body: object = None, headers: Mapping[str, str] | None = None, /, **query: object
    ) -> Any:
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        with self.open(method, route, content, headers, **query) as response:
            return self.json_of(response)

    def pages(
        self, route: str, most: int | None = None, *, cursor_field: str = "id", page_size: int = 500, **query: object
    ) -> list[Json]:
        found: list[Json] = []
        while size := page_size if most is None else min(page_size, most - len(found)):
            page = self.get(route, limit=size, cursor=found[-1][cursor_field] if found else None, **query)
            found += page
            if len(page) < size:
                break
        return found

    def find(self, kind: Literal["task", "playbook"], name: str) -> Json:
        """The server knows ids, and tasks' keys. A name, or a playbook's key, must be that of only one."""
        if re.fullmatch(r"\w[\w.-]*", name):
            try:
                return dict(self.get(path(f"{kind}s", name)))
            except ApiError as refusal:
                if refusal.status != 404:
                    raise
        known = self.pages(f"/{kind}s", mine=True)
        found = [each for each in known if each["id"] == name]
        found = found or [each for each in known if name.casefold() in (each["name"].casefold(), each["key"])]
        if len(found) > 1:
            choices = (f"  {each['id']}  {each['name']}" for each in found)
            raise Failure(Exit.INVALID, f"{len(found)} {kind}s are called {name!r}. Give the id of one:", *choices)
        if not found:
            close = get_close_matches(name, [word for each in known for word in (each["name"], each["key"])], n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise Failure(Exit.NOT_FOUND, f"There is no {kind} {name!r}.{hint}")
        return found[0]

    def task_path(self, name: str, *segments: str) -> str:
        return path("tasks", self.find("task", name)["id"], *segments)

    def run_id(self, given: str) -> str:
        """The whole id of the one run that begins so, as the console shows it. Anything else is left as it is."""
        if not re.fullmatch(r"[0-9a-f-]{4,35}", given):
            return given
        found = [run["run_id"] for run in self.get("/runs", search=given, limit=10)]
        if len(found) > 1 and given not in found:
            choices = (f"  {each}" for each in found)
            raise Failure(Exit.INVALID, f"Several runs' ids begin with {given}. Give more of one:", *choices)
        return str(found[0]) if len(found) == 1 else given

    def run_path(self, given: str, *segments: str) -> str:
        return path("runs", self.run_id(given), *segments)

    def json_of(self, response: "HTTPResponse") -> Any:
        try:
            return json.loads(response.read() or "null")
        except ValueError:
            raise Failure(Exit.UNAVAILABLE, f"{self.url} does not answer as this service does.") from None

    @contextmanager
    def open(
        self, method: str, route: str, content: bytes | None, headers: Mapping[str, str], /, **query: object
    ) -> Iterator["HTTPResponse"]:
        """Follows no redirect, and reaches loopback without a proxy: either would hand the token to someone else."""
        from http.client import HTTPException
        from urllib import request

        opener = request.OpenerDirector()
        opener.add_handler(request.HTTPSHandler() if self.url.startswith("https") else request.HTTPHandler())
        if urlsplit(self.url).hostname not in LOOPBACK_HOSTS:
            opener.add_handler(request.ProxyHandler())
        given = urlencode({k: v for k, v in query.items() if v is not None}, doseq=True, errors="replace")
        bearer = {"Authorization": f"Bearer {token}"} if (token := self.token or self.fetch_token()) else {}
        url = self.url_of(route) + (f"?{given}" if given else "")
        try:
            asked = request.Request(url, content, {**bearer, **headers}, method=method)
            with opener.open(asked, timeout=TIMEOUT_SECONDS) as response:
                if response.status >= 300:
                    raise self._error(response, signs_in=not route.startswith("/hooks/"))
                yield response
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            reason = getattr(cause, "strerror", None) or type(cause).__name__
            raise Failure(Exit.UNAVAILABLE, f"{self.url} did not answer ({reason}). Is it running?") from None

    def _error(self, response: "HTTPResponse", *, signs_in: bool) -> ApiError:
        try:
            body = dict(json.loads(response.read()))
        except (ValueError, TypeError):
            body = {}
        error = body.get("error")  # where the provider acornops puts it
        detail = body.get("detail") or (error.get("message") if isinstance(error, dict) else None)
        if detail in ("Not Found", "Method Not Allowed"):  # of the route itself
            detail = None
        lines = [str(detail or f"{self.url} answered HTTP {response.status}. Check the URL.")]
        if response.status == 401 and signs_in:
            lines.append(f"Sign in to {self.url} with `autonomous login`, or set AUTONOMOUS_TOKEN.")
        return ApiError(response.status, body, *lines)


def find_server(url: str | None) -> Client | None:
    """The token that `autonomous dev` made goes to that `dev` alone, even when a shell has exported it."""
    folder = data_folder()
    dev = running_credential(folder)
    token = os.environ.get("AUTONOMOUS_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Failure(Exit.INVALID, "AUTONOMOUS_TOKEN holds a character that no token has.")
    if is_local_token(folder, token):
        token = ""
    if url:
        url = checked_url(url)
        if given := token or (dev.token if dev and dev.url == url else None):
            return Client(url, given)
        return Client(url, None, machine_token(url) or LoginFile(url).token)
    if token:
        raise Failure(Exit.INVALID, "AUTONOMOUS_TOKEN is set, so name its server with --url or AUTONOMOUS_URL.")
    return Client(dev.url, dev.token) if dev else None


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isascii() or parts.username is not None or parts.query or parts.fragment:
        raise Failure(Exit.INVALID, "--url or AUTONOMOUS_URL must be like https://host:port: no password or query.")
    return parts.geturl().rstrip("/").removesuffix("/api/v1")
