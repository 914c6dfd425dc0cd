import json

import pytest
import yaml

from app.runs.machine.outcomes import RETRIES
from tests.integration.cli.test_cli import cli, front  # noqa: F401
from tests.support.agent import held, refuses, streams
from tests.support.deployment import DEFAULT_RECONCILER, deploy
from tests.support.scripted import calls_tools, completes, delta, too_long
from tests.support.waiting import eventually

DONE = completes("Done.")
AGENT = {"dynamic_agent_id": "note-taker"}


@pytest.fixture(scope="module")
def agents(agents):
    """A slow machine can miss a short timeout, so `hasty` is only for calls that are meant to."""
    file = yaml.safe_load(agents.file.read_text())
    file["tool_servers"]["hasty"] = {"url": agents.tools.url, "timeout_seconds": 1}
    file["agents"]["impatient"] = file["agents"]["note-taker"] | {
        "tools": {"hasty": {"write": ["add_note"]}, "notes": {"read": ["get_note"]}}
    }
    agents.file.write_text(yaml.safe_dump(file))
    return agents


@pytest.fixture(scope="module")
async def service(servers, agents, tmp_path_factory):
    settings = agents.settings | DEFAULT_RECONCILER | {"LOG_LEVEL": "DEBUG"}
    async with deploy(servers, tmp_path_factory.mktemp("loop"), **settings) as deployment:
        yield deployment


async def calls_of(owner, run, **params):
    return await owner.get(f"/runs/{run['run_id']}/calls", **{"limit": 100} | params)


async def tool_states(owner, run):
    return [(call["tool"], call["state"]) for call in await calls_of(owner, run) if call["kind"] == "tool"]


async def resume(owner, run, **body):
    await owner.post(f"/runs/{run['run_id']}/resume", body)
    return await owner.finished(run["run_id"])


async def test_a_model_reads_and_writes_and_each_call_is_on_record(service, owner, model):
    read, write = model.call("get_note"), model.call("add_note")
    model.plays(calls_tools(read, saying="Looking."), calls_tools(write), DONE)
    task = await owner.create(**model.fields)
    run = await task.run()

    assert (run["state"], run["response_full"], len(run["attempts"])) == ("success", "Done.", 1)
    assert model.results == ["read", "added"]
    calls = await calls_of(owner, run)
    assert [(each["kind"], each["state"], each["grant"], each["result"]) for each in calls] == [
        ("model", "done", None, "Looking."),
        ("tool", "done", "read", f"read {model.mark}"),
        ("model", "done", None, ""),
        ("tool", "done", "write", f"added {model.mark}"),
        ("model", "done", None, "Done."),
    ]
    assert (calls[3]["tool"], calls[3]["arguments"]) == write
    assert await calls_of(owner, run, cursor=calls[1]["id"], limit=2) == calls[2:4]
    started = [each["artifact"] for each in run["events"] if each["artifact"]["name"] == "tool_notification_start"]
    assert [each["artifactId"] for each in started] == [calls[1]["id"], calls[3]["id"]]
    assert model.mark not in service.logs() + (await task.workflow.fetch_history()).to_json()

    await task.delete()
    assert await service.database.autonomous_calls.count_documents({"task_id": task.id}) == 0


async def test_reads_go_side_by_side_and_a_write_waits_for_them(owner, agents, model):
    reads = [model.call("get_note", "hold 1"), model.call("get_note", "hold 2")]
    model.plays(calls_tools(*reads, model.call("add_note"), model.call("get_note", "3")), DONE)
    run_id = await (await owner.create(**model.fields)).start()
    await eventually(lambda: len(model.made) >= 2)
    assert model.made == ["get_note", "get_note"]
    agents.tools.release.set()
    await owner.run_in(run_id, "success")
    assert model.results == ["read hold 1", "read hold 2", "added", "read 3"]


async def test_what_goes_wrong_with_a_call_is_told_to_the_model(owner, model):
    wrong = [
        ("notes.get_sum", {"a": "one", "b": 2}),
        ("notes.add_note", "{broken"),
        ("notes.add_note", '{"text": NaN}'),
    ]
    failing = [model.call("get_error", "No."), model.call("get_note", "lose")]
    model.plays(calls_tools(*wrong, model.call("memos.delete_note"), *failing), DONE)
    run = await (await owner.create(**model.fields)).run()
    assert run["state"] == "success"
    assert [state for _, state in await tool_states(owner, run)] == [*["refused"] * 4, "failed", "failed"]
    assert sorted(model.made) == ["get_error", "get_note"]
    assert ("integer" in model.results[0], "has no tool" in model.results[3], "No." in model.results[4]) == (True,) * 3


async def test_a_task_and_a_step_can_only_narrow_the_grants(owner, model):
    model.plays(calls_tools(model.call("add_note")), DONE)
    step = {"prompt": model.fields["prompt"], "tools": ["*.get_note", "notes.get_sum", "memos.delete_note"]}
    for fields, offered in [
        ({"read_only": True, "tools": ["memos.*"]}, ["memos__get_note"]),
        ({"tools": ["*.*_note"], "playbook": await owner.publish(step)}, ["memos__get_note", "notes__get_note"]),
    ]:
        run = await (await owner.create(**model.fields, **fields)).run()
        assert (run["state"], model.offered, model.made) == ("success", offered, [])


async def test_a_model_without_tools_writes_no_journal_and_is_asked_again_when_cut_off(service, owner, model):
    model.plays([streams(delta(content="Half")), DONE])
    run = await (await owner.create(**model.fields, tools=[])).run()
    assert (run["state"], model.offered) == ("success", [])
    assert [each["kind"] for each in await calls_of(owner, run)] == ["agent", "agent"]
    assert not await service.database.autonomous_calls.find_one(
        {"run_id": run["run_id"], "sequence": {"$exists": True}}
    )


async def test_no_retry_or_resumption_repeats_a_write(owner, model):
    faults = [refuses(500), refuses(500), refuses(429, retry_after=0)]
    first, second = calls_tools(model.call("add_note", "1")), calls_tools(model.call("add_note", "2"))
    model.plays(first, [*faults, second], [*faults, refuses(400), DONE])
    run = await (await owner.create({"type": "interval", "hours": 1}, **model.fields)).run()
    assert (run["state"], run["reason"]) == ("failed", "agent_error")  # by the 400: progress gave the retries back
    assert (await owner.request("POST", f"/runs/{run['run_id']}/resume", {"outcome": "happened"})).status_code == 409

    assert (await resume(owner, run))["state"] == "success"
    assert (model.made, model.results) == (["add_note"] * 2, ["added 1", "added 2"])
    assert len({call.key for call in model.received}) == 2
    assert len({json.dumps(request["messages"][0]) for request in model.requests}) == 1


async def test_a_model_that_never_stops_is_stopped_until_a_person_lets_it_go_on(owner, model):
    again = calls_tools(*[model.call("get_note")] * 4)
    model.plays(again, [refuses(500), again], DONE)
    run = await (await owner.create(**model.fields)).run()
    assert (run["state"], len(model.made), "max_tool_calls (6)" in run["error"]) == ("failed", 6, True)
    assert ((await resume(owner, run))["state"], len(model.made)) == ("success", 8)


async def test_a_write_that_times_out_is_asked_about_each_time_and_keeps_its_key(owner, model, cli):  # noqa: F811
    tool, arguments = write = model.call("hasty.add_note", "hold")
    model.plays(calls_tools(write, model.call("get_note")), DONE)
    run = await (await owner.create(**model.fields | {"dynamic_agent_id": "impatient"})).run()
    assert (run["state"], run["reason"]) == ("needs_review", "outcome_unknown")
    assert (run["unknown_write"]["tool"], json.loads(run["unknown_write"]["arguments"])) == (tool, arguments)
    assert await tool_states(owner, run) == [(tool, "unknown")]
    assert (await owner.request("POST", f"/runs/{run['run_id']}/resume")).status_code == 422
    refusal = (await cli("runs", "resume", run["run_id"][:8], exits=1)).out
    assert ("happened or did_not_happen" in refusal, "--outcome did_not_happen" in refusal) == (True, True)

    await cli("runs", "resume", run["run_id"][:8], "--outcome", "did_not_happen")
    run = await owner.finished(run["run_id"])
    assert (run["state"], run["unknown_write"]["outcome"], len(model.made)) == ("needs_review", None, 2)
    run = await resume(owner, run, outcome="happened")
    assert (run["state"], run["unknown_write"]) == ("success", None)
    assert (model.made, "took effect" in model.results[0]) == (["add_note", "add_note", "get_note"], True)
    assert model.received[0].key == model.received[1].key
    assert (await calls_of(owner, run))[1]["resolved_by"] == owner.email


async def test_a_write_that_its_server_turned_away_is_made_later_and_is_not_in_doubt(owner, agents, model):
    model.plays(calls_tools(model.call("add_note")), DONE)
    before = agents.tools.count("tools/call")
    agents.tools.instead["tools/call"] = refuses(503)
    try:
        run_id = await (await owner.create(**model.fields)).start()
        await eventually(lambda: agents.tools.count("tools/call") > before + RETRIES + 1)
    finally:
        agents.tools.instead.clear()
    run = await owner.run_in(run_id, "success")
    assert (model.made, len(model.requests), len(run["attempts"])) == (["add_note"], 2, 1)


@pytest.mark.parametrize("for_each", [None, "`[1]`"])
async def test_a_steps_write_that_was_turned_away_at_first_is_still_journaled(service, owner, agents, model, for_each):
    tool, arguments = model.call("add_note", "lose")
    playbook = await owner.publish({"tool": tool, "arguments": arguments, "for_each": for_each}, **AGENT)
    task, before = await owner.create(playbook=playbook, **AGENT), agents.tools.count("tools/call")
    agents.tools.instead["tools/call"] = refuses(429)
    try:
        run_id = await task.start()
        await eventually(lambda: agents.tools.count("tools/call") > before)
    finally:
        agents.tools.instead.clear()
    run = await owner.run_in(run_id, "needs_review")
    assert await tool_states(owner, run) == [(tool, "unknown")]
    assert ((await resume(owner, run, outcome="happened"))["state"], model.made) == ("success", ["add_note"])
    assert not await service.database.autonomous_calls.find_one({"run_id": run_id, "entries": []}), "a takeover"


async def test_a_steps_read_that_always_breaks_fails_after_its_retries(owner, agents, model):
    tool, arguments = model.call("get_note")
    task = await owner.create(playbook=await owner.publish({"tool": tool, "arguments": arguments}, **AGENT), **AGENT)
    agents.tools.instead["tools/call"] = refuses(500)
    try:
        run = await task.run()
    finally:
        agents.tools.instead.clear()
    assert (run["state"], len(run["attempts"])) == ("failed", 1 + RETRIES)


async def test_a_run_that_is_out_of_time_or_cancelled_says_whether_a_write_is_in_doubt(owner, agents, model, gate):
    model.plays(calls_tools(model.call("add_note")), held(gate, first=None))
    run = await (await owner.create(**model.fields, timeout_seconds=2)).run()
    assert (run["state"], "timeout_seconds" in run["error"], run["unknown_write"]) == ("failed", True, None)

    model = agents.script()
    model.plays(calls_tools(model.call("add_note", "hold")))
    run_id = await (await owner.create(**model.fields)).start()
    await eventually(lambda: model.made)
    assert await tool_states(owner, {"run_id": run_id}) == [("notes.add_note", "running")]
    await owner.post(f"/runs/{run_id}/cancel")
    run = await owner.run_in(run_id, "cancelled")
    assert run["error"].endswith("The call to notes.add_note may have taken effect.")
    assert await tool_states(owner, run) == [("notes.add_note", "unknown")]


async def test_an_approval_is_for_one_call_and_a_rejection_reaches_the_model(service, owner, model):
    tool, arguments = delete = model.call("delete_note")
    too_large = model.call("delete_note", "x" * 40_000)
    model.plays(calls_tools(model.call("add_note"), delete, delete, too_large), DONE)
    run_id = await (await owner.create(**model.fields)).start()

    first = await owner.approval_of(run_id)
    assert first["question"]["tools"] == [{"name": tool, "arguments": json.dumps(arguments)}]
    assert "lease" not in await service.database.autonomous_runs.find_one({"_id": run_id})
    assert await tool_states(owner, {"run_id": run_id}) == [("notes.add_note", "done"), (tool, "asked")]
    await owner.decide(first, "approve")
    await owner.decide(await owner.approval_of(run_id), "reject", comment="Once is enough.")

    run = await owner.run_in(run_id, "success")
    assert (model.made, len(model.requests), len(run["attempts"])) == (["add_note", "delete_note"], 2, 1)
    assert [state for _, state in await tool_states(owner, run)] == ["done", "done", "rejected", "refused"]
    assert "Once is enough." in model.results[2]


async def test_what_was_approved_for_one_owner_is_asked_again_for_the_next(service, owner, admin, model):
    model.plays(calls_tools(model.call("delete_note")), DONE)
    task, heir = await owner.create(**model.fields), service.user()
    approval = await owner.approval_of(run_id := await task.start())
    await owner.post(f"{task.path}/pause")
    await owner.decide(approval, "approve")
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    await heir.post(f"{task.path}/resume")

    again = await heir.approval_of(run_id)
    assert (again["id"] != approval["id"], again["question"], model.made) == (True, approval["question"], [])
    await heir.decide(again, "approve")
    assert (len((await heir.run_in(run_id, "success"))["approvals"]), model.made) == (2, ["delete_note"])


async def test_old_results_are_dropped_when_the_model_has_no_room_and_stay_dropped(owner, model):
    large = calls_tools(("notes.get_bytes", {"size": 1000}))
    model.plays(large, large, [too_long(), calls_tools(model.call("add_note"))], [refuses(500), DONE])
    run = await (await owner.create(**model.fields)).run()
    assert run["state"] == "success"
    assert ("dropped" in model.results[0], model.results[1:]) == (True, ["x" * 1000, "added"])
    assert "its oldest result was dropped" in json.dumps(run["events"])
    assert (await calls_of(owner, run))[1]["result"] == "x" * 1000

    model.plays(large, too_long())
    assert "too long" in (await (await owner.create(**model.fields)).run())["error"]


async def test_a_follow_up_sees_the_earlier_calls_and_has_the_same_tools(owner, model):
    model.plays(calls_tools(model.call("add_note")), DONE, completes("I added it."))
    playbook = await owner.publish({"prompt": model.fields["prompt"], "tools": ["notes.add_note"]})
    run = await (await owner.create(**model.fields, playbook=playbook)).run()
    accepted = await owner.post(f"/runs/{run['run_id']}/follow-up", {"user_text": "What did you do?"})
    assert (await owner.finished(accepted["run_id"]))["response_full"] == "I added it."
    roles = [each["role"] for each in model.requests[-1]["messages"]]
    assert (roles, model.results) == (["user", "assistant", "tool", "assistant", "user"], ["added"])
    assert model.offered == ["notes__add_note"]


async def test_an_answer_gets_one_repair_without_tools_and_one_more_when_resumed(owner, model):
    model.plays(calls_tools(model.call("add_note")), DONE, completes("Still words."), completes('{"count": 1}'))
    run = await (await owner.create(**model.fields, output_schema={"type": "object", "required": ["count"]})).run()
    assert (run["state"], len(model.requests), model.offered) == ("failed", 3, [])
    run = await resume(owner, run)
    assert (run["state"], run["output"], model.made) == ("success", {"count": 1}, ["add_note"])
