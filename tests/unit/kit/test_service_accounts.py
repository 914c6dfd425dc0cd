import json

import httpx
import pytest
from starlette.requests import Request

from app.kit.errors import CannotStart, Forbidden, Unauthorized
from app.kit.identity.authenticators import oidc_authenticator
from app.kit.identity.caller import Caller
from app.kit.identity.service_accounts import GITHUB
from app.kit.settings import load_settings
from tests.support.issuer import StandInIssuer

BASE = {"MONGODB_URI": "mongodb://db", "MONGODB_DATABASE": "db", "OIDC_ELIGIBLE_EVERYONE": "true"}
JOB = {"email": None, "sub": "repo:acme/tasks", "repository_id": "42"}


@pytest.fixture(scope="module")
async def issuers():
    async with StandInIssuer().serving() as ours, StandInIssuer().serving() as other:
        yield ours, other


@pytest.fixture
async def authenticate(issuers):
    ours, other = issuers
    accounts = {
        "client": {"issuer": ours.url, "claims": {"azp": "ci"}, "groups": ["admins"]},
        "review": {"issuer": other.url, "claims": {"repository_id": 42}, "groups": ["sre"], "read_only": True},
        "deploy": {"issuer": other.url, "claims": {"repository_id": "42", "ref": "main"}, "groups": ["sre"]},
        "nightly": {"issuer": other.url, "claims": {"repository_id": "42", "event_name": "schedule"}},
    }
    async with httpx.AsyncClient(trust_env=False) as http:
        authenticator = oidc_authenticator(settings_with(accounts, ours.url), http)

        def send(token, method="GET", path="/api/v1/tasks", query=""):
            scope = {"type": "http", "method": method, "path": path, "query_string": query.encode()}
            return authenticator(Request(scope | {"headers": [(b"authorization", f"Bearer {token}".encode())]}))

        yield send


def settings_with(accounts, issuer="https://issuer.example.com"):
    oidc = {"OIDC_ISSUER": issuer, "OIDC_AUDIENCE": "autonomous-agents", "OIDC_ADMIN_GROUPS": "admins"}
    return load_settings(BASE | oidc | {"OIDC_SERVICE_ACCOUNTS": json.dumps(accounts)})


async def test_the_narrowest_account_gives_the_name_and_the_groups(authenticate, issuers):
    ours, other = issuers
    deploy = "deploy@service-account.invalid"
    token = other.token(**JOB, ref="main", groups=["admins"])
    assert await authenticate(token) == Caller(deploy, deploy, False, frozenset({"sre"}))
    assert (await authenticate(other.token(**JOB, ref="Main"))).email == "review@service-account.invalid"
    client = await authenticate(ours.token(email=None, azp="ci", sub="its-own"))
    assert (client.subject, client.is_admin) == ("its-own", True)


async def test_a_person_is_never_a_service_account(authenticate, issuers):
    ours, other = issuers
    assert await authenticate(ours.token(azp="ci")) == Caller("owner@example.com", "owner-subject", False)
    with pytest.raises(Forbidden, match="Only a service account"):
        await authenticate(ours.token(email="Deploy@Service-Account.invalid"))
    with pytest.raises(Forbidden, match="match no account"):
        await authenticate(other.token())


@pytest.mark.parametrize(
    ("claims", "refusal", "cause"),
    [
        ({"repository_id": "421"}, Forbidden, "match no account"),
        ({"repository_id": ["42"]}, Forbidden, "match no account"),
        ({"repository_id": None}, Forbidden, "match no account"),
        ({"aud": "another-service"}, Forbidden, "match no account"),
        ({"ref": "main", "event_name": "schedule"}, Forbidden, "several accounts"),
        ({"exp": 1}, Unauthorized, "expired"),
        ({"iss": "https://unlisted.example.com"}, Unauthorized, "issuer's keys"),
    ],
)
async def test_any_other_token_is_refused(authenticate, issuers, claims, refusal, cause):
    with pytest.raises(refusal, match=cause):
        await authenticate(issuers[1].token(**JOB | claims))


async def test_one_listed_issuer_cannot_speak_for_another(authenticate, issuers):
    ours, other = issuers
    with pytest.raises(Unauthorized, match="issuer's keys"):
        await authenticate(ours.token(**JOB, iss=other.url))


async def test_a_read_only_account_can_post_only_a_dry_run(authenticate, issuers):
    token = issuers[1].token(**JOB)
    assert await authenticate(token, "POST", "/api/v1/apply", "dry_run=True")
    for path, query in [("apply", ""), ("apply", "dry_run=true&dry_run=false"), ("tasks", "dry_run=true")]:
        with pytest.raises(Forbidden, match="may only read"):
            await authenticate(token, "POST", f"/api/v1/{path}", query)


@pytest.mark.parametrize(
    ("account", "cause"),
    [
        ({"issuer": GITHUB, "claims": {"ref": "refs/heads/main"}}, "any repository could match"),
        ({"issuer": "https://ci.example.com", "claims": {"aud": "agents"}}, "any client"),
        ({"issuer": GITHUB, "claims": {}}, "(?i)ci.claims"),
        ({"issuer": GITHUB, "claims": {"repository": ""}}, "(?i)claims.repository"),
        ({"issuer": GITHUB, "claims": {"repository": "a/b"}, "readonly": True}, "(?i)readonly"),
        ({"claims": {"repository": "a/b"}}, "(?i)ci.issuer"),
    ],
)
def test_an_account_that_is_too_wide_or_misspelt_stops_the_start(account, cause):
    with pytest.raises(CannotStart, match=cause):
        oidc_authenticator(settings_with({"ci": account}), http=None)
