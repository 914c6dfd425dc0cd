"""The documented way to sign for each provider, the two providers with replies of their own, and rotation."""

import asyncio
import hmac
import json
import re
import time
import uuid
from collections import Counter

import jwt
import pytest

from app.senders.providers import load_providers
from tests.support.deployment import bare_environment, deploy
from tests.support.issuer import StandInIssuer
from tests.support.paths import ROOT
from tests.support.users import GITHUB, task_body
from tests.support.waiting import eventually

DOCS = "".join(page.read_text() for page in (ROOT / "docs/reference/senders").glob("*.md"))
EXAMPLES = dict(re.findall(r"```sh\n# (\w+)\n(.*?)```", DOCS, re.S))
AGENTFLEET = {"type": "webhook", "provider": "agentfleet"}
ACORNOPS = {"type": "webhook", "provider": "acornops"}
NAMED, PREVIOUS = "n" * 32, "p" * 32


@pytest.fixture(scope="module")
async def idle(servers, issuer, tmp_path_factory):
    """Two replicas and no worker, since these tests end at the reply."""
    named = {"billing": {"secret": NAMED, "previous": PREVIOUS, "owners": ["Billing@example.com"]}}
    settings = {"WEBHOOK_NAMED_SECRETS": json.dumps(named), "OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience}
    async with deploy(servers, tmp_path_factory.mktemp("senders"), apis=2, workers=0, **settings) as deployment:
        yield deployment


@pytest.fixture
def owner(idle):
    return idle.user()


def signature(secret, stamp, body):
    return hmac.new(secret.encode(), f"{stamp}.".encode() + body, "sha256").hexdigest()


async def as_agentfleet(task, body=b"{}", *, secret=None, stamp=None, path=None, **headers):
    stamp = stamp or str(int(time.time()))
    signed = {
        "X-Agentfleet-Timestamp": stamp,
        "X-Agentfleet-Signature": "sha256=" + signature(secret or task.secret or "none", stamp, body),
    }
    url = task.owner.url("").removesuffix("/api/v1") + f"/api/webhooks/{path or task.id}"
    return await task.owner.deployment.http.post(url, content=body, headers=signed | headers)


async def as_acornops(task, body=b"{}", *, event=None, secret=None, stamp=None):
    stamp = stamp or str(int(time.time()))
    headers = {
        "x-acornops-timestamp": stamp,
        "x-acornops-event-id": str(uuid.uuid4()) if event is None else event,
        "x-acornops-signature": signature(secret or task.secret, stamp, body),
    }
    return await task.send(body, headers)


def failure(reply):
    error = reply.json()["error"]
    return reply.status_code, error["code"].removeprefix("WEBHOOK_"), error["retryable"]


@pytest.mark.parametrize("provider", load_providers(None, 0))
async def test_the_documented_example_starts_a_run(owner, provider):
    task = await owner.create({"type": "webhook", "provider": provider})
    if not (secret := task.secret):
        await owner.post(f"{task.path}/rotate-secret", {"secret": (secret := "made-by-the-sender")})
    environment = bare_environment(URL=owner.url(f"/hooks/{task.id}"), SECRET=secret)

    async def started():  # a replica may not have the new secret yet
        shell = await asyncio.create_subprocess_exec("sh", "-ec", EXAMPLES[provider], env=environment)
        assert await shell.wait() == 0
        return await task.runs()

    assert len(await eventually(started, "a run")) == 1


async def test_agentfleet_gets_its_own_replies(owner):
    rules = {"condition": "!skip", "payload_schema": {"properties": {"id": {"type": "integer"}}}}
    task, key = await owner.create(AGENTFLEET | rules), {"Idempotency-Key": "k" * 80}
    replies = [
        await as_agentfleet(task, b'{"id": 1}', **key),
        await as_agentfleet(task, b'{"id": 2}', **key),
        await as_agentfleet(task, b'{"skip": true}'),
    ]
    [run] = await task.runs()
    assert [(reply.status_code, reply.json()) for reply in replies] == [
        (202, {"workflowInstanceId": run["run_id"], "fired": True, "alreadyAccepted": False}),
        (202, {"workflowInstanceId": run["run_id"], "fired": True, "alreadyAccepted": True}),
        (202, {"workflowInstanceId": None, "fired": False, "alreadyAccepted": False}),
    ]
    for body in (b'{"id": "one"}', b"[]", b"{"):
        assert (await as_agentfleet(task, body)).status_code == 400
    assert (await as_agentfleet(task, **{"Idempotency-Key": "k" * 81})).status_code == 400
    for wrong in ({"secret": "wrong"}, {"stamp": str(int(time.time()) - 400)}, {"stamp": "soon"}):
        assert (await as_agentfleet(task, b"[]", **wrong)).status_code == 401
    disabled = await owner.create(AGENTFLEET, enabled=False)
    off, unknown = await as_agentfleet(disabled), await as_agentfleet(disabled, path="absent")
    assert (off.status_code, off.content) == (404, unknown.content)


async def test_a_named_secret_serves_only_the_owners_that_it_is_granted_to(idle, owner):
    trigger = AGENTFLEET | {"secret_name": "billing"}
    assert (await owner.request("POST", "/tasks", task_body(trigger))).status_code == 403
    task = await idle.user("billing").create(trigger)
    assert "webhook_setup" not in task.created
    replies = [await as_agentfleet(task, secret=secret) for secret in (NAMED, PREVIOUS, "x" * 32)]
    assert [reply.status_code for reply in replies] == [202, 202, 401]
    assert (await task.owner.request("POST", f"{task.path}/rotate-secret")).status_code == 409

    await idle.user(admin=True).call("PUT", f"{task.path}/owner", {"owner_id": owner.email, "owner_sub": owner.subject})

    async def refused():
        return (await as_agentfleet(task, secret=NAMED)).status_code == 401

    await eventually(refused, "the hand-over to hold")
    assert NAMED not in idle.logs() + str(await task.stored())


async def test_a_bearer_token_must_be_the_issuers_and_for_the_triggers_client(owner, issuer):
    task = await owner.create(AGENTFLEET | {"client_id": "billing"})
    forged = jwt.encode(issuer.claims(azp="billing"), StandInIssuer().key, "RS256", headers={"kid": issuer.key_id})
    good = [issuer.token(azp="billing"), issuer.token(client_id="billing")]
    bad = [issuer.token(azp="other"), issuer.token(), issuer.token(azp="billing", exp=1), forged, "garbage"]
    replies = [await as_agentfleet(task, Authorization=f"Bearer {token}") for token in good + bad]
    assert [reply.status_code for reply in replies] == [202] * len(good) + [401] * len(bad)
    assert (await as_agentfleet(task)).status_code == 401
    for trigger in (GITHUB | {"client_id": "billing"}, AGENTFLEET | {"client_id": "a", "secret_name": "billing"}):
        assert (await owner.request("POST", "/tasks", task_body(trigger))).status_code == 400


async def test_acornops_gets_its_own_replies(owner):
    task = await owner.create(ACORNOPS)
    assert task.secret.startswith("whsec_")
    first = await as_acornops(task, event="e-1")
    assert (first.status_code, first.json()) == (202, {"eventId": "e-1", "status": "accepted"})
    assert failure(await as_acornops(task, event="e-1")) == (409, "REPLAYED", False)
    assert failure(await as_acornops(task, b" " * 256 * 2**10 + b"{}")) == (413, "PAYLOAD_TOO_LARGE", False)
    assert failure(await as_acornops(task, b"[]")) == (400, "PAYLOAD_INVALID", False)
    assert failure(await as_acornops(task, secret="wrong")) == (401, "SIGNATURE_INVALID", False)
    for stamp in ("2020-01-01T00:00:00Z", "0001-01-01T00:00:00+23:00", "soon", str(int(time.time()) + 400)):
        assert failure(await as_acornops(task, stamp=stamp)) == (401, "TIMESTAMP_INVALID", False)
    for event in ("", "e" * 201):
        assert failure(await as_acornops(task, event=event)) == (400, "EVENT_ID_REQUIRED", False)
    assert failure(await as_acornops(await owner.create(ACORNOPS, enabled=False))) == (404, "NOT_FOUND", False)
    assert len(await task.runs()) == 1


async def test_acornops_takes_sixty_a_minute_across_replicas(owner):
    task, replies = await owner.create(ACORNOPS), []
    for _ in range(5):
        replies += await asyncio.gather(*(as_acornops(task) for _ in range(13)))
    assert Counter(reply.status_code for reply in replies) == {202: 60, 429: 5}
    assert failure(await as_acornops(task)) == (429, "RATE_LIMITED", True)


async def test_both_secrets_verify_until_the_overlap_ends(idle, owner):
    task = await owner.create(GITHUB)
    rotate = f"{task.path}/rotate-secret"

    async def until_only(*valid, but):
        """Successive requests go to alternate replicas."""

        async def holds():
            replies = [await task.deliver(secret=secret) for secret in (*valid, *but) for _ in idle.apis]
            return [reply.status_code for reply in replies] == [202] * 2 * len(valid) + [401] * 2 * len(but)

        await eventually(holds, "the secrets to change")

    assert (await idle.user().request("POST", rotate)).status_code == 403
    second = (await owner.post(rotate))["secret"]
    shown = await task.edit(name="Renamed")
    await until_only(second, task.secret, but=["other"])
    assert "envelope" not in str(shown)
    written = str(await task.stored()) + idle.logs()
    assert not any(secret in written for secret in (task.secret, second))

    third = (await owner.post(rotate, {"overlap_seconds": 1}))["secret"]
    await until_only(third, but=[task.secret, second])

    await owner.post(rotate)
    await task.edit(trigger=GITHUB | {"secret": "replaced"})
    await until_only("replaced", but=[third])


async def test_a_body_that_the_dialect_refuses_is_refused_at_a_replay_too(owner):
    task = await owner.create(AGENTFLEET)
    assert (await as_agentfleet(task, b"[1]")).status_code == 400
    [entry] = await owner.get(f"{task.path}/deliveries")
    refused = await owner.request("POST", f"{task.path}/deliveries/{entry['id']}/replay")
    assert (refused.status_code, "JSON object" in refused.text) == (400, True)


async def test_a_secret_that_could_verify_nothing_is_refused(owner):
    task = await owner.create({"type": "webhook", "provider": "standard"})
    rotated = await owner.request("POST", f"{task.path}/rotate-secret", {"secret": "not base64!"})
    assert (rotated.status_code, rotated.json()["detail"]) == (400, "The secret must be whsec_ and a key in base64.")
    current = await task.read()
    edited = await owner.request("PUT", task.path, current | {"trigger": current["trigger"] | {"secret": "no base64!"}})
    assert (edited.status_code, edited.json()["detail"]) == (400, rotated.json()["detail"])
    assert [reply.json()["errors"][0]["field"] for reply in (rotated, edited)] == [["secret"], ["trigger", "secret"]]
