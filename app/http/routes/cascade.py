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

from app.http.routing import API, CurrentServices, JsonRoute
from app.kit.errors import Unauthorized
from app.kit.identity.authenticators import EMAIL_HEADER, require_trusted_proxy


class _AnonymousRoute(JsonRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return (Match.NONE, {}) if Headers(scope=scope).get(EMAIL_HEADER) else super().matches(scope)

    def is_audited(self) -> bool:
        return self.methods != {"GET"}

    async def actor(self, request: Request) -> None:
        return None


router = APIRouter(
    prefix=API, route_class=_AnonymousRoute, include_in_schema=False, dependencies=[Depends(require_trusted_proxy)]
)


class TaskOutline(BaseModel):
    id: Any
    agent: Any = None
    dynamic_agent_id: Any = None
    enabled: bool


class Switch(BaseModel):
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _without_the_rest(cls, given: object) -> object:
        """The UI sends the whole task."""
        return {"enabled": given.get("enabled", True)} if isinstance(given, dict) else given


@router.get("/tasks")
async def outline_tasks(services: CurrentServices) -> list[TaskOutline]:
    """Unreadable ones too, so that they are deleted with their agent."""
    return [TaskOutline.model_validate(each, from_attributes=True) async for each in services.tasks.all_stored()]


@router.put("/tasks/{task_id}")
async def disable_task(task_id: str, given: Switch, services: CurrentServices) -> TaskOutline:
    if given.enabled:
        raise Unauthorized("Without an X-Authenticated-User-Email header, a task can only be disabled.")
    task = await services.tasks.amend(task_id, lambda _: {"enabled": False})
    await services.sync.after_edit(task_id)
    return TaskOutline(**vars(task))


@router.delete("/tasks/{task_id}", status_code=204)
async def delete_task(task_id: str, services: CurrentServices) -> None:
    await services.tasks.owner_of(task_id)  # or 404
    await services.sync.delete(task_id)
