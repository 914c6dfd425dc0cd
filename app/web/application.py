"""The HTTP application of one port."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from app.agents.named import routes as agents
from app.approvals import routes as approvals
from app.audit import routes as audit
from app.doctor import routes as doctor
from app.events import routes as events
from app.identity.authenticators import Authenticator, trust_proxy
from app.live import routes as live
from app.manifests import routes as manifests
from app.observability import routes as diagnostics
from app.playbooks import routes as playbooks
from app.reports import routes as reports
from app.runs import routes as runs
from app.schedules import routes as schedules
from app.services import Services
from app.tasks import cascade
from app.tasks import routes as tasks
from app.templates import routes as templates
from app.triggers import routes as triggers
from app.web import health, reference
from app.web.idempotency import REPLAYED_HEADER
from app.web.openapi import DESCRIPTION, describe
from app.web.problems import explain_failures
from app.webex import routes as webex
from app.webhooks import routes as webhooks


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
