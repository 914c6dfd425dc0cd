import pytest

from tests.support.deployment import DEFAULT_RECONCILER, deploy
from tests.support.issuer import StandInIssuer
from tests.support.teams import Team
from tests.support.tool_agents import agents_fixture

agents = agents_fixture("package")


@pytest.fixture(scope="package")
async def new_team(servers, agents, tmp_path_factory):
    async with StandInIssuer().serving() as issuer:
        settings = agents.settings | {
            "AUTH_MODE": "oidc",
            "OIDC_ISSUER": issuer.url,
            "OIDC_AUDIENCE": issuer.audience,
            "OIDC_ELIGIBLE_EVERYONE": "true",
            "OIDC_ADMIN_GROUPS": "admins",
        }
        async with deploy(servers, tmp_path_factory.mktemp("teams"), **DEFAULT_RECONCILER, **settings) as deployment:
            yield lambda: Team(deployment, issuer)


@pytest.fixture
def team(new_team):
    return new_team()
