"""What the OpenAPI document says beyond FastAPI's reading of the routes: who must sign in, how, and examples."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from fastapi import APIRouter, FastAPI

from app.http.examples import EXAMPLES
from app.http.routing import API, JsonRoute
from app.http.schemas.tasks import TaskOutline

DESCRIPTION = (
    "Runs AI-agent tasks unattended, from schedules, webhooks and events. A refusal is `{detail, errors}`: the cause, "
    "and any fields to blame. A list is a bare array: for the next page, send its last id as `cursor`."
)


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
