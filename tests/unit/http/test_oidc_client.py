import httpx
import pytest

from app.http.console.oidc import OidcClient
from app.kit.errors import Unauthorized, Unavailable
from app.kit.identity.eligibility import Eligibility
from app.kit.settings import load_settings

CALLBACK = "https://agents.example.com/console/callback"
BASE = {"MONGODB_URI": "m", "MONGODB_DATABASE": "d", "OIDC_ELIGIBLE_EVERYONE": "true"}


@pytest.fixture
async def sign_in(issuer):
    async def sign_in(secret=""):
        given = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_CLIENT_SECRET": secret}
        settings = load_settings(BASE | given)
        client = OidcClient(http, settings, Eligibility.of(settings))
        url, _ = await client.authorization_url("seed", CALLBACK)
        back = httpx.URL((await http.get(url)).headers["location"]).params
        return client, await client.redeem("seed", CALLBACK, back["code"], back["state"])

    async with httpx.AsyncClient(trust_env=False) as http:
        yield sign_in


@pytest.mark.parametrize(
    ("method", "secret"), [("none", ""), ("client_secret_basic", "s"), ("client_secret_post", "s")]
)
async def test_the_client_is_named_once_and_in_the_way_that_the_issuer_takes(issuer, sign_in, method, secret):
    issuer.client_method, issuer.clients[issuer.audience] = method, secret
    client, login = await sign_in(secret)
    assert login.caller.email == "owner@example.com"
    assert (await client.refresh(login)).caller == login.caller
    assert issuer.lookups == 1


async def test_the_issuers_reason_for_refusing_the_client_is_given(issuer, sign_in):
    issuer.clients[issuer.audience] = "right"
    with pytest.raises(Unauthorized, match="invalid_client: The secret is wrong"):
        await sign_in("wrong")


async def test_a_refresh_cannot_change_whose_session_it_is(issuer, sign_in):
    client, login = await sign_in()
    issuer.accounts[login.caller.email] = {"sub": "another"}
    with pytest.raises(Unauthorized, match="another account"):
        await client.refresh(login)


async def test_an_issuer_that_is_down_refuses_nobody(issuer, sign_in):
    client, login = await sign_in()
    issuer.down = True
    with pytest.raises(Unavailable):
        await client.refresh(login)
    with pytest.raises(Unavailable, match="503"):
        await sign_in()
