"""The HTTP application of one port."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from app.http import reference
from app.http.dependencies import Parts, include_routers
from app.http.idempotency import REPLAYED_HEADER
from app.http.monitoring import api_probes
from app.http.openapi import DESCRIPTION, describe
from app.http.problems import explain_failures
from app.http.routes import (
    approvals,
    cascade,
    comparisons,
    deliveries,
    events,
    items,
    login,
    manifests,
    playbooks,
    revisions,
    run_output,
    runs,
    schedules,
    service,
    tasks,
    usage,
    webhooks,
)
from app.kit.identity.authenticators import Authenticator, OidcAuthenticator, ProxyAuthenticator
from app.kit.identity.memberships import Memberships


def create_application(authenticate: Authenticator | None, parts: Parts, origins: Sequence[str]) -> FastAPI:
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
    application.state.authenticate = authenticate
    # Only an issuer names a caller's groups, so any other port would erase them.
    application.state.memberships = parts[Memberships] if isinstance(authenticate, OidcAuthenticator) else None
    explain_failures(application)

    routers = [webhooks.router, api_probes]
    if trusts_proxy := isinstance(authenticate, ProxyAuthenticator):
        routers.append(cascade.router)
    if isinstance(authenticate, OidcAuthenticator):
        routers.append(login.router)
    if authenticate:
        routers += [tasks.router, runs.router, schedules.router, playbooks.router, approvals.router, run_output.router]
        routers += [events.router, deliveries.router, manifests.router, usage.router, service.router, reference.router]
        routers += [revisions.router, comparisons.router, items.router]
        describe(application, routers, trusts_proxy=trusts_proxy)
    include_routers(application, routers, parts)

    if origins:
        application.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_credentials=True,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", REPLAYED_HEADER],
        )
    return application
