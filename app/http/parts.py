"""How a route gets the parts that it uses: a parameter `tasks: Part[TaskStore]` is the application's `TaskStore`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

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
