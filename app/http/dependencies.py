"""What a route can ask for. A parameter `tasks: Part[TaskStore]` is the application's `TaskStore`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from app.definitions.tasks.store import TaskStore
from app.kit.etags import Precondition
from app.kit.identity.authenticators import Authenticator
from app.kit.identity.caller import Caller
from app.senders.provider import Provider

T = TypeVar("T")
Parts = Mapping[object, object]  # by type
Providers = Mapping[str, Provider]


@dataclass(frozen=True)
class _Lookup:
    kind: object

    async def __call__(self, request: Request) -> Any:
        return request.app.state.parts[self.kind]


if TYPE_CHECKING:
    Part = Annotated[T, Depends]
else:

    class Part:
        def __class_getitem__(cls, kind):
            return Annotated[kind, Depends(_Lookup(kind))]


def include_routers(application: FastAPI, routers: Iterable[APIRouter], parts: Parts) -> None:
    """Fails now, and not at some later request, if a route uses a part that is not there."""
    application.state.parts = parts
    for router in routers:
        application.include_router(router)
        for route in router.routes:
            for each in dependants(route.dependant) if isinstance(route, APIRoute) else ():
                if isinstance(each.call, _Lookup) and each.call.kind not in parts:
                    raise LookupError(f"No layer has the {each.call.kind} that a route uses.")


def dependants(root: Dependant) -> Iterator[Dependant]:
    """A route's function, and all that it depends on."""
    yield root
    for dependency in root.dependencies:
        yield from dependants(dependency)


async def current_caller(request: Request) -> Caller:
    """Worked out once for each request."""
    caller: Caller | None = getattr(request.state, "caller", None)
    if caller is None:
        authenticate: Authenticator = request.app.state.authenticate
        tasks: TaskStore = request.app.state.parts[TaskStore]
        await tasks.require_own_subject(caller := await authenticate(request))
        if memberships := request.app.state.memberships:
            await memberships.record(caller)
        request.state.caller = caller
    return caller


async def _precondition(
    if_match: Annotated[list[str] | None, Header(description="An `ETag`. If it is outdated, the reply is 412.")] = None,
) -> Precondition:
    return Precondition.of(",".join(if_match) if if_match else None)


def tag(response: Response, etag: str) -> None:
    """The tag covers only what can be edited, so no cache may take it to mean that the whole reply is the same."""
    response.headers.update({"ETag": etag, "Cache-Control": "no-store"})


CurrentCaller = Annotated[Caller, Depends(current_caller)]
IfMatch = Annotated[Precondition, Depends(_precondition)]
Mine = Annotated[bool, Query(description="For an admin: only their own and their teams'.")]
InTeam = Annotated[str | None, Query(max_length=200, description="Only this team's.")]
