"""What the routes of all domains share."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from app.http.bodies import read_body
from app.http.dependencies import current_caller
from app.http.idempotency import finishing_key
from app.http.parts import dependants
from app.http.schemas.service import Problem
from app.http.strictness import Strictness
from app.kit.bodies import parse_json
from app.kit.errors import Invalid

API = "/api/v1"
LARGEST_REQUEST_BYTES = 2 * 2**20


PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was refused."},
    503: {"model": Problem, "description": "Something that the service needs is down. Try again."},
}


class _ReadRequest(Request):
    """A request whose body has been read and parsed, within our limits, before FastAPI asks for it."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._checked_body = body
        self._parsed = parse_json(body) if body else None

    @classmethod
    async def read(cls, request: Request) -> Request:
        body = await read_body(request, LARGEST_REQUEST_BYTES)
        if body and "json" not in request.headers.get("content-type", "").lower():
            raise Invalid("Send the body as JSON, with Content-Type: application/json.")
        return cls(request, body)

    async def body(self) -> bytes:
        return self._checked_body

    async def json(self) -> Any:
        return self._parsed


class JsonRoute(APIRoute):
    @property
    def needs_caller(self) -> bool:
        return any(each.call is current_caller for each in dependants(self.dependant))

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        needs_caller, reads_only = self.needs_caller, self.methods == {"GET"}
        has_json = not reads_only and (self.body_field or "requestBody" not in (self.openapi_extra or {}))
        strictness = Strictness(self)
        # A parameter that is ignored can mislead only where the route changes or filters something.
        is_strict = self.path.startswith(API) and (strictness.parameters or not reads_only)

        async def handle_strictly(request: Request) -> Response:
            if has_json:
                request = await _ReadRequest.read(request)
            if needs_caller:
                await current_caller(request)  # a stranger is told to sign in before any field is judged
            if is_strict:
                strictness.check(request, await request.json() if has_json else None)
            return await finishing_key(handle, request)

        return handle_strictly


def json_router(tag: str) -> APIRouter:
    return APIRouter(prefix=API, tags=[tag], route_class=JsonRoute, responses=PROBLEMS)


def console_router() -> APIRouter:
    return APIRouter(prefix="/api", route_class=JsonRoute)
