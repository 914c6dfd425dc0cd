"""The route that runs the checks with this process's settings."""

from app.agents.interface import Owner
from app.http.routing import CurrentServices, json_router
from app.kit.identity.authenticators import CurrentCaller
from app.ops.doctor.checks import examine
from app.ops.doctor.findings import Finding

router = json_router("service")


@router.get("/doctor")
async def check_dependencies(caller: CurrentCaller, services: CurrentServices) -> list[Finding]:
    """For an admin: check MongoDB, Temporal, the workers, KMS, Keycloak and the agents. It changes nothing."""
    caller.require_admin()
    return await examine(services.settings, Owner(caller.email, caller.subject))
