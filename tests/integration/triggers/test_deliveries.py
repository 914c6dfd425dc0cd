"""A trigger's rules, its log, replay and the test route."""

import asyncio
import json
import re
from collections import Counter

from tests.support.events import emit, on
from tests.support.paths import ROOT
from tests.support.users import GITHUB, TaskHandle, context_of, task_body
from tests.support.waiting import eventually

DOCS = (ROOT / "docs/reference/webhooks.md").read_text()
SECTION = DOCS.split("## Conditions, schemas and inputs")[1].split("\n## ")[0]
RULES, SAMPLE = map(json.loads, re.findall(r"```json(.*?)```", SECTION, re.S))
ONE_AN_HOUR = {"rate_limit": {"limit": 1, "seconds": 3600}}


async def logged(task, **params):
    return await task.owner.get(f"{task.path}/deliveries", **params)


async def replay(task, entry):
    return await task.owner.request("POST", f"{task.path}/deliveries/{entry['id']}/replay")


async def test_the_test_route_shows_the_very_message_that_a_delivery_sends(owner):
    task = await owner.create(RULES, inputs={"label": "none"})
    shown = await owner.post(f"{task.path}/test", SAMPLE)
    assert (shown["fires"], shown["inputs"]) == (True, {"label": "none", "number": 7})
    for body, outcome in [({"action": "closed"}, "filtered"), ({"action": "opened"}, "rejected"), ("text", "rejected")]:
        turned_away = await owner.post(f"{task.path}/test", {"body": body})
        assert (turned_away["fires"], turned_away["outcome"], turned_away["message"]) == (False, outcome, None)
    assert await task.runs() == await logged(task) == []

    await task.accept(SAMPLE["body"], event="pull_request")
    assert [call.message for call in await task.called()] == [shown["message"]]


async def test_the_test_route_says_when_a_sample_is_broken_json(owner):
    filtering = await owner.create(GITHUB | {"filter": {"conditions": [{"field": "action", "values": ["opened"]}]}})
    for task, fires in [(filtering, False), (await owner.create(GITHUB), True)]:
        shown = await owner.post(f"{task.path}/test", {"body": '{"action": "opened"'})
        assert (shown["fires"], shown["reason"].startswith("The body is not valid JSON. ")) == (fires, True)


async def test_a_replay_that_is_repeated_with_its_key_gives_the_first_runs(owner):
    task = await owner.create(GITHUB)
    ids = [await task.accept(), await task.accept()]

    async def replays():
        one = owner.call("POST", f"{task.path}/deliveries/{ids[0]}/replay", headers={"Idempotency-Key": "one"})
        both = owner.call(
            "POST", f"{task.path}/deliveries/replay", {"delivery_ids": ids}, headers={"Idempotency-Key": "both"}
        )
        return await asyncio.gather(one, both)

    first, twin = await asyncio.gather(replays(), replays())
    await task.edit(enabled=False)
    assert first == twin == await replays()
    assert len(await task.runs()) == 5


async def test_a_replay_refuses_what_it_does_not_know_and_runs_nothing(owner):
    task = await owner.create(GITHUB)
    run_id, many = await task.accept(), f"{task.path}/deliveries/replay"
    for path, body in [
        (f"{task.path}/deliveries/{run_id}/replay?dry_run=true", None),
        (f"{task.path}/deliveries/{run_id}/replay", {"dry_run": True}),
        (f"{many}?dry_run=true", {"delivery_ids": [run_id]}),
        (many, {"delivery_ids": [run_id], "dry_run": True}),
        (f"{task.path}/rotate-secret?dry_run=true", None),
        ("/events?dry_run=true", {}),
    ]:
        reply = await owner.request("POST", path, body)
        assert (reply.status_code, "dry_run" in reply.text) == (422, True), path
    assert len(await task.runs()) == 1


async def test_a_rotation_that_is_repeated_with_its_key_keeps_the_senders_secret_valid(owner):
    task = await owner.create(GITHUB)
    seen = {"If-Match": (await owner.request("GET", task.path)).headers["ETag"]}

    async def rotate(key):
        return await owner.request("POST", f"{task.path}/rotate-secret", headers={"Idempotency-Key": key} | seen)

    first = (await rotate("first")).json()
    await task.edit(name="Edited elsewhere")
    assert (await rotate("first")).json()["secret"] == first["secret"]
    assert (await rotate("second")).status_code == 412
    for secret in (task.secret, first["secret"]):
        await task.accept(secret=secret)
    await owner.post(f"{task.path}/rotate-secret")
    assert (await rotate("first")).status_code == 409


async def test_an_event_trigger_can_be_tried_too(owner):
    task = await owner.create({"type": "event", "event_type": "build.failed", "input_mappings": {"id": "id"}})
    shown = await owner.post(f"{task.path}/test", {"body": {"id": 4}})
    assert (shown["inputs"], '"event": "build.failed"' in shown["message"]) == ({"id": 4}, True)
    assert not (await owner.post(f"{task.path}/test", {"headers": {"ce-type": "build.passed"}}))["fires"]


async def test_the_log_says_why_an_accepted_delivery_was_skipped(owner):
    task = await owner.create(GITHUB)
    await owner.post(f"{task.path}/pause")
    await asyncio.sleep(1)  # the time within which an edit is promised to hold everywhere
    run_id = await task.accept()
    await task.edit(enabled=False)
    run = await owner.run_in(run_id, "skipped")
    [entry] = await logged(task)
    assert (entry["outcome"], entry["run_state"], entry["reason"]) == ("accepted", "skipped", run["error"])
    assert (await replay(task, entry)).status_code == 409


async def test_mapped_inputs_feed_a_playbook_that_declares_them(owner):
    playbook = await owner.publish("Review {{ inputs.number }}.", inputs={"number": {"required": True}})
    for mappings, cause in [({}, "needs the input"), ({"number": "n", "other": "o"}, "declares no input")]:
        reply = await owner.request(
            "POST", "/tasks", task_body(GITHUB | {"input_mappings": mappings}, playbook=playbook)
        )
        assert reply.status_code == 400
        assert cause in reply.text
    task = await owner.create(GITHUB | {"input_mappings": {"number": "n"}}, playbook=playbook)
    shown = await owner.post(f"{task.path}/test", {"body": {"n": 10**30}, "headers": {"X-GitHub-Event": "issues"}})
    await task.accept({"n": 10**30})
    assert [call.message for call in await task.called()] == [shown["message"]]
    assert shown["message"].startswith(f"Review {10**30}.")


async def test_rules_are_checked_at_save_and_kept_by_a_form_that_does_not_know_them(owner):
    rules = RULES | {
        "payload_schema": {"$ref": "#/$defs/a", "$id": "urn:example:a", "$defs": {"a": {"maximum": 10**30}}}
    }
    task = await owner.create(rules)
    await task.edit(trigger=GITHUB)
    assert rules.items() <= (await task.read())["trigger"].items()
    for broken in ({"condition": "a =="}, {"input_mappings": None}):
        assert (await owner.request("PUT", task.path, task_body(GITHUB | broken))).status_code == 400
    assert (await task.edit(trigger=GITHUB | {"condition": None}))["trigger"]["condition"] is None


async def test_the_log_says_what_became_of_each_delivery(owner, service):
    task = await owner.create(RULES | ONE_AN_HOUR)
    run_id = await task.accept(SAMPLE["body"], delivery="first")
    replies = [
        await task.deliver(SAMPLE["body"], delivery="first"),
        await task.deliver({"action": "closed"}),
        await task.deliver({}),
        await task.deliver(SAMPLE["body"], Authorization="Bearer private"),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 400, 429]
    assert 1 < int(replies[-1].headers["Retry-After"]) <= 3600

    entries = over, rejected, filtered, duplicate, accepted = await logged(task)
    assert [each["outcome"] for each in entries] == ["over_capacity", "rejected", "filtered", "duplicate", "accepted"]
    assert accepted["run_id"] == duplicate["run_id"] == run_id
    assert (accepted["event"], accepted["headers"]["x-github-delivery"]) == ("issues", "first")
    assert 'action is "closed"' in filtered["reason"]
    assert "'action' is a required property" in rejected["reason"]
    assert "rate limit" in over["reason"]
    assert (await owner.get(f"{task.path}/deliveries/{filtered['id']}"))["body"] == '{"action": "closed"}'
    assert await logged(task, limit=2, cursor=over["id"]) == [rejected, filtered]
    assert [each["id"] for each in await logged(task, outcome=["accepted", "rejected"])] == [rejected["id"], run_id]

    stored = service.database.autonomous_deliveries
    assert not re.search("private|sha256=", str(await stored.find({"task_id": task.id}).to_list()))
    await task.delete()
    assert await stored.count_documents({"task_id": task.id}) == 0


async def test_the_log_is_its_owners_alone(owner, service):
    task, stranger = await owner.create(GITHUB), service.user()
    run_id, own = await task.accept(), await stranger.create(GITHUB)
    for method, path, body in [
        ("GET", "/deliveries", None),
        ("GET", f"/deliveries/{run_id}", None),
        ("POST", f"/deliveries/{run_id}/replay", None),
        ("POST", "/deliveries/replay", {"delivery_ids": [run_id]}),
        ("POST", "/test", {}),
    ]:
        assert (await stranger.request(method, task.path + path, body)).status_code == 403
    assert (await replay(own, {"id": run_id})).status_code == 404


async def test_strangers_leave_only_counts_and_use_none_of_the_rate_limit(owner, service):
    task = await owner.create(GITHUB | ONE_AN_HOUR)
    await asyncio.gather(*(task.deliver({"from": "stranger"}, secret="wrong", event="stranger") for _ in range(10)))

    async def all_counted():
        return sum(entry["count"] for entry in await logged(task)) == 10

    await eventually(all_counted, "both replicas' counts")
    entry = (await logged(task))[0]
    assert (entry["outcome"], "does not match" in entry["reason"]) == ("rejected", True)
    assert "stranger" not in str(await service.database.autonomous_deliveries.find({"task_id": task.id}).to_list())
    assert "never kept" in (await replay(task, entry)).json()["detail"]
    await task.accept()


async def test_copies_of_a_delivery_share_one_place_in_the_rate_limit(owner):
    task = await owner.create(GITHUB | {"rate_limit": {"limit": 2, "seconds": 3600}})
    copies = await asyncio.gather(*(task.deliver(delivery="same") for _ in range(8)))
    assert Counter(reply.status_code for reply in copies) == {202: 1, 200: 7}
    others = await asyncio.gather(*(task.deliver() for _ in range(6)))
    assert Counter(reply.status_code for reply in others) == {202: 1, 429: 5}


async def test_a_place_in_the_rate_limit_frees_when_its_time_is_up(owner):
    task = await owner.create(GITHUB | {"rate_limit": {"limit": 1, "seconds": 1}})
    await task.accept()

    async def accepted():
        return (await task.deliver()).status_code == 202

    await eventually(accepted, "the window to pass")


async def test_a_delivery_that_got_a_429_runs_once_however_it_is_retried_and_replayed(owner):
    task = await owner.create(GITHUB | ONE_AN_HOUR)
    await task.accept({"n": 1})
    assert [(await task.deliver({"n": 2}, delivery="late")).status_code for _ in range(2)] == [429, 429]
    [entry] = await logged(task, outcome="over_capacity")
    assert (entry["count"], entry["run_id"]) == (2, None)

    replies = [await replay(task, entry), await replay(task, entry), await task.deliver({"n": 2}, delivery="late")]
    assert [reply.status_code for reply in replies] == [202, 200, 200]
    [run_id] = {reply.json()["run_id"] for reply in replies}
    run = await owner.finished(run_id)
    assert (run["replay_of"], run["requested_by"]) == (entry["id"], owner.email)
    assert [context_of(call)["data"] for call in task.calls] == [{"n": 1}, {"n": 2}]
    assert (await logged(task, outcome="over_capacity"))[0]["run_id"] == run_id


async def test_what_a_mistaken_rule_turned_away_is_replayed_in_order(owner):
    headers = {"X-Team": "ops", "X-Team-Token": "private"}
    conditions = [{"source": "header", "field": name, "values": [value]} for name, value in headers.items()]
    task = await owner.create(GITHUB | {"condition": "mistake", "filter": {"conditions": conditions}})
    for number in range(3):
        await task.deliver({"n": number}, **headers)
    entries = await logged(task)
    assert "private" not in str(entries)
    assert (await replay(task, entries[0])).status_code == 409

    await task.edit(trigger=(await task.read())["trigger"] | {"condition": None})
    ids = ["absent", *(entry["id"] for entry in entries)]
    results = await owner.post(f"{task.path}/deliveries/replay", {"delivery_ids": ids})
    assert [result["outcome"] for result in results] == ["accepted"] * 3 + ["rejected"]
    assert [context_of(call)["data"]["n"] for call in await task.called(3)] == [0, 1, 2]


async def test_an_accepted_delivery_replays_as_a_new_run_until_its_body_expires(owner, service):
    task = await owner.create(GITHUB)
    first = await task.accept()
    second = (await replay(task, {"id": first})).json()["run_id"]
    await owner.finished(second)
    assert [call.message for call in task.calls] == [task.calls[0].message] * 2

    for run_id, field in [(first, "context"), (second, "context.body")]:
        await service.database.autonomous_runs.update_one({"_id": run_id}, {"$unset": {field: ""}})
        reply = await replay(task, {"id": run_id})
        assert (reply.status_code, "has expired" in reply.text) == (409, True)
    assert [entry["id"] for entry in await logged(task)] == [second, first]
    await task.delete()


async def test_the_log_is_capped_and_noise_cannot_push_out_what_has_yet_to_run(launch):
    limits = {"DELIVERY_LOG_MAX_ENTRIES": "3", "DELIVERY_LOG_MAX_BYTES": "1000", "WEBHOOK_MAX_PENDING_PER_TASK": "1"}
    owner = (await launch(workers=0, **limits)).user()
    task = await owner.create(GITHUB | {"condition": "wanted", "rate_limit": {"limit": 2, "seconds": 3600}})
    queued = await task.accept({"wanted": True})
    assert "too many deliveries" in (await task.deliver({"wanted": True})).text

    async def filtered_are(*ids):
        return [each["headers"]["x-github-delivery"] for each in await logged(task, outcome="filtered")] == list(ids)

    for name in "abcde":
        await task.deliver({}, delivery=name)
    await eventually(lambda: filtered_are("e", "d", "c"), "the cap on entries")
    for name in "fg":
        await task.deliver({"padding": "x" * 600}, delivery=name)
    await eventually(lambda: filtered_are("g"), "the cap on bytes")
    [owed] = await logged(task, outcome="over_capacity")
    assert (await replay(task, owed)).status_code == 429

    await owner.deployment.database.autonomous_runs.delete_one({"_id": queued})  # there is no worker to make room
    await task.accept({"wanted": True})  # the delivery that found the queue full gave its place in the rate limit back


async def test_an_event_of_a_type_that_the_task_no_longer_wants_is_not_replayed(owner):
    task = await owner.create(on("build.failed"))
    await emit(owner, "build.failed", {})
    await task.edit(trigger=on("build.passed"))
    refused = await replay(task, (await logged(task))[0])
    assert (refused.status_code, "build.passed only" in refused.text) == (409, True)


async def test_a_replay_heeds_the_filter_on_bitbuckets_event_header(owner):
    wanted = {"source": "header", "field": "X-Event-Key", "values": ["pr:opened"]}
    task = await owner.create(GITHUB | {"filter": {"conditions": [wanted]}})
    await task.deliver(**{"X-Event-Key": "repo:deleted"})
    assert (await replay(task, (await logged(task))[0])).status_code == 409


async def test_a_task_that_is_deleted_and_applied_again_starts_its_rate_limit_afresh(owner):
    manifest = {"tasks": [task_body(GITHUB | ONE_AN_HOUR, key="hourly", dynamic_agent_id="triager")]}
    for _ in range(2):
        [made] = (await owner.post("/apply", manifest))["changes"]
        task = TaskHandle(owner, await owner.get(f"/tasks/{made['id']}") | {"webhook_setup": made["webhook_setup"]})

        async def verified(task=task):  # a replica may still remember the task that was deleted
            return (reply := await task.deliver()).status_code != 401 and reply

        assert (await eventually(verified)).status_code == 202
        await task.delete()
