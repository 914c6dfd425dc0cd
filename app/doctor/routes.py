"""The route that runs the checks with this process's settings."""

from app.agents.interface import Owner
from app.doctor.checks import examine
from app.doctor.findings import Finding
from app.identity.authenticators import CurrentCaller
from app.web.routing import CurrentServices, json_router

router = json_router("service")


@router.get("/doctor")
async def check_dependencies(caller: CurrentCaller, services: CurrentServices) -> list[Finding]:
    """For an admin: check MongoDB, Temporal, the workers, KMS, Keycloak and the agents. It changes nothing."""
    caller.require_admin()
    return await examine(services.settings, Owner(caller.email, caller.subject))
