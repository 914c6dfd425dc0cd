"""What the OpenAPI document says beyond FastAPI's reading of the routes: who must sign in, how, and examples."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, FastAPI

from app.web.examples import EXAMPLES
from app.web.routing import JsonRoute

DESCRIPTION = (
    "Runs AI-agent tasks unattended, from schedules, webhooks and events. A refusal is `{detail}`, with a sentence "
    "that names the cause. A list is a bare array: for the next page, send its last id as `cursor`."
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
        document = generate()
        document["components"]["securitySchemes"] = schemes
        for path in document["paths"].values():
            for operation in path.values():
                if operation["operationId"] in guarded:
                    operation["security"] = [{scheme: [] for scheme in way} for way in ways]
        for name, example in EXAMPLES.items():
            document["components"]["schemas"][name]["examples"] = [example]
        return document

    application.openapi = openapi  # type: ignore[method-assign]
