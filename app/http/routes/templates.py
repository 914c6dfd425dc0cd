"""Routes that list and clone the system templates."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from app.http.idempotency import Keyed
from app.http.routes.playbooks import playbook_view
from app.http.routing import CurrentServices, json_router
from app.http.schemas.playbooks import PlaybookView
from app.kit.fields import AgentId, Name
from app.kit.identity.authenticators import CurrentCaller
from app.ops.templates.catalog import Template
from app.ops.templates.readiness import TemplateStatus

router = json_router("templates")


class TemplateView(TemplateStatus, Template):
    name: str
    description: str | None


class CloneRequest(BaseModel):
    name: Name | None = Field(None, description="Otherwise the template's.")
    agents: dict[AgentId, AgentId] = Field({}, description="The agent for each role.")
    dynamic_agent_id: AgentId | None = Field(None, description="The agent for every other role. Otherwise the task's.")


@router.get("/templates")
async def list_templates(
    caller: CurrentCaller,
    services: CurrentServices,
    dynamic_agent_id: Annotated[AgentId | None, Query(description="Judge with this agent in every role.")] = None,
) -> list[TemplateView]:
    """Each with its readiness for the caller, checked now."""
    statuses = await services.templates.statuses(caller, caller.email.lower(), dynamic_agent_id)
    return [
        TemplateView(
            **vars(each), **vars(statuses[each.id]), name=each.definition.name, description=each.definition.description
        )
        for each in services.templates.by_id.values()
    ]


@router.post("/templates/{template_id}/clone", status_code=201)
async def clone_template(
    template_id: str,
    caller: CurrentCaller,
    services: CurrentServices,
    request: Keyed,
    response: Response,
    given: CloneRequest | None = None,
) -> PlaybookView:
    """Copy the template into a draft playbook of the caller's. Later versions of the template leave it alone."""
    template, given = services.templates.get(template_id), given or CloneRequest()
    definition = template.cast(given.agents, given.dynamic_agent_id)
    draft = definition.model_copy(update={"name": given.name or definition.name})
    playbook = await services.playbooks.create(draft, caller, template.origin, request=request)
    return await playbook_view(playbook, services, response)
