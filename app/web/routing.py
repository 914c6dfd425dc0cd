"""What the routes of all domains share."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel

from app.audit.requests import audited
from app.errors import Invalid
from app.identity.authenticators import current_caller
from app.services import Services
from app.web.bodies import parse_json, read_body

API = "/api/v1"
LARGEST_REQUEST_BYTES = 2 * 2**20
# A preview or a test changes nothing, an event is a delivery, and the routes that change many things record each.
UNAUDITED = (
    "/schedules/preview",
    "/tasks/{task_id}/test",
    "/events",
    "/runs/resume",
    "/tasks/{task_id}/deliveries/replay",
    "/apply",
)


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


def _has_caller(dependant: Dependant) -> bool:
    return dependant.call is current_caller or any(map(_has_caller, dependant.dependencies))


class JsonRoute(APIRoute):
    @property
    def needs_caller(self) -> bool:
        return _has_caller(self.dependant)

    def is_audited(self) -> bool:
        return self.methods != {"GET"} and self.path.removeprefix(API) not in UNAUDITED and self.needs_caller

    async def actor(self, request: Request) -> str | None:
        return (await current_caller(request)).email

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_plainly = super().get_route_handler()

        async def handle_on_record(request: Request) -> Response:
            return await audited(request, handle_plainly, self.name, await self.actor(request))

        handle = handle_on_record if self.is_audited() else handle_plainly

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
