import asyncio
import time
from types import SimpleNamespace

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.utils import base64url_encode

from app.kit.errors import Unauthorized, Unavailable
from app.kit.identity.oidc import FRESH_SECONDS, MAX_STALE_SECONDS, MIN_FETCH_GAP_SECONDS, OidcVerifier
from tests.support.issuer import StandInIssuer
from tests.support.serving import nobody_listening


@pytest.fixture(scope="module")
async def http():
    async with httpx.AsyncClient(trust_env=False) as http:
        yield http


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def verifier(http, issuer, clock):
    return OidcVerifier(http, issuer=issuer.url, audience=issuer.audience, clock=lambda: clock.now)


async def refusal_of(verifier, token, kind=Unauthorized):
    with pytest.raises(kind) as refusal:
        await verifier.claims(token)
    return str(refusal.value)


async def test_keys_are_fetched_once_and_only_when_needed(verifier, issuer):
    assert issuer.lookups == 0
    token = issuer.token(groups=["admins"], aud=["other", issuer.audience], iat=int(time.time()) + 30)
    results = await asyncio.gather(*(verifier.claims(token) for _ in range(10)))
    assert [claims["groups"] for claims in results] == [["admins"]] * 10
    assert issuer.lookups == 1


async def test_a_wrong_or_missing_claim_is_refused_with_its_cause(verifier, issuer):
    for claims, cause in [
        ({"exp": 1}, "expired"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"aud": "other"}, "OIDC_AUDIENCE"),
        ({"iss": issuer.url[:-1]}, "OIDC_ISSUER"),
        ({"sub": ""}, "no subject"),
        ({"sub": 7}, "not a valid JWT"),
        *[({name: None}, "must have") for name in ("exp", "iss", "aud", "sub")],
    ]:
        assert cause in await refusal_of(verifier, issuer.token(**claims))


async def test_what_is_not_a_jwt_is_refused_without_asking_the_issuer(verifier, issuer):
    headers = [b"[]", b'{"alg": []}', b'{"alg": "RS256", "kid": {}}', b"[" * 5000]
    for token in ["", "a.b.c", "é.é.é", *(f"{base64url_encode(header).decode()}.e30.c2ln" for header in headers)]:
        await refusal_of(verifier, token)
    assert issuer.lookups == 0


async def test_another_keys_signature_is_refused(verifier, issuer):
    token = jwt.encode(issuer.claims(), StandInIssuer().key, "RS256", headers={"kid": issuer.key_id})
    assert "signature" in await refusal_of(verifier, token)


async def test_unsigned_and_symmetric_tokens_are_refused_even_if_the_issuer_publishes_the_key(verifier, issuer):
    secret = b"s" * 32
    issuer.published.append({"kty": "oct", "kid": "shared", "k": base64url_encode(secret).decode()})
    for key, algorithm in [(secret, "HS256"), (None, "none"), (issuer.key, "RS256")]:
        await refusal_of(verifier, jwt.encode(issuer.claims(), key, algorithm, headers={"kid": "shared"}))


async def test_a_key_for_encryption_signs_nothing(verifier, issuer):
    issuer.published = [{**issuer.published[0], "use": "enc"}, *StandInIssuer().published]
    await refusal_of(verifier, issuer.token())


async def test_a_lone_elliptic_key_needs_no_id(verifier, issuer):
    key = ec.generate_private_key(ec.SECP256R1())
    issuer.published = [{"kty": "novel"}, jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)]
    assert await verifier.claims(jwt.encode(issuer.claims(), key, "ES256"))


async def test_a_new_key_is_found_but_unknown_ids_cannot_flood_the_issuer(verifier, issuer, clock):
    await verifier.claims(issuer.token())
    issuer.rotate()
    for _ in range(5):
        await refusal_of(verifier, issuer.token())
    assert issuer.lookups == 1
    clock.now += MIN_FETCH_GAP_SECONDS
    assert await verifier.claims(issuer.token())


async def test_a_withdrawn_key_stops_working(verifier, issuer, clock):
    token = issuer.token()
    await verifier.claims(token)
    issuer.rotate()
    clock.now += FRESH_SECONDS
    await refusal_of(verifier, token)


async def test_cached_keys_outlast_an_outage_for_a_bounded_time(verifier, issuer, clock):
    token = issuer.token()
    await verifier.claims(token)
    issuer.down = True
    clock.now = FRESH_SECONDS
    assert await verifier.claims(token)
    clock.now = MAX_STALE_SECONDS
    await refusal_of(verifier, token, Unavailable)


async def test_an_issuer_that_is_down_is_asked_at_a_bounded_rate_until_it_is_back(verifier, issuer, clock):
    issuer.down = True
    for _ in range(3):
        assert "503" in await refusal_of(verifier, issuer.token(), Unavailable)
    assert issuer.lookups == 1
    issuer.down = False
    clock.now += MIN_FETCH_GAP_SECONDS
    assert await verifier.claims(issuer.token())


async def test_an_unreachable_issuer_is_unavailable(http, issuer):
    async with nobody_listening() as url:
        verifier = OidcVerifier(http, issuer=url, audience=issuer.audience)
        assert "cannot be reached" in await refusal_of(verifier, issuer.token(), Unavailable)


async def test_an_issuer_that_goes_by_another_name_is_not_trusted(verifier, issuer):
    token = issuer.token()
    issuer.url += "/"
    assert "OIDC_ISSUER" in await refusal_of(verifier, token, Unavailable)


@pytest.mark.parametrize("published", [[], "keys", [{"kty": "RSA", "alg": ["RS256"]}], [{"kty": "RSA", "alg": "none"}]])
async def test_a_useless_key_set_is_unavailable(verifier, issuer, published):
    issuer.published = published
    await refusal_of(verifier, issuer.token(), Unavailable)
