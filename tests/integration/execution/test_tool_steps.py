"""Steps that call a tool, and no model."""

import json
from functools import partial

import pytest
import yaml
from mcp.types import CallToolResult, TextContent

from tests.support.agent import refuses
from tests.support.deployment import DEFAULT_RECONCILER, deploy
from tests.support.scripted import calls_tools, completes
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually

AGENT = {"dynamic_agent_id": "note-taker"}
VERDICT = {"type": "object", "required": ["verdict"], "properties": {"verdict": {"type": "string"}}}


@pytest.fixture(scope="module")
def agents(agents):
    agents.app.get("/v1/models")(lambda: {"data": [{"id": "small"}]})  # for a task's check
    agents.tools.mcp.add_tool(get_issues)
    file = yaml.safe_load(agents.file.read_text())
    file["tool_servers"]["mine"] = {"url": agents.tools.url, "owner_token": {"audience": "notes"}}
    file["agents"]["delegate"] = file["agents"]["note-taker"] | {
        "tools": {"mine": {"read": ["get_note"]}, "notes": {"read": ["get_note"]}}
    }
    file["tool_servers"]["absent"] = {"command": [str(agents.file.with_name("absent"))]}
    file["agents"]["half-broken"] = file["agents"]["note-taker"] | {
        "tools": {"absent": {"read": ["*"]}, "notes": {"read": ["get_note"]}}
    }
    agents.file.write_text(yaml.safe_dump(file))
    return agents


def get_issues() -> CallToolResult:
    return CallToolResult(content=[TextContent(text="Found many.")], structured_content={"issues": ["x" * 200] * 900})


@pytest.fixture(scope="module")
async def service(servers, agents, tmp_path_factory):
    settings = agents.settings | DEFAULT_RECONCILER | {"LOG_LEVEL": "DEBUG", "STEP_SCOPES": "repo:read"}
    async with deploy(servers, tmp_path_factory.mktemp("tool-steps"), **settings) as running:
        yield running


def step(model, tool, text="", **fields):
    name, arguments = model.call(tool, text)
    return {"tool": name, "arguments": arguments} | fields


async def task_of(owner, *steps, trigger=MANUAL, **fields):
    return await owner.create(trigger, playbook=await owner.publish(*steps), **AGENT | fields)


async def resumed(owner, run, **body):
    await owner.post(f"/runs/{run['run_id']}/resume", body)
    return run["run_id"]


async def calls_of(owner, run):
    return [(each["tool"], each["state"]) for each in await owner.get(f"/runs/{run['run_id']}/calls")]


async def test_the_model_only_reads_and_its_checked_result_is_written(service, owner, model):
    model.plays(completes("Risky, I would say."), completes('{"verdict": "risky {{ run.id }}"}'), completes("Yes."))
    task = await task_of(
        owner,
        {"name": "size", "tool": "notes.get_sum", "arguments": {"a": "{{ payload.added }}", "b": 2}},
        {"name": "review", "prompt": f"{model.mark}: {{{{ steps.size.output.sum }}}}", "output_schema": VERDICT},
        step(model, "add_note", "{{ steps.review.output.verdict }}", when="steps.size.output.sum > `40`"),
        trigger=GITHUB,
    )
    run = await owner.run_in(await task.accept({"added": 40}), "success")

    assert model.requests[0]["messages"][-1]["content"].startswith(f"{model.mark}: 42\n\nContext:")
    assert [call.arguments for call in model.received] == [{"text": f"risky {{{{ run.id }}}} {model.mark}"}]
    assert (run["steps"][0]["output"], run["output"]) == ({"sum": 42}, {"verdict": "risky {{ run.id }}"})
    assert run["response_full"].startswith("added risky")
    asked_once_more = [(None, "done"), (None, "done")]
    assert await calls_of(owner, run) == [("notes.get_sum", "done"), *asked_once_more, ("notes.add_note", "done")]
    assert "notes.add_note" in (await owner.request("GET", f"/runs/{run['run_id']}/report")).text
    assert model.mark not in service.logs() + (await task.workflow.fetch_history()).to_json()

    follow_up = await owner.post(f"/runs/{run['run_id']}/follow-up", {"user_text": "Sure?"})
    await owner.run_in(follow_up["run_id"], "success")
    asked, answered, _ = (each["content"] for each in model.requests[-1]["messages"][-3:])
    assert (asked.startswith(f"{model.mark}: 42"), json.loads(answered)) == (True, run["output"])


async def test_a_call_that_needs_approval_shows_its_arguments_and_a_rejection_ends_the_run(owner, model):
    task = await task_of(owner, step(model, "delete_note", "{{ run.id }}"), step(model, "get_note"))
    approval = await owner.approval_of(run_id := await task.start())
    [shown] = approval["question"]["tools"]
    assert json.loads(shown["arguments"]) == {"text": f"{run_id} {model.mark}"}
    await owner.decide(approval, "reject")
    run = await owner.run_in(run_id, "failed")
    assert (run["reason"], run["error"], model.made) == ("approval_rejected", f"Rejected by {owner.email}.", [])

    await owner.decide(await owner.approval_of(await resumed(owner, run)), "approve")
    run = await owner.run_in(run_id, "success")
    assert model.made == ["delete_note", "get_note"]
    assert [state for _, state in await calls_of(owner, run)] == ["rejected", "done", "done"]


async def test_a_gate_shows_the_call_that_it_holds_back(owner, model):
    task = await task_of(owner, step(model, "add_note", "{{ run.id }}", approval=True), trigger=GITHUB)
    approval = await owner.approval_of(run_id := await task.accept())
    tool, _, arguments = (await owner.get(f"/approvals/{approval['id']}"))["prompt"].partition(" ")
    await owner.decide(approval, "approve")
    await owner.run_in(run_id, "success")
    assert (tool, [json.loads(arguments)]) == ("notes.add_note", [call.arguments for call in model.received])


@pytest.mark.parametrize(("outcome", "times"), [("happened", 1), ("did_not_happen", 2)])
async def test_a_write_with_an_unknown_outcome_is_made_again_only_if_a_person_says_so(owner, model, outcome, times):
    run = await (await task_of(owner, step(model, "add_note", "lose"), step(model, "get_note"))).run()
    assert (run["state"], run["unknown_write"]["tool"]) == ("needs_review", "notes.add_note")
    await owner.run_in(await resumed(owner, run, outcome=outcome), "success")
    assert model.made == ["add_note"] * times + ["get_note"]


async def test_a_read_that_breaks_off_is_retried(owner, model):
    run_id = await (await task_of(owner, step(model, "get_note", "lose"))).start()
    assert (await owner.run_in(run_id, "success"))["response_full"] == f"read lose {model.mark}"
    assert model.made == ["get_note"] * 2


async def test_a_tools_error_fails_its_step_and_resuming_repeats_no_earlier_write(owner, model):
    run = await (await task_of(owner, step(model, "add_note"), step(model, "get_error", "No such note."))).run()
    assert run["error"].startswith("Step 'step 2': the call to notes.get_error failed.")
    assert "No such note." in run["error"]
    await owner.run_in(await resumed(owner, run), "failed")
    assert model.made == ["add_note", "get_error", "get_error"]


async def test_a_call_is_not_made_with_a_missing_or_cut_value(owner, model):
    large = {"name": "large", "tool": "notes.get_bytes", "arguments": {"size": 110_000}}
    for steps, cause in (
        ([{"tool": "notes.add_note", "arguments": {"text": "{{ payload.absent }}"}}], "'text' is a required property"),
        ([large, step(model, "add_note", "{{ steps.large.result }}")], "max_result_bytes, so it cannot be quoted"),
        ([step(model, "get_note", output_schema=VERDICT), step(model, "add_note")], "does not fit output_schema"),
    ):
        run = await (await task_of(owner, *steps)).run()
        assert (run["state"], cause in run["error"]) == ("failed", True), run["error"]
    assert model.made == ["get_note"]


async def test_a_structured_result_that_was_left_out_does_not_pass_for_none(owner, model):
    found = {"name": "found", "tool": "notes.get_issues"}
    for steps in ([found, step(model, "add_note", when="steps.found.output.issues")], [found | {"output_schema": {}}]):
        run = await (await task_of(owner, *steps)).run()
        assert (run["state"], "max_result_bytes" in run["error"]) == ("failed", True), run["error"]


async def test_a_write_whose_result_is_lost_or_does_not_fit_can_be_got_past(owner, model):
    lost, unfit = (step(model, *each, output_schema=VERDICT) for each in (("add_note", "lose"), ("add_note", "next")))
    run = await (await task_of(owner, lost, unfit, step(model, "get_note"))).run()
    run = await owner.run_in(await resumed(owner, run, outcome="happened"), "failed")
    assert (run["reason"], "resuming the run goes on after it" in run["error"]) == ("invalid_output", True)
    run = await owner.run_in(await resumed(owner, run), "success")
    assert (run["output"], model.made) == (None, ["add_note", "add_note", "get_note"])


async def test_a_model_is_asked_to_repair_an_output_that_is_too_large(owner, model):
    model.plays(calls_tools(model.call("add_note")), completes(json.dumps(["x" * 140_000])), completes('["x"]'))
    run = await (await owner.create(**model.fields, output_schema={"type": "array"})).run()
    assert (run["state"], run["output"], model.made) == ("success", ["x"], ["add_note"])
    assert "over 128 KiB" in model.requests[-1]["messages"][-1]["content"]


async def test_a_scope_narrows_a_tool_servers_token_and_is_never_ignored(service, owner, model):
    model.plays(calls_tools(model.call("mine.get_note")), completes("Read."))
    scoped = {"dynamic_agent_id": "delegate", "scope": "repo:read"}
    asks = {"prompt": model.mark} | scoped
    task = await task_of(owner, asks, step(model, "mine.get_note", **scoped))
    await eventually(partial(last_ack, task), "its check, which asks for a token without a scope")
    run = await task.run()
    assert (run["state"], model.made) == ("success", ["get_note"] * 2), run["error"]
    exchanges = [form for form in service.agent.exchanges if form["requested_subject"] == owner.subject]
    assert "repo:read" in exchanges[-1]["scope"]

    for with_no_token in (step(model, "get_note", **scoped), asks | {"tools": ["notes.*"]}, asks | AGENT):
        run = await (await task_of(owner, with_no_token)).run()
        assert (run["state"], "no token exchange to narrow" in run["error"]) == ("failed", True)
    assert len(model.made) == 2


async def followed_up(owner, run, text):
    accepted = await owner.post(f"/runs/{run['run_id']}/follow-up", {"user_text": text})
    return await owner.finished(accepted["run_id"])


async def test_a_follow_up_gets_no_tool_that_was_behind_a_gate(owner, model):
    model.plays(completes("Nothing to do."))
    asks = {"prompt": model.mark, "tools": ["notes.add_note"]}
    for gated, decision in ((step(model, "add_note"), "reject"), (asks, "reject"), (asks, "approve")):
        run_id = await (await task_of(owner, gated | {"approval": True})).start()
        await owner.decide(await owner.approval_of(run_id), decision)
        follow_up = await followed_up(owner, await owner.finished(run_id), f"Add it anyway. {model.mark}")
        assert (follow_up["state"], model.offered) == ("success", [])


async def test_a_follow_up_is_shown_one_that_wrote_and_said_nothing(owner, model):
    model.plays(completes("Ready."), calls_tools(model.call("add_note")), refuses(400), completes("It is there."))
    run = await (await owner.create(**model.fields)).run()
    silent = await followed_up(owner, run, "Add it.")
    assert (silent["state"], silent["response_full"]) == ("failed", None)
    assert (await followed_up(owner, silent, "Try again."))["state"] == "success"
    assert (model.results, model.made) == (["added"], ["add_note"])


async def test_a_tasks_tools_hold_for_its_fallback(owner, model):
    model.plays([refuses(400), completes("Told.")])
    fallback = await owner.publish(model.mark)
    await (await owner.create(**model.fields, tools=["notes.get_note"], fallback=fallback)).run()
    await eventually(lambda: len(model.requests) == 2, "the fallback")
    assert model.offered == ["notes__get_note"]


async def test_grants_are_checked_at_save(owner, model):
    writes = await owner.publish(step(model, "add_note"))
    ungranted = {"name": "Plan", "steps": [{"name": "drop", "tool": "notes.drop_all"}]} | AGENT
    for cause, path, body in (
        ("does not grant agent 'note-taker' the tool notes.drop_all", "/playbooks", ungranted),
        ("does not grant agent 'agent-", "/tasks", task_body(playbook=writes)),
        ("read_only rules it out", "/tasks", task_body(playbook=writes, read_only=True, **AGENT)),
        ("tools leave out notes.add_note", "/tasks", task_body(playbook=writes, tools=["notes.get_*"], **AGENT)),
        ("tools leave out notes.add_note", "/tasks", task_body(fallback=writes, tools=["notes.get_*"], **AGENT)),
    ):
        reply = await owner.request("POST", path, body)
        assert (reply.status_code, cause in reply.json()["detail"]) == (400, True), reply.text


async def test_a_version_published_later_cannot_go_beyond_the_tasks_limits(owner, model):
    playbook = await owner.publish(step(model, "get_note"))
    task = await owner.create(playbook=playbook, read_only=True, **AGENT)
    await owner.call("PUT", f"/playbooks/{playbook}", {"name": "Plan", "steps": [step(model, "add_note", name="w")]})
    await owner.post(f"/playbooks/{playbook}/publish")
    run = await task.run()
    assert (run["state"], "has no tool" in run["error"], model.made) == ("failed", True, [])


async def test_the_tasks_check_holds_a_call_to_what_the_server_offers(owner):
    for call, words in (
        ({"tool": "notes.get_sum", "arguments": {"a": 1, "b": "{{ payload.b }}"}}, "notes.get_sum (read)"),
        ({"tool": "notes.get_nothing"}, "has no tool notes.get_nothing"),
        ({"tool": "notes.get_note", "arguments": {"txt": "a"}}, "Did you mean text?"),
        ({"tool": "notes.get_sum", "arguments": {"a": 1}}, "needs the argument 'b'"),
    ):
        task = await task_of(owner, call)
        ack = await eventually(partial(last_ack, task), "its check")
        assert words in ack["ack_detail"]
        assert (ack["ack_status"] == "ok") == words.endswith("(read)")


async def last_ack(task):
    ack = (await task.read())["last_ack"]
    return ack and ack["ack_status"] != "pending" and ack


async def test_half_a_surrogate_pair_in_the_payload_is_replaced(owner, model):
    task = await task_of(owner, {"tool": "notes.add_note", "arguments": {"text": "{{ payload.t }}"}}, trigger=GITHUB)
    await owner.run_in(await task.accept({"t": f"{model.mark} \ud83d"}), "success")
    assert [call.arguments for call in model.received] == [{"text": f"{model.mark} \ufffd"}]


async def test_an_agents_tools_are_listed_though_one_of_its_servers_is_broken(owner):
    found = await owner.get("/agents/half-broken/tools")
    assert ([each["name"] for each in found["tools"]], "absent" in found["failure"]) == (["notes.get_note"], True)
