"""What the OpenAPI document says beyond FastAPI's reading of the routes: who must sign in, how, and examples."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from fastapi import APIRouter, FastAPI

from app.http.routes.cascade import TaskOutline
from app.http.routing import API, JsonRoute

DESCRIPTION = (
    "Runs AI-agent tasks unattended, from schedules, webhooks and events. A refusal is `{detail, errors}`: the cause, "
    "and any fields to blame. A list is a bare array: for the next page, send its last id as `cursor`."
)


_TASK_ID = "nightly-report-3f9c"
_RUN_ID = "0b8f6c1e-52d4-4a37-9d0e-6f1a2c7b4e90"
_OWNER = "owner@example.com"
_TASK = {
    "name": "Nightly report",
    "dynamic_agent_id": "reporter",
    "prompt": "Summarise yesterday's incidents.",
    "trigger": {"type": "cron", "schedule": "0 9 * * mon-fri", "timezone": "Europe/Paris"},
}
_STORED_TASK = _TASK | {
    "id": _TASK_ID,
    "key": _TASK_ID,
    "enabled": True,
    "owner_id": _OWNER,
    "owner_sub": "5d1c9a70",
    "last_ack": {"ack_status": "ok"},
    "paused": None,
    "schedule_paused": False,
    "awaits_secret": False,
    "schedule_description": "At 09:00 on Monday through Friday",
    "next_run": "2027-03-02T08:00:00Z",
    "chat_conversation_id": None,
}

EXAMPLES: dict[str, dict[str, Any]] = {  # by the name of their schema
    "Problem": {"detail": "There is no such run."},
    "TaskRequest": _TASK,
    "TaskView": _STORED_TASK,
    "SavedTask": _STORED_TASK,
    "NewOwner": {"owner_id": _OWNER, "owner_sub": "5d1c9a70"},
    "RunRequest": {"inputs": {"region": "eu-west"}},
    "Triggered": {"status": "triggered", "task_id": _TASK_ID, "run_id": _RUN_ID},
    "RunView": {
        "run_id": _RUN_ID,
        "task_id": _TASK_ID,
        "task_name": _TASK["name"],
        "owner_id": _OWNER,
        "state": "success",
        "status": "success",
        "trigger": "schedule",
        "queued_at": "2027-03-01T08:00:00Z",
        "started_at": "2027-03-01T08:00:00Z",
        "finished_at": "2027-03-01T08:00:41Z",
        "request_prompt": _TASK["prompt"],
        "response_full": "Two incidents, both resolved.",
        "running_seconds": 41.0,
    },
    "RunIds": {"run_ids": [_RUN_ID]},
    "FollowUpText": {"user_text": "Which took longer to resolve?"},
    "PreviewRequest": {"schedule": "0 9 * * mon-fri", "timezone": "Europe/Paris", "count": 3},
    "BackfillRequest": {"start": "2026-03-02T00:00:00Z", "end": "2026-03-04T00:00:00Z"},
    "PlaybookInput": {
        "name": "Release",
        "dynamic_agent_id": "releaser",
        "steps": [
            {"name": "notes", "prompt": "Draft the release notes."},
            {"name": "publish", "prompt": "Publish these: {{ steps.notes.result }}", "approval": True},
        ],
    },
    "CloneRequest": {"name": "Our triage", "dynamic_agent_id": "triager"},
    "Decision": {"decision": "approve", "comment": "The notes are right."},
    "Sample": {"body": {"action": "opened"}, "headers": {"X-GitHub-Event": "pull_request"}},
    "Accepted": {"status": "accepted", "run_id": _RUN_ID, "task_id": _TASK_ID, "dedup_strategy": "header"},
}


def _header(name: str, description: str) -> dict[str, str]:
    return {"type": "apiKey", "in": "header", "name": f"X-Authenticated-User-{name}", "description": description}


BEARER = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "From OIDC_ISSUER, or the token of `autonomous dev`."}
}
PROXY = {
    "proxyEmail": _header("Email", "Who is calling."),
    "proxySubject": _header("Sub", "Their subject, for which their runs get a token."),
    "proxyAdmin": _header("Is-Admin", "`true` for an admin."),
}


def describe(application: FastAPI, routers: Iterable[APIRouter], *, trusts_proxy: bool) -> None:
    generate = application.openapi
    guarded = {
        route.name
        for router in routers
        for route in router.routes
        if isinstance(route, JsonRoute) and route.needs_caller
    }
    schemes = PROXY if trusts_proxy else BEARER
    ways = [["proxyEmail"], list(PROXY)] if trusts_proxy else [list(BEARER)]

    def openapi() -> dict[str, Any]:
        document = deepcopy(generate())  # FastAPI keeps the one that it returns
        document["components"]["securitySchemes"] = schemes
        for path in document["paths"].values():
            for operation in path.values():
                if operation["operationId"] in guarded:
                    operation["security"] = [{scheme: [] for scheme in way} for way in ways]
        for name, example in EXAMPLES.items():
            document["components"]["schemas"][name]["examples"] = [example]
        if trusts_proxy:
            _describe_cascade(document)
        return document

    application.openapi = openapi  # type: ignore[method-assign]


def _describe_cascade(document: dict[str, Any]) -> None:
    """Its routes have the paths of three others, and a document holds only one operation for each."""
    outline = {"$ref": "#/components/schemas/TaskOutline"}
    document["components"]["schemas"]["TaskOutline"] = TaskOutline.model_json_schema() | {
        "description": "All that a request with no identity is shown. It can only list, disable and delete.",
        "additionalProperties": False,
    }
    tasks, task = document["paths"][f"{API}/tasks"], document["paths"][f"{API}/tasks/{{task_id}}"]
    for operation in (tasks["get"], task["put"], task["delete"]):
        operation["security"].append({})
    for operation, anonymous in ((tasks["get"], {"type": "array", "items": outline}), (task["put"], outline)):
        reply = operation["responses"]["200"]["content"]["application/json"]
        reply["schema"] = {"anyOf": [reply["schema"], anonymous]}
