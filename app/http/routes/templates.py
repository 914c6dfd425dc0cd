"""Routes that list and clone the system templates."""

from typing import Annotated

from fastapi import Query

from app.control.playbooks import PlaybookEditor
from app.http.dependencies import CurrentCaller
from app.http.idempotency import Keyed
from app.http.parts import Part
from app.http.routes.playbooks import PlaybookReply
from app.http.routing import json_router
from app.http.schemas.playbooks import CloneRequest, PlaybookView, TemplateView
from app.kit.fields import AgentId
from app.ops.templates.readiness import Templates

router = json_router("templates")


@router.get("/templates")
async def list_templates(
    caller: CurrentCaller,
    templates: Part[Templates],
    dynamic_agent_id: Annotated[AgentId | None, Query(description="Judge with this agent in every role.")] = None,
) -> list[TemplateView]:
    """Each with its readiness for the caller, checked now."""
    statuses = await templates.statuses(caller, caller.email.lower(), dynamic_agent_id)
    return [
        TemplateView(
            **vars(each), **vars(statuses[each.id]), name=each.definition.name, description=each.definition.description
        )
        for each in templates.by_id.values()
    ]


@router.post("/templates/{template_id}/clone", status_code=201)
async def clone_template(
    template_id: str,
    caller: CurrentCaller,
    templates: Part[Templates],
    editor: Part[PlaybookEditor],
    request: Keyed,
    reply: PlaybookReply,
    given: CloneRequest | None = None,
) -> PlaybookView:
    """Copy the template into a draft playbook of the caller's. Later versions of the template leave it alone."""
    template, given = templates.get(template_id), given or CloneRequest()
    definition = template.cast(given.agents, given.dynamic_agent_id)
    draft = definition.model_copy(update={"name": given.name or definition.name})
    playbook = await editor.create(draft, caller, template.origin, request=request)
    return await reply(playbook)
