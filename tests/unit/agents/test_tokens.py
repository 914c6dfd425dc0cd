import asyncio
from types import SimpleNamespace

import pytest

from app.agents.interface import CallError, Ending, Owner
from app.agents.tokens import OwnerTokens
from tests.support.agent import endless, grants, held, refuses, responds
from tests.support.serving import nobody_listening

OWNER = Owner("owner@example.com", "owner-subject")
SECRET = "the-client-secret"


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def tokens_with(http, settings_with, clock):
    return lambda scope=None, **given: OwnerTokens(http, settings_with(**given), "platform", scope, lambda: clock.now)


async def refusal_of(tokens, owner=OWNER):
    with pytest.raises(CallError) as refusal:
        await tokens.token_for(owner)
    assert SECRET not in refusal.value.outcome.reason
    return refusal.value.outcome


async def test_the_exchange_asks_for_the_owner_and_sends_a_scope_only_if_set(tokens_with, stand_in):
    await tokens_with().token_for(OWNER)
    await tokens_with(scope="openid email").token_for(OWNER)
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "client_id": "runner",
        "client_secret": SECRET,
        "requested_subject": "owner-subject",
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "audience": "platform",
    }
    assert stand_in.exchanges == [form, {**form, "scope": "openid email"}]


async def test_concurrent_runs_share_one_exchange_for_each_owner(tokens_with, stand_in):
    tokens = tokens_with()
    owners = [OWNER, Owner("other@example.com", "other")] * 10
    assert len(set(await asyncio.gather(*map(tokens.token_for, owners)))) == 2
    assert len(stand_in.exchanges) == 2


@pytest.mark.parametrize(("expires_in", "kept"), [(100, 70), (None, 270), ("soon", 270), (10**9, 3570)])
async def test_a_token_is_renewed_shortly_before_it_expires(tokens_with, stand_in, clock, expires_in, kept):
    stand_in.script_exchanges(grants(OWNER.subject, expires_in), None)
    tokens = tokens_with()
    first = await tokens.token_for(OWNER)
    clock.now = kept - 1
    assert await tokens.token_for(OWNER) == first
    clock.now = kept
    assert await tokens.token_for(OWNER) != first


async def test_a_short_lived_token_is_used_once(tokens_with, stand_in):
    stand_in.script_exchanges(grants(OWNER.subject, expires_in=10), None)
    tokens = tokens_with()
    assert await tokens.token_for(OWNER) != await tokens.token_for(OWNER)


async def test_dropping_a_refused_token_spares_its_successor(tokens_with):
    tokens = tokens_with()
    refused = await tokens.token_for(OWNER)
    tokens.forget(OWNER, refused)
    successor = await tokens.token_for(OWNER)
    tokens.forget(OWNER, refused)
    assert await tokens.token_for(OWNER) == successor != refused


async def test_an_owner_without_a_subject_gets_no_token(tokens_with, stand_in):
    outcome = await refusal_of(tokens_with(), Owner("owner@example.com", None))
    assert outcome.ending is Ending.FAILED
    assert "hand it over" in outcome.reason
    assert stand_in.exchanges == []


async def test_an_opaque_token_is_accepted(tokens_with, stand_in):
    stand_in.script_exchanges(responds(200, {"access_token": "opaque"}))
    assert await tokens_with().token_for(OWNER) == "opaque"


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        pytest.param(grants("somebody-else"), Ending.FAILED, id="another user's token"),
        pytest.param(responds(200, {"access_token": "a.b.c"}), Ending.FAILED, id="unreadable JWT"),
        pytest.param(responds(200, {"access_token": "a\r\nb"}), Ending.FAILED, id="unfit for a header"),
        pytest.param(responds(200, {"access_token": ""}), Ending.FAILED, id="empty token"),
        pytest.param(responds(200, b"<html>"), Ending.FAILED, id="not JSON"),
        pytest.param(endless(b" " * 65536), Ending.FAILED, id="endless body"),
        pytest.param(refuses(401, {"error": SECRET}), Ending.FAILED, id="401"),
        pytest.param(refuses(403), Ending.FAILED, id="403"),
        pytest.param(refuses(429), Ending.UNAVAILABLE, id="429"),
        pytest.param(refuses(529), Ending.UNAVAILABLE, id="529"),
        pytest.param(refuses(500), Ending.NOT_STARTED, id="500"),
        pytest.param(refuses(502), Ending.UNAVAILABLE, id="502"),
        pytest.param(refuses(503), Ending.UNAVAILABLE, id="503"),
    ],
)
async def test_a_failed_exchange_is_classified_and_not_remembered(tokens_with, stand_in, reply, ending):
    stand_in.script_exchanges(reply, None)
    tokens = tokens_with()
    assert (await refusal_of(tokens)).ending is ending
    assert await tokens.token_for(OWNER)


async def test_a_silent_keycloak_is_unavailable(tokens_with, stand_in):
    stand_in.script_exchanges(held(asyncio.Event(), first=None))
    assert (await refusal_of(tokens_with(DYNAMIC_AGENTS_TIMEOUT_SECONDS="0.05"))).ending is Ending.UNAVAILABLE


async def test_an_unreachable_keycloak_is_named_without_credentials(tokens_with):
    async with nobody_listening() as url:
        outcome = await refusal_of(tokens_with(DYNAMIC_AGENTS_OAUTH2_TOKEN_URL=url.replace("//", f"//user:{SECRET}@")))
    assert outcome.ending is Ending.UNAVAILABLE
    assert url in outcome.reason


async def test_keycloak_is_left_alone_for_as_long_as_it_asks(tokens_with, stand_in):
    stand_in.script_exchanges(refuses(429, retry_after=60))
    assert (await refusal_of(tokens_with())).retry_after == 60


@pytest.mark.parametrize("status", [400, 500])
async def test_a_refusal_gives_keycloaks_words_and_the_features_that_it_needs(tokens_with, stand_in, status):
    stand_in.script_exchanges(refuses(status, {"error": "no", "error_description": f"Not enabled for {SECRET}"}))
    reason = (await refusal_of(tokens_with())).reason
    assert "Not enabled for [token]." in reason
    assert "token-exchange and admin-fine-grained-authz:v1" in reason


class TestStepScope:
    NARROWED = Owner(OWNER.email, OWNER.subject, "repo:read")

    @pytest.fixture
    def tokens(self, tokens_with):
        return tokens_with(STEP_SCOPES="repo:read,repo:write")

    @pytest.mark.parametrize(
        "reply",
        [
            grants(OWNER.subject, scope="email repo:read repo:write"),
            grants(OWNER.subject, scp=["repo:write"]),
            responds(200, {"access_token": "opaque", "scope": "repo:read repo:write"}),
        ],
    )
    async def test_a_token_that_holds_another_step_scope_is_refused(self, tokens, stand_in, reply):
        stand_in.script_exchanges(reply)
        for _ in range(2):  # nor is it kept
            outcome = await refusal_of(tokens, self.NARROWED)
            assert outcome.ending is Ending.FAILED
            assert "also holds repo:write" in outcome.reason
        assert await tokens.token_for(OWNER)  # a step without a scope has asked for no less

    async def test_other_scopes_do_not_matter(self, tokens, stand_in):
        stand_in.script_exchanges(grants(OWNER.subject, scope="email profile repo:read"))
        assert await tokens.token_for(self.NARROWED)
