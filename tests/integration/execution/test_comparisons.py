"""Trying a changed definition on a task's past runs."""

import asyncio
import json

import pytest
import yaml

from app.kit.clock import now
from app.kit.ports import free_port
from tests.support.agent import refuses
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.comparisons import compared, ended, start_comparison
from tests.support.deployment import deploy
from tests.support.monitoring import scrape, total
from tests.support.scripted import calls_tools, completes
from tests.support.terminal import Terminal
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually

AGENT = {"dynamic_agent_id": "note-taker"}


def give_price(file):
    content = yaml.safe_load(file.read_text())
    content["agents"]["note-taker"]["price"] = {"input": 1000, "output": 0}  # ten cents for 100 tokens
    file.write_text(yaml.safe_dump(content))


@pytest.fixture(scope="module")
def agents(agents):
    give_price(agents.file)
    return agents


@pytest.fixture(scope="module")
async def service(servers, issuer, agents, tmp_path_factory):
    settings = agents.settings | {"CHAT_HISTORY_PUBLISH_ENABLED": "true", "WEBHOOK_MAX_CONCURRENT_PER_OWNER": "2"}
    settings |= {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_ELIGIBLE_EVERYONE": "true"}
    settings["PUBLIC_PORT"] = str(free_port())
    async with deploy(servers, tmp_path_factory.mktemp("comparisons"), **settings) as running:
        yield running


@pytest.fixture
def old(agents, new):
    """It comes second, so that `new` answers a conversation that has both marks."""
    agents.tools.release.clear()
    yield agents.script().plays(says("Old."))
    agents.tools.release.set()


@pytest.fixture
def new(agents):
    return agents.script().plays(says("New."))


def says(text):
    return completes(text, tokens=(100, 10))


def step(name, script, tool, text="", **fields):
    tool, arguments = script.call(tool, text)
    return {"name": name, "tool": tool, "arguments": arguments} | fields


def prompt_of(request):
    return request["messages"][-1]["content"]


def writes(side):
    return [(each["tool"], json.loads(each["arguments"])["text"].rsplit(" ", 1)[0]) for each in side["writes"]]


async def test_reads_are_replayed_and_nothing_takes_effect(service, owner, old, new):
    old.plays(calls_tools(old.call("get_note", "a"), old.call("add_note", "first")), says("Old."))
    reads = [old.call("get_note", "a"), old.call("get_note", "b")]
    new.plays(calls_tools(*reads, old.call("add_note", "second"), old.call("delete_note", "x")), says("New."))
    task = await owner.create(GITHUB, **old.fields)
    run = await owner.run_in(await task.accept({"number": 7}), "success")
    await eventually(lambda: service.database.autonomous_runs.find_one({"_id": run["run_id"], "in_line": False}), "it")
    messages, metrics = await service.database.messages.count_documents({}), await call_metrics(service)

    comparison = await compared(task, **new.fields)

    (result,) = comparison["results"]
    before, after = result["before"], result["after"]
    assert (comparison["state"], result["differences"]) == ("finished", ["answer", "writes"])
    assert (before["answer"], writes(before)) == ("Old.", [("notes.add_note", "first")])
    assert (after["answer"], writes(after)) == ("New.", [("notes.add_note", "second"), ("notes.delete_note", "x")])
    assert [each["needs_approval"] for each in after["writes"]] == [False, True]
    assert (result["replayed_reads"], result["live_reads"]) == (1, 1)
    assert [call.arguments["text"].split()[0] for call in old.received] == ["a", "first", "b"]
    assert new.results[:2] == [f"read a {old.mark}", f"read b {old.mark}"]
    assert '"number": 7' in prompt_of(new.requests[0])
    assert (comparison["usage_before"]["cost"], comparison["usage_after"]["cost"]) == (0.2, 0.2)
    assert (await owner.get("/usage", task_id=task.id))["total"]["cost"] == 0.4
    assert [each["run_id"] for each in await task.runs()] == [run["run_id"]]
    assert await owner.get("/approvals") == []
    assert await service.database.messages.count_documents({}) == messages
    assert await call_metrics(service) == metrics
    assert all(metrics)
    assert (await task.read())["prompt"] == old.fields["prompt"]
    assert (await service.user().request("GET", f"{task.path}/comparisons/{comparison['id']}")).status_code == 403

    await task.delete()
    await eventually(lambda: is_gone(service, task), "the comparison to go with its task")


async def call_metrics(service):
    names = "agent_calls_total", "agent_call_seconds_count", "tool_calls_total", "model_cost_dollars_total"
    samples = await scrape(service)
    return [total(samples, f"autonomous_{name}") for name in names]


async def is_gone(service, task):
    kept = (service.database.autonomous_comparisons, service.database.autonomous_comparison_runs)
    return not any([await each.find_one({"task_id": task.id}) for each in kept])


async def test_a_changed_playbook_sees_the_past_and_fans_out_without_asking(owner, old):
    inputs = {"region": {"default": "eu"}, "tone": {"default": "dry"}}
    playbook = await owner.publish(f"{old.mark} {{{{ inputs.region }}}}", inputs=inputs)
    task = await owner.create(MANUAL, playbook=playbook, **AGENT)
    await task.run()
    await task.run({"inputs": {"region": "us"}})
    steps = [
        {"name": "ask", "prompt": f"{old.mark} {{{{ inputs.region }}}} {{{{ inputs.tone }}}} {{{{ run.time }}}}"},
        step("note", old, "add_note", "{{ item }}", for_each="['x', previous.result || 'none']", approval=True),
    ]
    changed = {"name": "Changed", "inputs": inputs | {"tone": {"default": "warm"}}, "steps": steps}

    second, first = (await compared(task, playbook=changed))["results"]

    assert [prompt_of(each).split()[1:] for each in old.requests[2:]] == [
        ["us", "warm", f"{second['time'][:19]}Z"],
        ["eu", "warm", f"{first['time'][:19]}Z"],
    ]
    assert [[text for _, text in writes(each["after"])] for each in (first, second)] == [["x", "none"], ["x", "Old."]]
    assert (first["after"]["gates"], first["differences"], old.received) == (["note"], ["writes"], [])


async def test_a_write_that_names_its_run_is_the_same(owner, old):
    steps = [step("note", old, "add_note", "{{ run.id }} {{ run.url || 'no link' }} {{ run.time }}")]
    task = await owner.create(MANUAL, playbook=await owner.publish(*steps), **AGENT)
    run = await task.run()

    [result] = (await compared(task))["results"]

    assert result["differences"] == []
    assert writes(result["after"])[0][1].startswith(run["run_id"])


async def test_the_changed_trigger_maps_and_filters_and_an_expired_payload_is_left_out(service, owner, old, new):
    task = await owner.create(GITHUB, **old.fields)
    expired, *kept = [(await owner.finished(await task.accept({"n": n})))["run_id"] for n in (1, 2, 3)]
    gone = {"$set": {"context": None, "payload_expired": True}}
    await service.database.autonomous_runs.update_one({"_id": expired}, gone)

    trigger = GITHUB | {"condition": "n > `2`", "input_mappings": {"number": "n"}}
    comparison = await compared(task, trigger=trigger, **new.fields)

    assert comparison["run_ids"] == kept[::-1]
    assert [each["after"]["state"] for each in comparison["results"]] == ["success", "skipped"]
    assert comparison["results"][1]["after"]["error"].startswith("The trigger would have filtered this delivery.")
    assert ['"number": 3' in prompt_of(each) for each in new.requests] == [True]


async def test_a_wait_gets_the_event_that_the_past_run_got(owner, old):
    wait = {"event_type": "built", "correlation": {"path": "id", "value": "7"}, "timeout_seconds": 600}
    steps = [{"name": "wait", "wait_for": wait}, {"name": "tell", "prompt": f"{old.mark} {{{{ steps.wait.result }}}}"}]
    task = await owner.create(MANUAL, playbook=await owner.publish(*steps), **AGENT)
    run_id = await task.start()

    async def waiting():
        return (await owner.get(f"/runs/{run_id}"))["reason"] == "waiting_for_event"

    await eventually(waiting, "the wait")
    headers = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/tests", "ce-type": "built"}
    await owner.call("POST", "/events", {"id": 7}, headers=headers)
    await owner.run_in(run_id, "success")

    assert (await compared(task))["results"][0]["differences"] == []
    assert prompt_of(old.requests[1]) == prompt_of(old.requests[0])
    steps[0]["wait_for"]["event_type"] = "deployed"
    (result,) = (await compared(task, playbook={"name": "Changed", "steps": steps}))["results"]
    assert "the past run got no such event" in result["after"]["error"]


async def test_a_failure_starts_no_fallback_and_pauses_nothing(owner, old, new):
    fallback = await owner.publish(f"{old.mark} Clean up.", **AGENT)
    task = await owner.create(MANUAL, fallback=fallback, budget={"max_consecutive_failures": 1}, **old.fields)
    await task.run()
    new.plays(refuses(400))
    (result,) = (await compared(task, **new.fields))["results"]
    assert (result["after"]["state"], (await task.read())["paused"], len(await task.runs())) == ("failed", None, 1)


@pytest.mark.parametrize("budget", [{"max_cost_per_day": 0.25}, {"max_runs_per_day": 3}], ids=lambda each: min(each))
async def test_the_saved_budget_stops_it_and_the_task_is_not_paused(owner, old, new, budget):
    await clear_of(MIDNIGHT)
    task = await owner.create(MANUAL, budget=budget, **old.fields)
    await task.run()
    await task.run()
    comparison = await compared(task, budget=None, **new.fields)
    assert (comparison["state"], len(comparison["results"]), len(new.requests)) == ("stopped", 1, 1)
    assert comparison["error"].startswith("A budget has run out")
    assert (await task.read())["paused"] is None


async def test_it_takes_a_slot_beside_the_real_runs_and_outlives_its_worker(service, agents, owner, admin, old, new):
    task = await owner.create(MANUAL, **old.fields)
    await task.run()
    new.plays(calls_tools(new.call("add_note"), new.call("get_note", "hold")), says("New."))
    path = await start_comparison(task, **new.fields)
    await eventually(lambda: new.received, "the read")

    holders = {"lease.workspace": owner.email}
    assert await service.database.autonomous_runs.count_documents(holders) == 1
    assert all(each["task_id"] for each in await admin.get("/runs", limit=200))
    assert (await task.run())["state"] == "success"
    assert (await owner.request("POST", f"{task.path}/comparisons", {})).status_code == 409

    await service.workers[0].kill()
    await service.temporal.get_workflow_handle(f"comparison-{path.rpartition('/')[2]}").terminate()
    agents.tools.release.set()
    await service.workers[0].start()
    (result,) = (await ended(owner, path))["results"]
    assert (result["after"]["answer"], result["after"]["write_count"], set(new.made)) == ("New.", 1, {"get_note"})

    async def freed():
        return not await service.database.autonomous_runs.count_documents(holders)

    await eventually(freed, "the lost worker's slot to be freed")


async def test_simultaneous_requests_start_one_comparison(owner, old, new):
    task = await owner.create(MANUAL, **old.fields)
    await task.run()
    new.plays(calls_tools(new.call("get_note", "hold")))
    route, body = f"{task.path}/comparisons", {"task": await task.read() | new.fields}
    replies = await asyncio.gather(*(owner.request("POST", route, body) for _ in range(6)))
    assert [each.status_code for each in replies if not each.is_success] == [409] * 5
    [started] = await owner.get(route)
    await owner.post(f"{route}/{started['id']}/cancel")
    await owner.post(f"{route}/{(await owner.post(route, body))['id']}/cancel")


async def test_cancelling_stops_the_call_and_an_old_comparison_expires(service, owner, old, new):
    task = await owner.create(MANUAL, **old.fields)
    await task.run()
    new.plays(calls_tools(new.call("get_note", "hold")))
    path = await start_comparison(task, **new.fields)
    await eventually(lambda: new.received, "the read")
    assert (await owner.post(f"{path}/cancel"))["state"] == "cancelled"
    await service.temporal.get_workflow_handle(f"comparison-{path.rpartition('/')[2]}").result()
    assert [each["state"] for each in await owner.get(f"{task.path}/comparisons")] == ["cancelled"]

    await service.database.autonomous_comparisons.update_one({"task_id": task.id}, {"$set": {"expires_at": now()}})
    await eventually(lambda: is_gone(service, task), "the comparison to expire")


async def test_what_cannot_be_compared_is_refused(owner, old):
    task = await owner.create(MANUAL, **old.fields)
    saved = await task.read()
    for body, status, words in (
        ({}, 409, "no finished run"),
        ({"task": saved | {"dynamic_agent_id": "remote"}}, 409, "could not hold back its actions"),
        ({"task": saved | {"prompt": " "}}, 422, "must not be blank"),
        ({"playbook": {"name": "P", "steps": [{"name": "s", "prompt": "p"}]}}, 422, "names no playbook"),
        ({"manifest": {"tasks": []}}, 422, "no task with the key"),
        ({"last": 51}, 422, "last"),
    ):
        reply = await owner.request("POST", f"{task.path}/comparisons", body)
        assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text


async def test_the_command_compares_a_file(service, issuer, owner, old, new, tmp_path):
    url, token = f"http://127.0.0.1:{service.env['PUBLIC_PORT']}", issuer.token(email=owner.email, sub=owner.subject)
    cli = Terminal(tmp_path, AUTONOMOUS_URL=url, AUTONOMOUS_TOKEN=token)

    def file(script, **more):
        steps = [{"name": "ask", "prompt": script.mark}, step("post", old, "add_note", "{{ steps.ask.result }}")]
        task = {"key": "digest", "name": "Digest", "agent": "note-taker", "playbook": "notes", "trigger": MANUAL}
        manifest = {"playbooks": [{"key": "notes", "name": "Notes", "steps": steps}], "tasks": [task | more]}
        (tmp_path / "new.yaml").write_text(yaml.safe_dump(manifest))
        return tmp_path / "new.yaml"

    await cli("apply", "-f", file(old))
    await cli("tasks", "run", "digest", "--wait")
    shown = (await cli("tasks", "compare", "digest", "-f", file(new), "--last", 5)).out
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines[0].endswith("differs in answer, writes")
    assert "Answer Old. | New." in lines
    assert "Runs that differ: 1 of 1. In their writes: 1. No write was made." in lines
    assert old.made == ["add_note"]
    assert "new.yaml:" in (await cli("tasks", "compare", "digest", "-f", file(new, promt="x"), exits=2)).err
    agentless = await cli("tasks", "compare", "digest", "-f", file(new, agent=None, playbook=None), exits=2)
    assert ("name the agent" in agentless.err.lower(), "dynamic_agent_id" in agentless.err) == (True, False)
    assert "finished" in (await cli("tasks", "comparisons", "digest")).out
