import jwt

from tests.support.agent import refuses, streams
from tests.support.deployment import deploy
from tests.support.named_agents import MODEL_KEY
from tests.support.scripted import END, completes, delta
from tests.support.waiting import eventually


async def follow_up(task, run, text):
    accepted = await task.owner.post(f"{task.path}/runs/{run['run_id']}/follow-up", {"user_text": text})
    return await task.owner.finished(accepted["run_id"])


def authorization(turn):
    return turn.call_context.state["headers"].get("authorization")


async def test_a_caller_sees_only_the_agents_open_to_them(service, owner):
    assert await owner.get("/agents") == [
        {"id": "sdk-agent", "protocol": "a2a", "description": "Reviews", "tools": {}},
        {"id": "chat-model", "protocol": "openai", "description": "", "tools": {}},
    ]
    assert (await service.user("lead").get("/agents"))[-1]["id"] == "reserved"


async def test_an_owner_who_is_not_allowed_never_reaches_the_agent(owner, named_agents):
    before = len(named_agents.a2a.turns)
    task = await owner.create(dynamic_agent_id="reserved")

    async def acknowledged():
        return (await task.read())["last_ack"]

    async def disabled():
        return not (await task.read())["enabled"]

    assert "does not allow" in (await eventually(acknowledged, "the probe"))["ack_detail"]
    assert (await task.run())["reason"] == "access_revoked"
    await eventually(disabled, "the task to be disabled")
    assert len(named_agents.a2a.turns) == before


async def test_an_owners_token_goes_only_to_the_agent_that_is_to_have_it(service, named_agents):
    lead = service.user("lead")
    for name in ("sdk-agent", "reserved"):
        assert (await (await lead.create(dynamic_agent_id=name)).run())["state"] == "success"
    without, with_token = map(authorization, named_agents.a2a.turns[-2:])
    assert without is None
    assert jwt.decode(with_token.removeprefix("Bearer "), options={"verify_signature": False})["sub"] == lead.subject
    asked_for = {form["audience"] for form in service.agent.exchanges if form["requested_subject"] == lead.subject}
    assert asked_for == {"reserved"}


async def test_an_a2a_question_is_answered_in_its_task_and_followed_up_in_its_context(owner, named_agents):
    task = await owner.create(dynamic_agent_id="sdk-agent", prompt="ask")
    run_id = await task.start()
    approval = await owner.approval_of(run_id)
    assert approval["message"] == "Which branch?"
    await owner.decide(approval, "approve", values={"answer": "main"})
    run = await owner.finished(run_id)
    assert (run["state"], run["response_full"], len(run["attempts"])) == ("success", "Heard: main", 1)

    await task.edit(prompt="review")
    assert (await follow_up(task, run, "And now?"))["state"] == "success"
    asked, answered, followed = named_agents.a2a.turns[-3:]
    assert asked.task_id == answered.task_id != followed.task_id
    assert asked.context_id == followed.context_id


async def test_an_a2a_agent_is_held_to_an_output_schema_and_is_not_asked_again(owner, named_agents):
    before, runs = len(named_agents.a2a.turns), []
    for name in ("ok", "verdict"):
        schema = {"type": "object", "required": [name]}
        runs.append(
            await (await owner.create(dynamic_agent_id="sdk-agent", prompt="review", output_schema=schema)).run()
        )
    assert [(run["output"], run["reason"]) for run in runs] == [({"ok": True}, None), (None, "invalid_output")]
    assert len(named_agents.a2a.turns) == before + 2


async def test_cancelling_a_run_cancels_its_a2a_task(service, owner, named_agents):
    run_id = await (await owner.create(dynamic_agent_id="sdk-agent", prompt="hang")).start()
    await eventually(lambda: service.database.autonomous_live_output.find_one({"run_id": run_id}), "output")
    await owner.post(f"/runs/{run_id}/cancel")
    assert (await owner.finished(run_id))["state"] == "cancelled"
    assert named_agents.a2a.turns[-1].task_id in named_agents.a2a.cancelled


async def test_a_model_is_waited_for_while_busy_and_tried_again_after_a_fault(owner, named_agents):
    replies = [*[refuses(429, retry_after=0)] * 2, refuses(529), refuses(500), completes("<think>Hm.</think>", "Safe.")]
    named_agents.model.script("/v1/chat/completions", *replies)
    run = await (await owner.create(dynamic_agent_id="chat-model")).run()
    assert (run["state"], run["response_full"], len(run["attempts"])) == ("success", "Safe.", 2)


async def test_a_model_is_told_the_time_of_a_timed_task(owner, named_agents):
    named_agents.model.script("/v1/chat/completions", completes("Noted."))
    task = await owner.create({"type": "interval", "hours": 1}, dynamic_agent_id="chat-model", prompt="Report.")
    await task.run()
    assert named_agents.model.posted[-1].body["messages"][0]["content"].startswith("Report.\n\nIt is now ")
    await task.delete()


async def test_a_models_failure_reaches_the_run_with_the_hosts_reason(owner, named_agents):
    spent = refuses(429, {"error": {"code": "insufficient_quota", "message": f"{MODEL_KEY} has no credit."}})
    named_agents.model.script("/v1/chat/completions", spent, streams(delta(content="Deploy"), delta("repetition"), END))
    task = await owner.create(dynamic_agent_id="chat-model")
    first, second = await task.run(), await task.run()
    assert (first["state"], len(first["attempts"])) == ("failed", 1)
    assert first["error"] == "Agent 'chat-model' answered HTTP 429. [token] has no credit."
    assert (second["state"], second["response_full"]) == ("failed", "Deploy")
    assert "repetition" in second["error"]


async def test_a_follow_up_brings_a_model_the_conversation_and_no_other_run(service, owner, named_agents):
    named_agents.model.script("/v1/chat/completions", *map(completes, ["One.", "Other.", "Two.", "Three."]))
    task = await owner.create(dynamic_agent_id="chat-model", prompt="Count.")
    first = await task.run()
    await task.run()
    last = await follow_up(task, await follow_up(task, first, "Go on."), "Once more.")
    assert last["response_full"] == "Three."
    request = named_agents.model.posted[-1]
    assert [(each["role"], each["content"].splitlines()[-1]) for each in request.body["messages"]] == [
        *[("user", "Count."), ("assistant", "One.")],
        *[("user", "Go on."), ("assistant", "Two.")],
        ("user", "Once more."),
    ]
    assert request.headers["Authorization"] == f"Bearer {MODEL_KEY}"
    assert MODEL_KEY not in service.logs()


async def test_a_queued_follow_up_to_a_named_agent_shows_what_will_be_sent(owner):
    task = await owner.create(dynamic_agent_id="sdk-agent", prompt="review")
    run = await task.run()
    await owner.post(f"{task.path}/pause")
    accepted = await owner.post(f"{task.path}/runs/{run['run_id']}/follow-up", {"user_text": "And now?"})
    assert (await owner.get(f"/runs/{accepted['run_id']}"))["request_prompt"] == "And now?"


async def test_an_a2a_task_that_outlasts_a_workers_drain_is_seen_through_by_another(servers, named_agents, tmp_path):
    async with deploy(servers, tmp_path, **named_agents.settings) as service:
        owner, agent = service.user(), named_agents.a2a
        agent.go_on.clear()
        run_id = await (await owner.create(dynamic_agent_id="sdk-agent", prompt="wait")).start()
        await eventually(lambda: service.database.autonomous_live_output.find_one({"run_id": run_id}), "output")
        turns = len(agent.turns)

        await service.workers[0].stop()
        agent.go_on.set()
        await service.add_worker()

        run = await owner.finished(run_id)
        assert (run["state"], run["response_full"], len(run["attempts"])) == ("success", "Waited.", 1)
        assert (len(agent.turns), agent.turns[-1].task_id in agent.cancelled) == (turns, False)
