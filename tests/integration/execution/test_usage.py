"""Tokens, cost, and the caps on it."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from app.kit.clock import now
from tests.support.agent import streams
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.deployment import deploy
from tests.support.monitoring import scrape, total
from tests.support.scripted import Scripted, calls_tools, completes, delta, rounds
from tests.support.serving import serve
from tests.support.tool_server import running_tool_server
from tests.support.usage import has_spent
from tests.support.users import GITHUB, task_body
from tests.support.waiting import eventually

AGENTS = """
tool_servers:
  notes: {{url: "{notes}"}}
agents:
  unpriced: &model {{protocol: openai, url: "{model}", model: small, allow: everyone}}
  priced: &priced {{<<: *model, price: {{input: 1000, output: 10000}}}}
  with-tools: {{<<: *priced, tools: &tools {{notes: {{read: ["get_*"]}}}}}}
  unpriced-with-tools: {{<<: *model, tools: *tools}}
  unpriced-asking: {{<<: *model, tools: {{notes: {{ask: [delete_note]}}}}}}
"""
ANSWER = completes("Done.", tokens=(100, 10))  # like every scripted reply, it costs 20 cents


@pytest.fixture(scope="module")
async def hosts():
    model = Scripted()
    async with serve(model.app) as model.url, running_tool_server() as notes:
        yield SimpleNamespace(model=model, notes=notes)


@pytest.fixture(scope="module")
async def service(servers, hosts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("usage")
    (file := folder / "agents.yaml").write_text(AGENTS.format(model=hosts.model.url, notes=hosts.notes.url))
    async with deploy(servers, folder, AGENTS_FILE=str(file), RECONCILE_INTERVAL_SECONDS="1") as deployment:
        yield deployment


@pytest.fixture
def model(hosts):
    hosts.model.received.clear()
    hosts.model.replies = lambda *replies: hosts.model.script("/chat/completions", *replies)
    hosts.model.replies(ANSWER)
    return hosts.model


def asked(model):
    return sum(each.path == "/chat/completions" for each in model.received)


def looks_up(*texts):
    return rounds(*(calls_tools(("notes.get_note", {"text": text})) for text in texts), ANSWER)


async def pause_of(task):
    async def paused():
        return (await task.read())["paused"]

    return await eventually(paused, "a pause")


async def test_usage_is_summed_for_a_run_and_outlives_its_task(service, owner, model):
    await clear_of(MIDNIGHT)
    playbook = await owner.publish("Look.", "Sum up.")
    task = await owner.create(dynamic_agent_id="priced", playbook=playbook)
    before = total(await scrape(service), "autonomous_model_cost_dollars_total", agent="priced")
    run = await task.run()
    usage = run["usage"]
    assert (usage["calls"], usage["input_tokens"], usage["output_tokens"], usage["cost"]) == (2, 200, 20, 0.4)
    assert (await task.runs())[0]["usage"] == usage
    assert [call["usage"]["cost"] for call in await owner.get(f"/runs/{run['run_id']}/calls")] == [0.2, 0.2]
    assert "200 tokens in, 20 out, cost $0.40" in (await owner.request("GET", f"/runs/{run['run_id']}/report")).text
    after = total(await scrape(service), "autonomous_model_cost_dollars_total", agent="priced")
    assert after - before == pytest.approx(0.4)

    await task.delete()
    report = await owner.get("/usage", task_id=task.id)
    assert report["total"] == usage
    assert report["by_task"] == [usage | {"task_id": task.id, "task_name": "Triage"}]
    assert report["by_owner"] == [usage | {"owner_id": owner.email}]
    assert report["by_agent"] == [usage | {"agent": "priced"}]
    assert report["by_day"] == [usage | {"day": run["finished_at"][:10]}]


async def test_an_unknown_price_is_null_in_every_sum_that_it_is_part_of(owner, model):
    for agent in ("unpriced", "priced"):
        await (await owner.create(dynamic_agent_id=agent)).run()
    assert (await (await owner.create()).run())["usage"] is None
    report = await owner.get("/usage")
    assert (report["total"]["cost"], report["total"]["known_cost"], report["total"]["calls"]) == (None, 0.2, 2)
    assert [(each["agent"], each["cost"]) for each in report["by_agent"]] == [("priced", 0.2), ("unpriced", None)]


async def test_calls_that_break_off_or_time_out_are_paid_for(owner, model, gate):
    async def hangs(wire):
        await wire.start()
        await wire.write(delta(content="x" * 40))
        await gate.wait()

    model.replies(streams(delta(content="x" * 40)), hangs)
    run = await (await owner.create(dynamic_agent_id="with-tools", timeout_seconds=3)).run()
    usage, [broken, *_] = run["usage"], await owner.get(f"/runs/{run['run_id']}/calls")
    assert (run["state"], usage["calls"], usage["estimated_calls"], usage["output_tokens"]) == ("failed", 2, 2, 20)
    assert (broken["state"], broken["usage"]["output_tokens"]) == ("failed", 10)
    assert (await owner.get("/usage"))["total"] == usage


async def test_each_sees_only_their_own_usage_in_the_period(service, owner, admin):
    await clear_of(MIDNIGHT)
    task, stranger, today = await owner.create(), service.user(), now().date()
    for days_ago, cost in ((0, 1), (29, 2), (30, 4)):
        await has_spent(task, cost, today - timedelta(days=days_ago))
    assert [each["cost"] for each in (await owner.get("/usage"))["by_day"]] == [2, 1]
    assert (await owner.get("/usage", until=str(today - timedelta(days=29))))["total"]["cost"] == 6
    assert (await owner.get("/usage", agent="another"))["total"]["calls"] == 0
    assert (await admin.get("/usage", owner=owner.email.upper()))["total"]["cost"] == 3
    assert (await stranger.get("/usage", owner=owner.email))["by_task"] == []
    assert (await stranger.request("GET", "/usage", params={"task_id": task.id})).status_code == 403
    assert (await stranger.request("GET", "/usage", params={"team": "sre"})).status_code == 403
    assert (await owner.request("GET", "/usage", params={"since": "2999-01-01"})).status_code == 422
    await task.delete()
    assert (await stranger.get("/usage", task_id=task.id))["by_task"] == []


async def test_a_run_stops_at_its_cap_and_goes_on_from_there_once_that_is_raised(owner, model, hosts):
    model.replies(looks_up("first", "second", "third"))
    task = await owner.create(dynamic_agent_id="with-tools", budget={"max_cost_per_run": 0.4})
    run = await task.run()
    assert (run["state"], run["reason"], run["usage"]["cost"], asked(model)) == ("failed", "over_budget", 0.4, 2)
    assert "it has cost $0.40, and max_cost_per_run is $0.40. Raise that, and resume the run." in run["error"]
    assert (await task.read())["paused"] is None

    await task.edit(budget={"max_cost_per_run": 1})
    await owner.post(f"/runs/{run['run_id']}/resume")
    assert (await owner.run_in(run["run_id"], "success"))["usage"]["cost"] == 0.8
    assert len(hosts.notes.calls_with("first")) == 1
    calls = await owner.get(f"/runs/{run['run_id']}/calls")
    assert [each["usage"]["cost"] for each in calls if each["kind"] == "model"] == [0.2] * 4


async def test_an_approved_write_is_sent_once_though_the_price_was_lost_while_it_waited(owner, model, hosts):
    model.replies(rounds(calls_tools(("notes.delete_note", {"text": "approved"})), ANSWER))
    task = await owner.create(dynamic_agent_id="unpriced-asking")
    approval = await owner.approval_of(run_id := await task.start())
    # A cap and no price, as a restart with another AGENTS_FILE would leave it.
    await task.update_stored({"$set": {"budget": {"max_cost_per_run": 1}}})
    await owner.decide(approval, "approve")
    run = await owner.run_in(run_id, "failed")
    assert (run["reason"], asked(model), len(hosts.notes.calls_with("approved"))) == ("over_budget", 1, 1)

    await task.edit(budget=None)
    await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "success")
    assert len(hosts.notes.calls_with("approved")) == 1


async def test_a_days_cap_holds_deliveries_until_the_day_turns(service, owner, model):
    await clear_of(MIDNIGHT)
    task = await owner.create(GITHUB, dynamic_agent_id="priced", budget={"max_cost_per_day": 0.3})
    runs = [await task.accept({"n": n}) for n in range(3)]
    pause = await pause_of(task)
    assert pause["reason"] == "Paused until midnight UTC: the task has cost $0.40, and max_cost_per_day is $0.30."
    assert (pause["cause"], asked(model)) == ("budget", 2)
    yesterday = now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    await service.database.autonomous_usage.update_many({"task_id": task.id}, {"$set": {"day": yesterday}})
    await owner.run_in(runs[2], "success")


async def test_a_months_cap_counts_what_no_run_records_any_more(owner, model):
    await clear_of(MIDNIGHT)
    task, first = await owner.create(dynamic_agent_id="priced", budget={"max_cost_per_month": 5}), now().replace(day=1)
    await has_spent(task, 100, first.date() - timedelta(days=1))
    await has_spent(task, 4.9, first.date())
    assert (await task.run())["state"] == "success"
    held = await task.start()
    assert "end of the month: the task has cost $5.10" in (await pause_of(task))["reason"]
    refusal = await owner.request("POST", f"{task.path}/resume")
    assert (refusal.status_code, "end of the month" in refusal.text) == (409, True)
    await task.edit(budget={"max_cost_per_month": 6})
    await owner.run_in(held, "success")


async def test_runs_in_parallel_share_their_tasks_cap(owner, model):
    await clear_of(MIDNIGHT)
    model.replies(looks_up(*"abcdefghij"))
    limits = {"budget": {"max_cost_per_day": 2}, "concurrency": {"key": "n", "limit": 3}}
    task = await owner.create(GITHUB, dynamic_agent_id="with-tools", **limits)
    await asyncio.gather(*(task.accept({"n": n}) for n in range(3)))
    await pause_of(task)

    async def stopped():
        runs = await task.runs()
        return runs if all(run["state"] != "running" for run in runs) else None

    begun = [run for run in await eventually(stopped) if run["attempts"]]
    assert {run["reason"] for run in begun} == {"over_budget"}
    assert 10 <= asked(model) <= 12
    assert (await owner.get("/usage"))["total"]["calls"] == asked(model)


@pytest.mark.parametrize(("agent", "why"), [("unpriced", "No price is known"), ("remote", "reports no usage")])
async def test_a_cap_without_a_price_is_refused_or_else_stops_the_run(service, owner, model, agent, why):
    cap, other = {"budget": {"max_cost_per_day": 1}}, await owner.publish({"prompt": "Go.", "dynamic_agent_id": agent})
    for fields in ({"dynamic_agent_id": agent}, {"playbook": other}, {"fallback": other}):
        refusal = await owner.request("POST", "/tasks", task_body(dynamic_agent_id="priced") | cap | fields)
        assert (refusal.status_code, why in refusal.text) == (400, True)

    playbook = await owner.publish("Go.")
    task = await owner.create(dynamic_agent_id="priced", playbook=playbook, **cap)
    steps = [{"name": "go", "prompt": "Go.", "dynamic_agent_id": agent}]
    await owner.call("PUT", f"/playbooks/{playbook}", {"name": "Playbook", "steps": steps})
    await owner.post(f"/playbooks/{playbook}/publish")
    run = await task.run()
    assert (run["reason"], why in run["error"]) == ("over_budget", True)
    assert (asked(model), service.agent.calls_to(agent)) == (0, [])

    async def check_failed():
        return why in ((await task.read())["last_ack"] or {}).get("ack_detail", "")

    await eventually(check_failed)
    await task.edit(enabled=False)


async def test_a_tool_step_needs_no_price(owner, model):
    step = {"dynamic_agent_id": "unpriced-with-tools", "tool": "notes.get_note", "arguments": {"text": "free"}}
    playbook = await owner.publish(step, "Sum up.")
    run = await (await owner.create(dynamic_agent_id="priced", playbook=playbook, budget={"max_cost_per_run": 1})).run()
    assert (run["state"], run["usage"]["cost"]) == ("success", 0.2)


@pytest.mark.parametrize("cap", [0, -1, "$5", "nan", 10**7])
async def test_a_cap_is_a_number_of_dollars(owner, cap):
    body = task_body(dynamic_agent_id="priced", budget={"max_cost_per_run": cap})
    refusal = await owner.request("POST", "/tasks", body)
    assert (refusal.status_code, "max_cost_per_run" in refusal.text) == (422, True)


async def test_a_killed_worker_neither_loses_nor_doubles_what_was_recorded(service, owner, model, hosts):
    model.replies(looks_up("before", "hold for the kill"))
    run_id = await (await owner.create(dynamic_agent_id="with-tools")).start()

    async def both_recorded():
        """The journal and the ledger are each written in the background, and either can be first."""
        journaled = sum(each["kind"] == "model" for each in await owner.get(f"/runs/{run_id}/calls"))
        counted = (await owner.get("/usage"))["total"]["calls"]
        return hosts.notes.calls_with("hold for the kill") and journaled == counted == 2

    await eventually(both_recorded)
    await service.workers[0].kill()
    hosts.notes.release.set()
    await service.add_worker()
    usage = (await owner.run_in(run_id, "success"))["usage"]
    assert usage["calls"] == asked(model)
    assert (await owner.get("/usage"))["total"] == usage
