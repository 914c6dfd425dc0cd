import httpx
import pytest

from app.http.console.oidc import Attempt, OidcClient
from app.kit.errors import Unauthorized
from app.kit.identity.eligibility import Eligibility
from app.kit.settings import load_settings
from tests.support.issuer import StandInIssuer

BASE = {"MONGODB_URI": "m", "MONGODB_DATABASE": "d", "OIDC_ELIGIBLE_EVERYONE": "true"}


@pytest.fixture
async def issuer():
    async with StandInIssuer().serving() as running:
        yield running


async def sign_in(issuer, secret):
    given = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_CLIENT_SECRET": secret}
    settings, attempt = load_settings(BASE | given), Attempt("seed", "https://agents.example.com/console/callback")
    async with httpx.AsyncClient(trust_env=False) as http:
        client = OidcClient(http, settings, Eligibility.of(settings))
        back = httpx.URL((await http.get(await client.authorization_url(attempt))).headers["location"]).params
        return await client.caller(attempt, back["code"], back["state"])


@pytest.mark.parametrize(
    ("method", "secret"), [("none", ""), ("client_secret_basic", "s"), ("client_secret_post", "s")]
)
async def test_the_client_is_named_once_and_in_the_way_that_the_issuer_takes(issuer, method, secret):
    issuer.client_method, issuer.clients[issuer.audience] = method, secret
    assert (await sign_in(issuer, secret)).email == "owner@example.com"


async def test_the_issuers_reason_for_refusing_the_client_is_given(issuer):
    issuer.clients[issuer.audience] = "right"
    with pytest.raises(Unauthorized, match="invalid_client: The secret is wrong"):
        await sign_in(issuer, "wrong")
