"""The receiver, as senders meet it. Successive requests go to alternate API replicas."""

import asyncio
import gzip
import hashlib
import hmac
import json
import time
import uuid
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlencode

import httpx
import pytest
from fastapi import FastAPI, Response
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from app.kit.clock import now
from app.triggers.deliveries.backlog import MOST_BYTES_PER_TASK
from tests.support.agent import held
from tests.support.deployment import SHARED_SECRET, deploy
from tests.support.kms import aws_environment
from tests.support.serving import serve
from tests.support.users import GITHUB, TaskHandle, context_of, github_headers, task_body
from tests.support.waiting import eventually

LARGEST_BODY = 2**20
EDITS_HOLD_WITHIN_SECONDS = 1
OPENED_ONLY = {"conditions": [{"field": "action", "values": ["opened"]}]}
PROVIDERS_FILE = """
providers:
  billing:
    signature: {header: Billing-Signature, scheme: kv_csv}
    timestamp: {from_signature_header: true, tolerance_seconds: 300}
    payload_template: "{timestamp}.{body}"
"""


def webhook(provider="github", **fields):
    return {"type": "webhook", "provider": provider} | fields


def digest(secret, signed):
    return hmac.new(secret.encode(), signed, "sha256").hexdigest()


def slack_headers(body, secret, age=0):
    timestamp = str(int(time.time()) - age)
    signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}


def standard_headers(body, secret):
    sent = datetime.now(UTC)
    signature = Webhook(secret).sign("message-1", sent, body.decode())
    return {"webhook-id": "message-1", "webhook-timestamp": str(int(sent.timestamp())), "webhook-signature": signature}


async def on_both(send):
    return [(await send()).status_code for _ in range(2)]


async def until_both_answer(status, send):
    async def both_do():
        return await on_both(send) == [status] * 2

    await eventually(both_do, "the edit to hold on both replicas")


async def paste_secret(task, secret):
    """As the CAIPE UI does it: the whole of the last reply goes back, with the secret added."""
    return await task.owner.call(
        "PUT", task.path, task.created | {"trigger": task.created["trigger"] | {"secret": secret}}
    )


async def stored_by_caipe(owner, **trigger):
    task_id = f"caipe-{uuid.uuid4().hex[:8]}"
    document = task_body(webhook(**trigger), id=task_id, owner_id=owner.email, owner_sub=owner.subject)
    await owner.deployment.database.autonomous_tasks.insert_one(document | {"_id": task_id})
    return TaskHandle(owner, document)


async def status_of_raw(task, headers, body=b""):
    """For framing that an HTTP client would not send. The connection stays open until the answer has come."""
    reader, writer = await asyncio.open_connection("127.0.0.1", task.owner.deployment.apis[0].port)
    lines = [f"POST /api/v1/hooks/{task.id} HTTP/1.1", "Host: test", *map(": ".join, headers.items()), "", ""]
    writer.write("\r\n".join(lines).encode() + body)
    try:
        return int((await reader.readline()).split()[1])
    finally:
        writer.close()


@pytest.fixture(scope="module")
async def strict(servers, kms, tmp_path_factory):
    """No shared secret, a replay window, and only some providers, one of them from a file."""
    folder = tmp_path_factory.mktemp("strict")
    (folder / "providers.yaml").write_text(PROVIDERS_FILE)
    settings = kms | {
        "WEBHOOK_PROVIDERS_FILE": str(folder / "providers.yaml"),
        "WEBHOOK_REPLAY_WINDOW_SECONDS": "300",
        "ENABLED_WEBHOOK_PROVIDERS": '["GitHub", "generic_hmac", "billing"]',
    }
    async with deploy(servers, folder, apis=2, workers=0, **settings) as deployment:
        yield deployment


# The order of checks


async def test_checks_come_in_caipes_order(owner, service):
    task = await owner.create(webhook(filter=OPENED_ONLY))
    large, closed = b"x" * (LARGEST_BODY + 1), {"action": "closed"}
    for absent in (await owner.create(), await owner.create(GITHUB, enabled=False)):
        assert (await absent.deliver(large, secret="wrong")).status_code == 404
    assert (await task.deliver(large, secret="wrong")).status_code == 413
    assert (await task.deliver(closed, event="ping", secret="wrong")).status_code == 401

    ignored = {"status": "ignored", "task_id": task.id}
    assert (await task.deliver(closed, event="PING", delivery="d")).json() == ignored | {"reason": "github_ping"}
    assert (await task.deliver(closed, delivery="d")).json() == ignored | {"reason": "filter_mismatch"}
    assert await service.database.trigger_instances.count_documents({"task_id": task.id}) == 0

    accepted = await task.deliver(delivery="d")
    [run] = await task.runs()
    receipt = {"run_id": run["run_id"], "task_id": task.id, "trigger_instance_id": f"{task.id}:hdr:d"}
    assert (accepted.status_code, accepted.json()) == (
        202,
        receipt | {"status": "accepted", "dedup_strategy": "header"},
    )
    assert (await task.deliver(closed, delivery="d")).json()["reason"] == "filter_mismatch"
    again = await task.deliver(delivery="d")
    assert (again.status_code, again.json()) == (200, accepted.json() | {"status": "deduped"})


async def test_unknown_and_disabled_tasks_look_alike(owner):
    disabled = await owner.create(GITHUB, enabled=False)
    paths = [f"/hooks/{task_id}" for task_id in ("unknown", "%00%ff", disabled.id)]
    replies = [await owner.deployment.http.post(owner.url(path)) for path in paths]
    assert {(reply.status_code, reply.text) for reply in replies} == {(404, replies[0].text)}


async def test_a_delivery_to_an_unreadable_task_runs_once_the_task_is_mended(owner):
    task = await stored_by_caipe(owner, provider="slack", secret="plain", filter="not a filter")
    body = b'{"event_id": "Ev1"}'
    reply = await task.send(body, slack_headers(body, "plain"))
    assert (reply.status_code, "filter" in reply.text) == (503, False)
    await task.update_stored({"$unset": {"trigger.filter": True}})
    assert [context_of(call)["data"] for call in await task.called()] == [{"event_id": "Ev1"}]


@pytest.mark.parametrize("prefix", ["/api/v1/hooks", "/api/webhooks"])
async def test_a_url_may_end_in_a_slash_or_any_query_and_a_check_of_it_reveals_nothing(owner, service, prefix):
    task = await owner.create(GITHUB)
    for ending in ("/", "?dry_run=true", "/?source=ci"):
        url = f"{service.urls[0]}{prefix}/{task.id}{ending}"
        assert (
            await service.http.post(url, content=b"{}", headers=github_headers(b"{}", task.secret))
        ).status_code == 202
        for method in ("GET", "HEAD"):
            real, unknown = [await service.http.request(method, each) for each in (url, url.replace(task.id, "none"))]
            assert (real.status_code, real.text) == (unknown.status_code, unknown.text)
            assert real.status_code == 200
    assert len(await task.runs()) == 3


async def test_the_size_limit_holds_whatever_content_length_says(owner):
    task, large = await owner.create(GITHUB), b"x" * (LARGEST_BODY + 1)
    signed = github_headers(large, task.secret)
    unfinished = b"%x\r\n%s\r\n" % (len(large), large)

    assert await status_of_raw(task, signed | {"Transfer-Encoding": "chunked"}, unfinished) == 413
    assert await status_of_raw(task, signed | {"Content-Length": str(10**12)}) == 413
    for false_length in ("-1", "many"):
        assert await status_of_raw(task, signed | {"Content-Length": false_length}) == 400
    assert await status_of_raw(task, signed | {"Content-Length": "10", "Connection": "close"}, large[:1000]) == 401
    assert await task.runs() == []


async def test_a_signature_of_odd_bytes_is_a_401(owner):
    task = await owner.create(GITHUB)
    for signature in (b"", b"sha256=", b"sha256=\xff\xfe", b"sha256=" + "\u0661".encode() * 64):
        assert (await task.deliver(**{"X-Hub-Signature-256": signature})).status_code == 401


# Providers

SENDERS = {
    "github": ("issues", github_headers),
    "jira": ("jira:issue_created", lambda body, secret: {"X-Hub-Signature": f"sha256={digest(secret, body)}"}),
    "generic_hmac": (None, lambda body, secret: {"X-Webhook-Signature-256": f"sha256={digest(secret, body)}"}),
    "gitlab": ("Push Hook", lambda _, secret: {"X-Gitlab-Token": secret, "X-Gitlab-Event": "Push Hook"}),
    "standard": ("invoice.paid", standard_headers),
    "alertmanager": ("firing", lambda _, secret: {"Authorization": f"Bearer {secret}"}),
    "grafana": ("firing", lambda body, secret: {"X-Grafana-Alerting-Signature": digest(secret, body)}),
}


@pytest.mark.parametrize("provider", SENDERS)
async def test_a_delivery_reaches_the_agent_with_its_source_and_event(owner, provider):
    event, sign = SENDERS[provider]
    data = {"webhookEvent": "jira:issue_created", "type": "invoice.paid", "status": "firing"}
    task, body = await owner.create(webhook(provider)), json.dumps(data).encode()

    assert (await task.send(body, {})).status_code == 401
    assert (await task.send(body, sign(body, "whsec_d3Jvbmc="))).status_code == 401
    assert (await task.send(body, sign(body, task.secret))).status_code == 202
    [call] = await task.called()
    context = json.dumps({"source": provider, "event": event, "data": data}, indent=2)
    assert call.message == f"Triage this.\n\nContext:\n{context}"


async def test_slack_is_set_up_as_the_ui_does_it_and_its_retries_are_duplicates(owner):
    mentions = {"conditions": [{"field": "event.type", "values": ["app_mention"]}]}
    task, secret = await owner.create(webhook("slack", filter=mentions)), "slacks-signing-secret"
    assert task.created["webhook_setup"] == {}
    saved = await paste_secret(task, secret)
    assert saved["trigger"]["has_secret"]
    assert "webhook_setup" not in saved
    assert secret not in json.dumps(saved) + str(await task.stored())

    challenge = b'{"type": "url_verification", "challenge": "prove-it"}'
    await until_both_answer(200, lambda: task.send(challenge, slack_headers(challenge, secret)))
    assert (await task.send(challenge, slack_headers(challenge, "wrong"))).status_code == 401
    assert (await task.send(challenge, slack_headers(challenge, secret))).json() == {"challenge": "prove-it"}

    event = b'{"type": "event_callback", "event_id": "Ev1", "event": {"type": "app_mention"}}'
    stale, first, retry = [await task.send(event, slack_headers(event, secret, age)) for age in (600, 60, 0)]
    assert (stale.status_code, first.status_code, retry.status_code) == (401, 202, 200)
    assert retry.json()["run_id"] == (await owner.finished(first.json()["run_id"]))["run_id"]
    assert [context_of(call)["event"] for call in task.calls] == ["app_mention"]


async def test_slacks_commands_and_clicks_are_answered_with_a_200(owner):
    task = await stored_by_caipe(owner, provider="slack", secret="plain")

    async def send(**fields):
        body = urlencode(fields).encode()
        return await task.send(
            body, slack_headers(body, "plain") | {"Content-Type": "application/x-www-form-urlencoded"}
        )

    command, click = await send(command="/triage", text="диск"), await send(payload='{"type": "block_actions"}')
    assert [context_of(call)["event"] for call in await task.called(2)] == ["/triage", "block_actions"]
    first, _ = await task.runs()  # listed by when they started, so only now in the order of their arrival
    told = {"response_type": "ephemeral", "text": f"Queued as run {first['run_id']}."}
    assert (command.status_code, command.json(), click.status_code, click.text) == (200, told, 200, "")


async def test_svixs_header_names_serve_as_the_standard_ones(owner):
    task = await owner.create(webhook("standard"))
    standard = standard_headers(b"{}", task.secret)
    svix = {name.replace("webhook", "svix"): value for name, value in standard.items()}
    sent = [svix, standard, svix | {"svix-id": "other"}, svix | {"webhook-id": "other"}]
    assert [(await task.send(b"{}", headers)).status_code for headers in sent] == [202, 200, 401, 401]


async def test_gitlab_is_not_told_of_a_rejection_which_the_log_keeps_for_a_replay(owner):
    task = await owner.create(webhook("gitlab", payload_schema={"required": ["ref"]}))
    reply = await task.send(b"{}", {"X-Gitlab-Token": task.secret})
    assert (reply.status_code, reply.json()["reason"]) == (200, "rejected")
    assert "No run was started. Replay it" in reply.json()["detail"]
    [kept] = await owner.get(f"{task.path}/deliveries")
    assert (await task.send(b"{}", {"X-Gitlab-Token": "wrong"})).status_code == 401

    await task.edit(trigger=webhook("gitlab", payload_schema=None))
    await owner.post(f"{task.path}/deliveries/{kept['id']}/replay")
    await task.called()


@pytest.mark.parametrize("keyed", [True, False], ids=["with ids", "without"])
async def test_gitlabs_deliveries_wait_for_room_and_run_once_and_in_order(owner, keyed):
    credential = {"source": "header", "field": "X-Team-Token", "values": ["private"]}
    trigger = webhook("gitlab", filter={"conditions": [credential]})
    task = await owner.create(trigger | {"rate_limit": {"limit": 1, "seconds": 3600}})

    async def send(number, team="private"):
        headers = {"X-Gitlab-Token": task.secret, "X-Team-Token": team}
        reply = await task.send(b"%d" % number, headers | ({"Idempotency-Key": str(number)} if keyed else {}))
        return reply.status_code, reply.json()["status"]

    assert [await send(number) for number in range(4)] == [(202, "accepted"), *[(202, "deferred")] * 3]
    assert await send(9, team="another") == (200, "ignored")
    if keyed:
        assert [await send(0), await send(1)] == [(200, "deduped"), (202, "deferred")]
    assert (await owner.get(f"/workspaces/{owner.email}/automation/diagnostics"))["tasks"]["needs_replay"] == []

    await task.edit(trigger=trigger | {"rate_limit": None})
    await send(4)  # there is room now, but it must not pass the others
    assert [context_of(call)["data"] for call in await task.called(5)] == list(range(5))
    waited = await owner.get(f"{task.path}/deliveries", outcome="over_capacity")
    assert all(entry["run_id"] for entry in waited)
    assert (await owner.post(f"{task.path}/deliveries/{waited[0]['id']}/replay"))["outcome"] == "duplicate"
    assert len(await task.runs()) == 5


async def test_gitlab_is_refused_once_the_backlog_is_full_too(owner, service):
    task = await owner.create(webhook("gitlab", rate_limit={"limit": 1, "seconds": 3600}))
    send = partial(task.send, b"{}", {"X-Gitlab-Token": task.secret})
    assert await on_both(send) == [202, 202]
    backlog = service.database.autonomous_event_backlog
    await backlog.update_one({"task_id": task.id}, {"$set": {"size": MOST_BYTES_PER_TASK}})
    assert (await send()).status_code == 429

    await task.delete()

    async def emptied():
        return not await backlog.find_one({"task_id": task.id})

    await eventually(emptied, "the backlog to go with its task")


async def test_pagerduty_is_asked_to_retry_but_not_told_of_a_rejection(owner):
    rules = {"payload_schema": {"required": ["event"]}, "rate_limit": {"limit": 1, "seconds": 3600}}
    task = await stored_by_caipe(owner, provider="pagerduty", secret="plain", **rules)
    bodies = (b"{}", b'{"event": 1}', b'{"event": 2}')
    replies = [await task.send(body, {"X-PagerDuty-Signature": f"v1={digest('plain', body)}"}) for body in bodies]
    assert [reply.status_code for reply in replies] == [200, 202, 429]


async def test_pagerduty_may_sign_with_several_secrets_and_its_ping_starts_no_run(owner):
    task, secret = await owner.create(webhook("pagerduty")), "pagerdutys-secret"
    await paste_secret(task, secret)

    async def send(kind, *secrets, **extra):
        body = json.dumps({"event": {"id": "event-1", "event_type": kind} | extra}).encode()
        return await task.send(body, {"X-PagerDuty-Signature": ",".join(f"v1={digest(s, body)}" for s in secrets)})

    await until_both_answer(200, lambda: send("pagey.ping", secret))
    assert (await send("pagey.ping", secret)).json()["reason"] == "pagerduty_ping"
    assert (await send("incident.triggered", "old", "older")).status_code == 401
    first = await send("incident.triggered", "old", secret)
    assert (await send("incident.triggered", secret, resent=True)).json() == first.json() | {"status": "deduped"}
    assert [context_of(call)["event"] for call in await task.called()] == ["incident.triggered"]


async def test_an_alert_that_is_still_firing_runs_again(owner):
    task = await owner.create(webhook("alertmanager"))
    first, second = [(await task.send(b"{}", {"Authorization": f"Bearer {task.secret}"})).json() for _ in range(2)]
    assert first["run_id"] != second["run_id"]
    assert second == {"status": "accepted", "run_id": second["run_id"], "task_id": task.id, "dedup_strategy": "none"}


async def test_the_legacy_filter_looks_at_the_header_and_the_payload(owner):
    task = await owner.create(webhook(filter={"event": "Pull_Request", "actions": ["Opened"]}))
    sent = [("issues", "opened"), ("pull_request", "closed"), ("pull_request", "opened")]
    replies = [await task.deliver({"action": action}, event=event) for event, action in sent]
    assert [reply.json()["status"] for reply in replies] == ["ignored", "ignored", "accepted"]


async def test_a_provider_from_the_file_works_like_any_other(strict):
    task, sent = await strict.user().create(webhook("billing")), int(time.time())
    for timestamp, status in [(sent - 600, 401), (sent, 202), (sent, 200)]:
        signature = f"t={timestamp},v1={digest(task.secret, b'%d.{}' % timestamp)}"
        assert (await task.send(b"{}", {"Billing-Signature": signature})).status_code == status


async def test_the_replay_window_binds_only_providers_that_send_a_timestamp(strict):
    owner, sent = strict.user(), int(time.time())
    assert await (await owner.create(GITHUB)).accept()

    task = await owner.create(webhook("generic_hmac"))
    assert (await task.send(b"{}", {"X-Webhook-Signature-256": digest(task.secret, b"{}")})).status_code == 401
    for timestamp, status in [("soon", 400), (sent - 600, 401), (sent + 600, 401), (sent, 202)]:
        signature = digest(task.secret, f"{timestamp}.{{}}".encode())
        headers = {"X-Webhook-Signature-256": signature, "X-Webhook-Timestamp": str(timestamp)}
        assert (await task.send(b"{}", headers)).status_code == status


async def test_a_provider_that_is_not_enabled_is_neither_offered_nor_heard(strict):
    owner = strict.user()
    assert (await owner.get("/settings"))["enabled_webhook_providers"] == ["github"]
    assert (await owner.request("POST", "/tasks", task_body(webhook("jira")))).status_code == 400
    task = await stored_by_caipe(owner, provider="jira", secret="plain")
    assert (await task.send(b"{}", {"X-Hub-Signature": digest("plain", b"{}")})).status_code == 404


# Duplicates and order


async def test_simultaneous_copies_on_both_replicas_make_one_run(owner):
    task = await owner.create(GITHUB)
    replies = await asyncio.gather(*(task.deliver(delivery="d") for _ in range(20)))
    [run_id] = {reply.json()["run_id"] for reply in replies}
    assert sorted(reply.status_code for reply in replies) == [200] * 19 + [202]
    await owner.finished(run_id)
    assert len(await task.runs()) == len(task.calls) == 1


async def test_claims_are_stored_as_caipe_stores_them(owner, service):
    task, body = await owner.create(webhook(dedup_header="X-Request-Id")), b'{"n": 1}'
    by_header, by_signature = await task.accept(body, **{"X-Request-Id": "r-1"}), await task.accept(body)

    rows = await service.database.trigger_instances.find({"task_id": task.id}).sort("_id").to_list()
    assert all(isinstance(row.pop("received_at"), datetime) for row in rows)
    common = {"task_id": task.id, "body_sha256": hashlib.sha256(body).hexdigest(), "body_size_bytes": len(body)}
    fields = ("_id", "run_id", "dedup_strategy", "delivery_header_name", "delivery_header_value")
    assert rows == [
        common | dict(zip(fields, values, strict=True))
        for values in [
            (f"{task.id}:hdr:r-1", by_header, "header", "X-Request-Id", "r-1"),
            (f"{task.id}:sig:{digest(task.secret, body)}", by_signature, "signature", None, None),
        ]
    ]
    indexes = await service.database.trigger_instances.index_information()
    assert indexes["received_at_1"]["expireAfterSeconds"] == 7 * 86400


@pytest.mark.parametrize("names_a_run", [False, True], ids=["no run id", "no run"])
async def test_a_half_recorded_delivery_runs_once_when_it_is_sent_again(owner, service, names_a_run):
    task, claimed = await owner.create(GITHUB), str(uuid.uuid4()) if names_a_run else None
    claim = {"_id": f"{task.id}:hdr:d", "task_id": task.id, "received_at": now(), "run_id": claimed}
    await service.database.trigger_instances.insert_one(claim)

    replies = await asyncio.gather(*(task.deliver(delivery="d") for _ in range(6)))
    [run_id] = {reply.json()["run_id"] for reply in replies}
    assert sorted(reply.status_code for reply in replies) == [200] * 5 + [202]
    assert claimed in (None, run_id)
    run = await owner.finished(run_id)
    assert (run["state"], run["root_run_id"], len(task.calls)) == ("success", run_id, 1)


async def test_deliveries_run_one_at_a_time_in_the_order_of_their_acknowledgement(owner, service, gate):
    task = await owner.create(GITHUB, held(gate))
    run_ids = [await task.accept({"n": number}) for number in range(6)]
    gate.set()
    run_ids += [await task.accept({"n": number}) for number in range(6, 12)]
    await owner.finished(run_ids[-1])
    assert [context_of(call)["data"]["n"] for call in task.calls] == list(range(12))
    assert service.agent.peak([task.agent_id]) == 1


# Bodies


async def test_any_signed_body_reaches_the_agent_whole(owner):
    odd = {"$set": {"a.b": "\x00"}, "": "\ud800", "scripts": "Ελλάδα 日本 🙂", "huge": 10**40}
    bodies = [
        (json.dumps(odd).encode(), odd),
        ('{"raw": "日本"}'.encode("utf-8-sig"), {"raw": "日本"}),
        (b'[1, {"two": null}]', [1, {"two": None}]),
        (b"Disk full\x00 on \xff", "Disk full\x00 on \\xff"),
        (b'{"cut": ', '{"cut": '),
        (b"[" * 50_000, "[" * 50_000),
        (b"", ""),
        (b"x" * LARGEST_BODY, "x" * LARGEST_BODY),
    ]
    task = await owner.create(GITHUB)
    for body, _ in bodies:
        await task.accept(body)
    form = urlencode({"payload": '{"action": "a&b"}'}).encode()
    await owner.finished(await task.accept(form, **{"Content-Type": "application/x-www-form-urlencoded"}))

    assert [context_of(call)["data"] for call in task.calls] == [*(data for _, data in bodies), {"action": "a&b"}]
    assert {run["state"] for run in await task.runs()} == {"success"}


async def test_non_latin_text_reaches_the_agent_as_text_in_any_kind_of_body(owner):
    task, data = await owner.create(GITHUB), {"title": "ディスク 🙂"}
    form = httpx.Request("POST", "http://127.0.0.1", files={"title": (None, data["title"])})
    await task.accept(data)
    await task.accept(json.dumps(data, ensure_ascii=False).encode("utf-16"))
    await task.accept(urlencode(data).encode(), **{"Content-Type": "application/x-www-form-urlencoded"})
    await task.accept(form.read(), **{"Content-Type": form.headers["Content-Type"]})
    assert ['"title": "ディスク 🙂"' in call.message for call in await task.called(4)] == [True] * 4


async def test_a_gzipped_body_may_be_signed_before_or_after_it_was_compressed(owner):
    task, body = await owner.create(webhook(filter=OPENED_ONLY)), b'{"action": "opened"}'
    packed, bomb = gzip.compress(body), gzip.compress(b" " * (LARGEST_BODY + 1))
    sent_and_signed = [(packed, packed), (packed, body), (packed, b"{}"), (bomb, bomb), (body, body)]
    replies = [
        await task.send(sent, github_headers(signed, task.secret) | {"Content-Encoding": "gzip"})
        for sent, signed in sent_and_signed
    ]
    assert [reply.status_code for reply in replies] == [202, 202, 401, 413, 400]
    assert [context_of(call)["data"] for call in await task.called(2)] == [{"action": "opened"}] * 2


# Edits and secrets


async def test_an_edit_holds_on_both_replicas_within_a_second(owner):
    disabled, deleted, filtered, rekeyed = tasks = [await owner.create(GITHUB) for _ in range(4)]
    for task in tasks:
        assert await on_both(task.deliver) == [202, 202]
    await asyncio.gather(
        disabled.edit(enabled=False),
        deleted.delete(),
        filtered.edit(trigger=webhook(filter={"event": "push"})),
        paste_secret(rekeyed, "a-new-secret"),
    )
    await asyncio.sleep(EDITS_HOLD_WITHIN_SECONDS)  # the promise itself

    assert [await on_both(task.deliver) for task in tasks] == [[404, 404], [404, 404], [200, 200], [401, 401]]
    assert await on_both(lambda: rekeyed.deliver(secret="a-new-secret")) == [202, 202]


async def test_a_task_that_is_enabled_or_becomes_a_webhook_is_heard_at_once(owner):
    disabled, manual = await owner.create(GITHUB, enabled=False), await owner.create()
    for task, change in [(disabled, {"enabled": True}), (manual, {"trigger": GITHUB})]:
        assert await on_both(lambda task=task: task.send(b"", {})) == [404, 404]
        saved = await task.edit(**change)
        task.secret = task.secret or saved["webhook_setup"]["secret"]
        assert await on_both(task.deliver) == [202, 202]


async def test_a_task_keeps_the_shared_secret_until_its_provider_changes(owner):
    task = await stored_by_caipe(owner)
    for enabled in (False, True):
        assert "webhook_setup" not in await task.edit(enabled=enabled)
    await task.accept(secret=SHARED_SECRET)
    assert (await task.edit(trigger={"type": "webhook", "provider": "jira"}))["webhook_setup"]["secret"]


async def test_the_shared_secret_serves_only_tasks_without_their_own(owner):
    bare, plain = await stored_by_caipe(owner), await stored_by_caipe(owner, secret="plain")
    sealed = await owner.create(GITHUB)
    statuses = [(await task.deliver(secret=SHARED_SECRET)).status_code for task in (bare, plain, sealed)]
    assert statuses == [202, 401, 401]
    assert (await owner.finished(await plain.accept(secret="plain")))["state"] == "success"


@pytest.mark.parametrize("suffix", ["", "/follow-up"])
async def test_with_no_secret_at_all_nothing_is_accepted(strict, suffix):
    task = await stored_by_caipe(strict.user())
    for headers in ({}, github_headers(b"{}", "")):
        assert (await task.send(b"{}", headers, suffix)).status_code == 401


async def test_when_kms_fails_only_what_needs_a_secret_fails(strict):
    owner, calls, failing = strict.user(), [], FastAPI()
    task = await owner.create(GITHUB)

    @failing.post("/")
    async def fail():
        calls.append("kms")
        return Response(status_code=500)

    async with serve(failing) as endpoint:
        replica = await strict.add_api(**aws_environment(endpoint))

        async def request(method, path, headers=owner.headers, **options):
            return await strict.http.request(method, f"{strict.urls[-1]}/api/v1{path}", headers=headers, **options)

        try:
            [listed] = (await request("GET", "/tasks")).json()
            assert listed["trigger"]["has_secret"]
            assert (await request("PUT", task.path, json=listed | {"name": "Renamed"})).status_code == 200
            assert calls == []
            refusals = [
                await request("POST", f"/hooks/{task.id}", github_headers(b"{}", task.secret), content=b"{}"),
                await request("POST", "/tasks", json=task_body(GITHUB)),
            ]
        finally:
            await replica.kill()

    assert calls
    assert [reply.status_code for reply in refusals] == [503, 503]
    assert all("CREDENTIAL_KMS_CMK_ID" in reply.json()["detail"] for reply in refusals)
    assert (len(await owner.get("/tasks")), await task.runs()) == (1, [])
