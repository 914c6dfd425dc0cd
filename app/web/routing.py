"""What the routes of all domains share."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from app.errors import Invalid
from app.services import Services
from app.web.bodies import parse_json, read_body

API = "/api/v1"
LARGEST_REQUEST_BYTES = 2 * 2**20


class Problem(BaseModel):
    detail: str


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

    async def body(self) -> bytes:
        return self._checked_body

    async def json(self) -> Any:
        return self._parsed


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_within_limits(request: Request) -> Response:
            body = await read_body(request, LARGEST_REQUEST_BYTES)
            if body and "json" not in request.headers.get("content-type", "").lower():
                raise Invalid("Send the body as JSON, with Content-Type: application/json.")
            return await handle(_ReadRequest(request, body))

        return handle_within_limits if self.body_field else handle


def json_router(tag: str) -> APIRouter:
    return APIRouter(prefix=API, tags=[tag], route_class=JsonRoute, responses=PROBLEMS)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


CurrentServices = Annotated[Services, Depends(_services)]
