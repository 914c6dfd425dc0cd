"""Turning a request that changed something into an audit entry, from its path and its reply alone.

Every route of the JSON API passes through here, so a new one is audited without a line of its own.
"""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Request, Response

from app.control.audit import Entry
from app.definitions.playbooks.documents import stored_draft
from app.definitions.tasks.models import Definition
from app.http.idempotency import REPLAYED_HEADER
from app.kit.storage.mongo import Database, Document
from app.runs.approvals.rules import run_id_of
from app.wiring.services import Services

IDS = ("task_id", "run_id", "playbook_id", "approval_id", "delivery_id")
TASK_FIELDS = (*Definition.model_fields, "trigger", "owner_id", "owner_sub")


def audit_only_if(changed: bool, request: Request) -> None:
    """For a route that succeeds also when an earlier request has done its work."""
    request.state.changed = changed


async def audited(
    request: Request, handle: Callable[[Request], Awaitable[Response]], action: str, actor: str | None
) -> Response:
    services: Services = request.app.state.services
    named = {name: request.path_params[name] for name in IDS if name in request.path_params}
    before = await _subject(services.database, named)  # now, since the request may delete it
    request.state.changed = True
    response = await handle(request)  # a refusal is raised, and is not recorded

    reply = _object_in(response)
    if not request.state.changed or REPLAYED_HEADER in response.headers or reply.get("outcome") == "duplicate":
        return response
    facts: Document = {name: reply.get(name) for name in IDS} | named
    if not named and "id" in reply:
        facts["task_id" if "trigger" in reply else "playbook_id"] = reply["id"]
    if "approval_id" in named:
        facts["decision"] = reply.get("status")
    after = await _subject(services.database, named) if request.method == "PUT" else before
    # CAIPE leaves out a field that is empty, and we write it.
    fields = sorted(name for name in before | after if (before.get(name) or None) != (after.get(name) or None))

    owners = [each["owner_id"] for each in (before, after, reply) if isinstance(each.get("owner_id"), str)]
    entry = Entry(action=action, actor=actor, via="api" if actor else "cascade", fields=fields, **facts)
    await services.audit.record(entry, owners or [actor])
    return response


async def _subject(database: Database, named: Document) -> Document:
    """The owner and the editable fields of what the path names. Bare, since an unreadable task can be deleted too."""
    if "task_id" in named:
        return await database.tasks.find_one({"_id": named["task_id"]}, TASK_FIELDS) or {}
    if "playbook_id" in named:
        playbook = await database.playbooks.find_one({"_id": named["playbook_id"]})
        return stored_draft(playbook) | {"owner_id": playbook["owner_id"]} if playbook else {}
    if run_id := named.get("run_id") or run_id_of(named.get("approval_id", "")):
        run = await database.runs.find_one({"_id": run_id}, ["task_id"])
        return await _subject(database, run) if run else {}
    return {}


def _object_in(response: Response) -> dict[str, Any]:
    reply = json.loads(bytes(response.body)) if response.media_type == "application/json" and response.body else None
    return reply if isinstance(reply, dict) else {}
