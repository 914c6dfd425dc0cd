"""What the routes of all domains share."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.http.bodies import read_body
from app.http.dependencies import current_caller, dependants
from app.http.idempotency import finishing_key
from app.http.keys import with_task_id
from app.http.problems import PROBLEMS, of_request
from app.kit.bodies import parse_json
from app.kit.errors import FieldError, Invalid
from app.kit.validation import field_errors, unknown_error

API = "/api/v1"
LARGEST_REQUEST_BYTES = 2 * 2**20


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


class _NoFields(BaseModel):
    pass


class _Strictness:
    """Refuses what a route does not know. Ignored, a misspelt `dry_run` would do what nobody asked for."""

    def __init__(self, route: APIRoute) -> None:
        self.parameters = {query.alias for each in dependants(route.dependant) for query in each.query_params}
        self._shape: Any = route.body_field.field_info.annotation if route.body_field else _NoFields

    def check(self, request: Request, body: object) -> None:
        unknown = [name for name in request.query_params if name not in self.parameters]
        errors = [unknown_error(name, self.parameters, "query parameter") for name in unknown]
        if errors := errors + self._body_errors(body):
            raise Invalid.of(of_request(errors))

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._shape)

    def _body_errors(self, body: object) -> list[FieldError]:
        try:
            if body is not None:
                self._adapter.validate_python(body, extra="forbid")
        except ValidationError as error:
            return field_errors(error.errors(), self._shape)
        return []


class JsonRoute(APIRoute):
    @property
    def needs_caller(self) -> bool:
        return any(each.call is current_caller for each in dependants(self.dependant))

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        needs_caller, reads_only = self.needs_caller, self.methods == {"GET"}
        has_json = not reads_only and (self.body_field or "requestBody" not in (self.openapi_extra or {}))
        strictness = _Strictness(self)
        # A parameter that is ignored can mislead only where the route changes or filters something.
        is_strict = self.path.startswith(API) and (strictness.parameters or not reads_only)

        async def handle_strictly(request: Request) -> Response:
            if has_json:
                request = await _ReadRequest.read(request)
            if needs_caller:
                caller = await current_caller(request)  # a stranger is told to sign in before any field is judged
                request = await with_task_id(request, caller)
            if is_strict:
                strictness.check(request, await request.json() if has_json else None)
            return await finishing_key(handle, request)

        return handle_strictly


def json_router(tag: str) -> APIRouter:
    return APIRouter(prefix=API, tags=[tag], route_class=JsonRoute, responses=PROBLEMS)


def console_router() -> APIRouter:
    return APIRouter(prefix="/api", route_class=JsonRoute)
