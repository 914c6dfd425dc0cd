"""The HTTP application of one port."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from app.http import reference
from app.http.idempotency import REPLAYED_HEADER
from app.http.openapi import DESCRIPTION, describe
from app.http.problems import explain_failures
from app.http.routes import (
    agents,
    approvals,
    audit,
    cascade,
    diagnostics,
    doctor,
    events,
    health,
    manifests,
    playbooks,
    reports,
    runs,
    schedules,
    tasks,
    templates,
    webex,
    webhooks,
)
from app.http.routes import deliveries as triggers
from app.http.routes import live_output as live
from app.kit.identity.authenticators import Authenticator, trust_proxy
from app.wiring.services import Services


def create_application(services: Services, authenticate: Authenticator | None) -> FastAPI:
    """With no way to authenticate, it serves only the routes that check a signature."""
    application = FastAPI(
        title="Autonomous Agents",
        description=DESCRIPTION,
        version=version("autonomous-agents"),
        openapi_url="/openapi.json" if authenticate else None,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
    )
    application.state.services = services
    application.state.authenticate = authenticate
    explain_failures(application)

    routers = [webhooks.router, webex.router, health.router]
    if authenticate is trust_proxy:
        routers.append(cascade.router)
    if authenticate:
        routers += [tasks.router, runs.router, schedules.router, playbooks.router, approvals.router]
        routers += [live.router, agents.router, templates.router, reports.router, audit.router, events.router]
        routers += [triggers.router, diagnostics.router, manifests.router, doctor.router, reference.router]
        describe(application, routers, trusts_proxy=authenticate is trust_proxy)
    for router in routers:
        application.include_router(router)

    if origins := services.settings.cors_origins:
        application.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_credentials=True,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", REPLAYED_HEADER],
        )
    return application


def create_metrics_application(scraping: APIRouter) -> FastAPI:
    """For a scraper, which must not be let near a port that trusts identity headers."""
    application = FastAPI(openapi_url=None)
    application.include_router(scraping)
    return application


def create_worker_application() -> FastAPI:
    """It is not ready until the worker has started and put its services in `state`."""
    application = FastAPI(openapi_url=None)
    application.state.services = None
    explain_failures(application)
    application.include_router(health.worker_router)
    return application
