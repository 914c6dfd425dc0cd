"""The three calls that the CAIPE UI makes with no identity at all, when an agent is deleted.

They exist only on a port that trusts the proxy's headers, answer only TRUSTED_PROXIES, and can neither show a prompt
nor make anything run.
"""

from typing import Any

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, model_validator
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from app.control.tasks.steering import TaskControl
from app.definitions.tasks.store import TaskStore
from app.http.dependencies import Part
from app.http.routing import API, JsonRoute
from app.kit.errors import Unauthorized
from app.kit.identity.authenticators import EMAIL_HEADER, ProxyAuthenticator


class TaskOutline(BaseModel):
    id: Any
    agent: Any = None
    dynamic_agent_id: Any = None
    enabled: bool


class TaskSwitch(BaseModel):
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _without_the_rest(cls, given: object) -> object:
        """The UI sends the whole task."""
        return {"enabled": given.get("enabled", True)} if isinstance(given, dict) else given


class _AnonymousRoute(JsonRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return (Match.NONE, {}) if Headers(scope=scope).get(EMAIL_HEADER) else super().matches(scope)


async def _from_trusted_proxy(request: Request, proxy: Part[ProxyAuthenticator]) -> None:
    await proxy.require_trusted_peer(request)


router = APIRouter(
    prefix=API, route_class=_AnonymousRoute, include_in_schema=False, dependencies=[Depends(_from_trusted_proxy)]
)


@router.get("/tasks")
async def outline_tasks(tasks: Part[TaskStore]) -> list[TaskOutline]:
    """Unreadable ones too, so that they are deleted with their agent."""
    return [TaskOutline.model_validate(each, from_attributes=True) async for each in tasks.all_stored()]


@router.put("/tasks/{task_id}")
async def disable_task(task_id: str, given: TaskSwitch, control: Part[TaskControl]) -> TaskOutline:
    if given.enabled:
        raise Unauthorized("Without an X-Authenticated-User-Email header, a task can only be disabled.")
    return TaskOutline(**vars(await control.disable(task_id, "cascade")))


@router.delete("/tasks/{task_id}", status_code=204)
async def delete_task(task_id: str, control: Part[TaskControl]) -> None:
    await control.delete(task_id, "cascade")
