"""The REST API. This uses the standard library, because importing httpx takes longer than a whole command."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

from app.cli.failure import Exit, Failure
from app.cli.server import Server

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


class Client:
    def __init__(self, server: Server) -> None:
        self.server = server

    def url_of(self, route: str) -> str:
        return f"{self.server.url}/api/v1{route}"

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

    def json_of(self, response: "HTTPResponse") -> Any:
        try:
            return json.loads(response.read() or "null")
        except ValueError:
            raise Failure(Exit.UNAVAILABLE, f"{self.server.url} does not answer as this service does.") from None

    @contextmanager
    def open(
        self, method: str, route: str, content: bytes | None, headers: Mapping[str, str], /, **query: object
    ) -> Iterator["HTTPResponse"]:
        """Follows no redirect, and reaches loopback without a proxy: either would hand the token to someone else."""
        from http.client import HTTPException
        from urllib import request

        opener = request.OpenerDirector()
        opener.add_handler(request.HTTPSHandler() if self.server.url.startswith("https") else request.HTTPHandler())
        if urlsplit(self.server.url).hostname not in ("127.0.0.1", "::1", "localhost"):
            opener.add_handler(request.ProxyHandler())
        given = urlencode({k: v for k, v in query.items() if v is not None}, doseq=True, errors="replace")
        bearer = {"Authorization": f"Bearer {self.server.token}"} if self.server.token else {}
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
            raise Failure(Exit.UNAVAILABLE, f"{self.server.url} did not answer ({reason}). Is it running?") from None

    def _error(self, response: "HTTPResponse", *, signs_in: bool) -> ApiError:
        try:
            body = dict(json.loads(response.read()))
        except (ValueError, TypeError):
            body = {}
        error = body.get("error")  # where the provider acornops puts it
        detail = body.get("detail") or (error.get("message") if isinstance(error, dict) else None)
        if detail in ("Not Found", "Method Not Allowed"):  # of the route itself
            detail = None
        lines = [str(detail or f"{self.server.url} answered HTTP {response.status}. Check the URL.")]
        if response.status == 401 and signs_in:
            lines.append(f"Set AUTONOMOUS_TOKEN to a token for {self.server.url}.")
        return ApiError(response.status, body, *lines)
