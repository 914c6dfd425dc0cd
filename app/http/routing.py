"""What the routes of all domains share."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from app.http.auditing import audited
from app.http.idempotency import settling_key
from app.http.strictness import Strictness
from app.kit.bodies import parse_json, read_body
from app.kit.errors import Invalid
from app.kit.identity.authenticators import current_caller
from app.kit.validation import FieldError
from app.wiring.services import Services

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
    errors: list[FieldError] = Field([], description="Only where fields are to blame: the path of each, and why.")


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

    @property
    def reads_own_body(self) -> bool:
        return not self.body_field and "requestBody" in (self.openapi_extra or {})

    def is_audited(self) -> bool:
        return self.methods != {"GET"} and self.path.removeprefix(API) not in UNAUDITED and self.needs_caller

    async def actor(self, request: Request) -> str | None:
        return (await current_caller(request)).email

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_leniently = partial(settling_key, super().get_route_handler())
        strictness = Strictness(self)

        async def handle_strictly(request: Request) -> Response:
            await self.actor(request)  # a stranger is told to sign in, whatever else is wrong
            strictness.check(request, None if self.reads_own_body else await request.json())
            return await handle_leniently(request)

        handle_plainly = handle_strictly if self.methods != {"GET"} and self.path.startswith(API) else handle_leniently

        async def handle_on_record(request: Request) -> Response:
            return await audited(request, handle_plainly, self.name, await self.actor(request))

        handle = handle_on_record if self.is_audited() else handle_plainly

        async def handle_within_limits(request: Request) -> Response:
            body = await read_body(request, LARGEST_REQUEST_BYTES)
            if body and "json" not in request.headers.get("content-type", "").lower():
                raise Invalid("Send the body as JSON, with Content-Type: application/json.")
            return await handle(_ReadRequest(request, body))

        return handle if self.methods == {"GET"} or self.reads_own_body else handle_within_limits


def json_router(tag: str) -> APIRouter:
    return APIRouter(prefix=API, tags=[tag], route_class=JsonRoute, responses=PROBLEMS)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


CurrentServices = Annotated[Services, Depends(_services)]
