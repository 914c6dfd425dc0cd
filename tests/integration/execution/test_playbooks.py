"""Playbooks: versions, inputs, steps and fallbacks."""

import json

import pytest

from app.definitions.playbooks.models import PlaybookRef
from app.runs.machine.steps import LARGEST_STEP_RESULT_BYTES
from tests.support.agent import DONE, breaks, fails, held, revoked, says, streams, tool_end, tool_start
from tests.support.events import emit, wait_step
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually


def messages(task):
    return [call.message for call in task.calls]


async def test_a_task_pins_a_version_or_takes_the_latest_when_each_run_starts(owner, gate):
    playbook = await owner.publish("One.")
    pinned = await owner.create(playbook={"id": playbook, "version": 1})
    latest = await owner.create(MANUAL, held(gate), playbook={"id": playbook})
    under_way, queued = await latest.start(), await latest.start()
    await latest.called()

    draft = await owner.get(f"/playbooks/{playbook}")
    draft["steps"][0]["prompt"] = "Two."
    await owner.call("PUT", f"/playbooks/{playbook}", draft)
    assert [(await owner.post(f"/playbooks/{playbook}/publish"))["version"] for _ in range(2)] == [2, 2]
    gate.set()

    runs = [await owner.finished(under_way), await owner.finished(queued), await pinned.run()]
    assert [run["playbook"]["version"] for run in runs] == [1, 2, 1]
    assert (messages(latest), messages(pinned)) == (["One.", "Two."], ["One."])
    assert (await owner.get(f"/playbooks/{playbook}/versions/1"))["steps"][0]["prompt"] == "One."
    assert [each["version"] for each in await owner.get(f"/playbooks/{playbook}/versions")] == [2, 1]

    kept = await owner.call("PUT", pinned.path, task_body(dynamic_agent_id=pinned.agent_id))  # as the CAIPE UI sends it
    assert kept["playbook"] == {"id": playbook, "version": 1}
    assert (await pinned.edit(playbook={"id": playbook}))["playbook"]["version"] is None


async def test_inputs_and_results_are_substituted_once(owner):
    inputs = {"a": {"required": True}, "b": {"default": [1, "é"]}, "c": {}}
    steps = [
        "{{ inputs.a }} {{inputs.b}} [{{ inputs.c }}]",
        r"Got {{ steps.step 1.result }} \{{ inputs.a }} {{ .Values.x }}",
    ]
    playbook = await owner.publish(*steps, inputs=inputs)
    task = await owner.create(
        MANUAL, says(r"{{ inputs.a }} \1"), says("Done."), playbook=playbook, inputs={"a": "from the task"}
    )

    run = await task.run({"inputs": {"a": "{{ inputs.b }}"}})
    assert messages(task) == ['{{ inputs.b }} [1, "é"] []', r"Got {{ inputs.a }} \1 {{ inputs.a }} {{ .Values.x }}"]
    assert (run["state"], run["response_full"], run["inputs"]) == (
        "success",
        "Done.",
        {"a": "{{ inputs.b }}", "b": [1, "é"]},
    )
    assert len({call.body["conversation_id"] for call in task.calls}) == 2
    await task.run()
    assert messages(task)[2].startswith("from the task")


async def test_an_ordinary_prompt_is_sent_unchanged(owner):
    task = await owner.create(prompt=r"Explain {{ inputs.x }} and \{{ y }}.")
    await task.run()
    await task.run({"inputs": {"x": 1}})
    assert messages(task) == [
        r"Explain {{ inputs.x }} and \{{ y }}.",
        'Explain {{ inputs.x }} and \\{{ y }}.\n\nInputs:\n{\n  "x": 1\n}',
    ]


async def test_the_first_step_gets_the_delivery(owner):
    task = await owner.create(GITHUB, playbook=await owner.publish("First.", "Second."))
    run = await owner.run_in(await task.accept(), "success")
    assert [message.split("\n{")[0] for message in messages(task)] == ["First.\n\nContext:", "Second."]
    assert (run["trigger"], run["trigger_id"]) == ("webhook", task.id)


async def test_inputs_are_checked_when_a_task_is_saved_or_started(owner):
    playbook = await owner.publish("{{ inputs.a }}", inputs={"a": {"required": True}})
    task = await owner.create(playbook=playbook)
    refusals = {
        "needs the input 'a'": [("/tasks", task_body(GITHUB, playbook=playbook)), (f"{task.path}/run", None)],
        "no input 'typo'": [
            ("/tasks", task_body(playbook=playbook, inputs={"typo": 1})),
            (f"{task.path}/run", {"inputs": {"typo": 1}}),
        ],
        "has no agent": [("/tasks", task_body(playbook=playbook, dynamic_agent_id=None))],
        "no published version 2": [("/tasks", task_body(playbook={"id": playbook, "version": 2}))],
        "a failed run cannot give": [("/tasks", task_body(fallback=playbook))],
        "at most 65536 bytes": [(f"{task.path}/run", {"inputs": {"a": "x" * 70_000}})],
    }
    for cause, requests in refusals.items():
        for path, body in requests:
            reply = await owner.request("POST", path, body)
            assert (reply.is_client_error, cause in reply.json()["detail"]) == (True, True), reply.text
    assert await task.runs() == []


GO = {"name": "a", "prompt": "Go."}


@pytest.mark.parametrize(
    ("steps", "field", "cause"),
    [
        ([GO] * 21, ["steps"], "at most 20"),
        ([GO | {"aproval": True}], ["steps", 0, "aproval"], "Did you mean approval?"),
        ([GO | {"dynamic_agent_id": ["x", "y"]}], ["steps", 0, "dynamic_agent_id"], "text"),
        ([GO | {"scope": "admin"}], ["steps", 0, "scope"], "does not allow the scope 'admin'"),
    ],
    ids=range(4),
)
async def test_a_draft_that_is_wrong_is_refused_with_the_field_and_the_reason(owner, steps, field, cause):
    (error,) = (await owner.request("POST", "/playbooks", {"name": "Bad", "steps": steps})).json()["errors"]
    assert (error["field"], cause in error["message"]) == (field, True), error
    assert await owner.get("/playbooks") == []


@pytest.mark.parametrize(
    ("steps", "fields"),
    [
        ([], ["steps"]),
        ([{}], ["steps.0.name", "steps.0.prompt"]),
        ([GO, GO], ["steps.1.name"]),
        ([GO | {"name": "{a}"}], ["steps.0.name"]),
        ([GO | {"prompt": "{{ inputs.absent }}"}], ["steps.0.prompt"]),
        ([{"name": "b", "prompt": "{{ steps.a.result }}"}, GO], ["steps.0.prompt"]),
        ([GO | {"approval": {"message": "{{ what }}"}}], ["steps.0.approval.message"]),
        (
            [GO | {"wait_for": {"event_type": "done", "correlation": {"path": "id"}}}],
            ["steps.0.wait_for.correlation.value", "steps.0.wait_for.timeout_seconds", "steps.0.prompt"],
        ),
    ],
    ids=range(8),
)
async def test_an_unfinished_draft_is_saved_but_not_published(owner, steps, fields):
    saved = await owner.post("/playbooks", {"name": "Begun", "steps": steps})
    path = f"/playbooks/{saved['id']}"
    assert await owner.get("/playbooks") == [saved]
    assert [".".join(map(str, each["field"])) for each in saved["problems"]] == fields
    for method, action in (("GET", "check"), ("POST", "publish")):
        reply = await owner.request(method, f"{path}/{action}")
        assert (reply.status_code, reply.json()["errors"]) == (422, saved["problems"])

    assert (await owner.call("PUT", path, saved | {"steps": [GO]}))["problems"] == []
    assert (await owner.post(f"{path}/publish"))["version"] == 1


async def test_a_draft_says_whether_it_differs_from_what_is_published(owner):
    async def differs():
        return [each["unpublished_changes"] for each in (await owner.get(path), *await owner.get("/playbooks"))]

    path = f"/playbooks/{await owner.publish('Go.')}"
    published = await owner.get(path)
    assert await differs() == [False, False]
    await owner.call("PUT", path, published | {"steps": [{}]})
    assert await differs() == [True, True]
    await owner.call("PUT", path, published)
    assert await differs() == [False, False]


async def test_publishing_says_beforehand_and_afterwards_which_tasks_it_breaks(owner):
    playbook = await owner.publish("Go.", dynamic_agent_id="its-own", inputs={"old": {}})
    path = f"/playbooks/{playbook}"
    reasons = {
        (await owner.create(GITHUB, playbook=playbook)).id: "needs the input 'new'",
        (await owner.create(playbook=playbook, inputs={"old": 1})).id: "declares no input 'old'",
        (await owner.create(playbook=playbook, dynamic_agent_id=None)).id: "has no agent",
        (await owner.create(fallback=playbook)).id: "a failed run cannot give",
        (await owner.create(playbook=await owner.publish("Try.", fallback=playbook))).id: "a failed run cannot give",
    }
    await owner.create(GITHUB, playbook={"id": playbook, "version": 1})
    await owner.create(MANUAL, playbook=playbook)  # whoever starts it gives the input
    assert await owner.get(f"{path}/check") == {"breaks": [], "waits": []}

    await owner.call("PUT", path, {"name": "Next", "inputs": {"new": {"required": True}}, "steps": [GO]})
    breaks = (await owner.get(f"{path}/check"))["breaks"]
    assert {each["task_id"] for each in breaks} == reasons.keys()
    assert all(reasons[each["task_id"]] in each["reason"] for each in breaks)
    assert (await owner.get(path))["latest_version"] == 1
    assert (await owner.post(f"{path}/publish"))["breaks"] == breaks


async def test_a_playbook_is_its_owners_alone(owner, admin, service):
    playbook, stranger = await owner.publish("Go."), service.user()
    path = f"/playbooks/{playbook}"
    for method, suffix in [
        ("GET", ""),
        ("DELETE", ""),
        ("POST", "/publish"),
        ("GET", "/versions"),
        ("GET", "/versions/1"),
    ]:
        assert (await stranger.request(method, path + suffix)).status_code == 403
    assert await stranger.get("/playbooks") == []
    assert (await stranger.request("POST", "/tasks", task_body(playbook=playbook))).status_code == 400


async def test_a_task_that_is_handed_over_takes_copies_which_the_last_owner_cannot_change(owner, admin, service):
    playbook, heir = await owner.publish("Go.", fallback=await owner.publish("Tell someone.")), service.user()
    task = await owner.create(GITHUB, says("Gone."), fails("No."), says("Told."), playbook=playbook)
    await owner.post(f"{task.path}/pause")
    queued = await task.accept()
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    await owner.call("PUT", f"/playbooks/{playbook}", {"name": "Changed", "steps": [{"name": "a", "prompt": "Mine."}]})
    await owner.post(f"/playbooks/{playbook}/publish")

    await heir.post(f"{task.path}/resume")
    await heir.run_in(queued, "success")
    await task.accept()
    await task.called(3)
    assert [(call.message.split("\n")[0], call.subject) for call in task.calls] == [
        (prompt, heir.subject) for prompt in ("Go.", "Go.", "Tell someone.")
    ]


async def test_a_playbook_in_use_cannot_be_deleted(owner):
    fallback = await owner.publish("Tell someone.")
    playbook = await owner.publish("Go.", fallback=fallback)
    task = await owner.create(playbook=playbook)
    for used, user in ((playbook, task.id), (fallback, playbook)):
        reply = await owner.request("DELETE", f"/playbooks/{used}")
        assert (reply.status_code, user in reply.json()["detail"]) == (409, True)
    await task.delete()
    for each in (playbook, fallback):
        await owner.call("DELETE", f"/playbooks/{each}")
    assert await owner.get("/playbooks") == []


async def test_a_revocation_between_steps_holds(owner, service):
    task = await owner.create(MANUAL, says("One."), revoked(), playbook=await owner.publish("1", "2", "3"))
    run = await task.run()
    assert (run["reason"], run["step"], len(task.calls)) == ("access_revoked", 1, 2)
    assert len({call.headers["Authorization"] for call in task.calls}) == 2

    async def disabled():
        return not (await task.read())["enabled"]

    await eventually(disabled)


async def test_a_step_can_be_read_only_and_can_narrow_its_token(owner):
    playbook = await owner.publish({"prompt": "Look.", "read_only": True, "scope": "repo:read"}, "Act.")
    task = await owner.create(MANUAL, breaks(), says("Seen."), breaks(), playbook=playbook)
    run = await task.run()
    assert [(each["step"], each["state"]) for each in run["attempts"]] == [
        (0, "failed"),
        (0, "success"),
        (1, "needs_review"),
    ]
    assert [call.claims["scope"] for call in task.calls] == ["repo:read", "repo:read", None]
    assert len({call.claims["jti"] for call in task.calls}) == 3


async def test_a_prompt_that_grows_too_long_fails_the_run_before_the_call(owner):
    playbook = await owner.publish("Write.", "{{ steps.step 1.result }}" * 5)
    task = await owner.create(MANUAL, says("x" * 120_000), playbook=playbook)
    run = await task.run()
    assert (run["reason"], "step 2" in run["error"], len(task.calls)) == ("cannot_run", True, 1)


async def test_a_plain_tasks_fallback_runs_once_and_a_failed_fallback_starts_none(owner):
    prompt = (
        "{{ inputs.deadLetteredWorkflowId }} {{ inputs.deadLetteredWorkflowInstanceId }}: {{ inputs.failureReason }}"
    )
    fallback = await owner.publish(prompt, fallback=await owner.publish("Never."))
    task = await owner.create(MANUAL, fails("Broken."), fallback=fallback)
    failed = await task.run()
    await task.called(2)
    assert messages(task)[1] == f"{task.id} {failed['run_id']}: {failed['error']}"

    await owner.post(f"/runs/{failed['run_id']}/resume")
    await task.called(3)
    await task.edit(fallback=None)
    await task.run()  # anything that the failures had started would be ahead of this
    assert [(run["trigger"], run["trigger_id"], run["state"]) for run in await task.runs()] == [
        ("manual", None, "failed"),
        ("fallback", failed["run_id"], "failed"),
        ("manual", None, "failed"),
    ]


async def test_a_value_that_looks_like_a_database_reference_stays_data(owner):
    schema = {"$id": "https://example.com/a", "$ref": "#/$defs/a", "$defs": {"a": {"$ref": "b", "$id": 1}}}
    playbook = await owner.publish("{{ inputs.a }}", inputs={"a": {"default": schema}})
    plain = await owner.create(inputs={"a": schema})
    edited = await plain.edit(name="Edited")
    assert edited["inputs"] == (await plain.run())["inputs"] == {"a": schema}

    planned = await owner.create(playbook=playbook)
    await planned.run()
    assert json.loads(messages(planned)[0]) == schema


async def test_an_input_that_is_null_has_not_been_given(owner):
    inputs = {"needed": {"required": True}, "usual": {"default": "staging"}}
    playbook = await owner.publish("{{ inputs.needed }} in {{ inputs.usual }}", inputs=inputs)
    nulls = dict.fromkeys(inputs)
    task = await owner.create(playbook=playbook, inputs=nulls)
    for path, body in [("/tasks", task_body(GITHUB, playbook=playbook, inputs=nulls)), (f"{task.path}/run", None)]:
        assert "needs the input 'needed'" in (await owner.request("POST", path, body)).json()["detail"]
    await task.run({"inputs": {"needed": "shop"}})
    await task.edit(inputs={"needed": "cart"})
    await task.run({"inputs": nulls})
    assert messages(task) == ["shop in staging", "cart in staging"]


async def test_a_read_only_task_repeats_its_playbooks_steps_but_not_its_fallbacks(owner):
    playbook = await owner.publish("Look.", fallback=await owner.publish("Tell someone."))
    task = await owner.create(MANUAL, breaks(), fails("No."), breaks(), playbook=playbook, read_only=True)
    await task.start()
    await task.called(3)
    await owner.run_in((await task.runs())[-1]["run_id"], "needs_review")
    assert messages(task) == ["Look.", "Look.", "Tell someone."]


@pytest.mark.parametrize("whose", ["task", "playbook"])
async def test_a_run_that_is_under_way_at_a_hand_over_still_has_its_fallback(owner, admin, service, gate, whose):
    fallback, heir = {"fallback": await owner.publish("Tell someone.")}, service.user()
    fields = fallback if whose == "task" else {"playbook": await owner.publish("Go.", **fallback)}
    task = await owner.create(MANUAL, held(gate, fails("No.")), says("Told."), **fields)
    await task.start()
    await task.called()
    await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    gate.set()
    told = (await task.called(2))[1]
    assert (told.message, told.subject) == ("Tell someone.", heir.subject)


async def test_an_old_version_keeps_its_fallback_from_deletion_only_while_a_task_pins_it(owner):
    fallback = await owner.publish("Tell someone.")
    playbook = await owner.publish("Go.", fallback=fallback)
    task = await owner.create(playbook={"id": playbook, "version": 1})
    await owner.call("PUT", f"/playbooks/{playbook}", await owner.get(f"/playbooks/{playbook}") | {"fallback": None})
    await owner.post(f"/playbooks/{playbook}/publish")
    assert (await owner.request("DELETE", f"/playbooks/{fallback}")).status_code == 409
    await task.edit(playbook=playbook)
    await owner.call("DELETE", f"/playbooks/{fallback}")


@pytest.mark.parametrize(("reply", "state"), [(breaks(), "needs_review"), (fails("No."), "failed")])
async def test_a_new_owner_gets_the_runs_in_review_and_those_they_resume(owner, admin, service, reply, state):
    task, heir = (
        await owner.create(MANUAL, reply, says("Done."), says("Done."), fallback=await owner.publish("Tell.")),
        service.user(),
    )
    run_id = (await owner.run_in(await task.start(), state))["run_id"]
    handed = await admin.call("PUT", f"{task.path}/owner", {"owner_id": heir.email, "owner_sub": heir.subject})
    await task.synced()
    assert not await owner.get("/runs", state="needs_review")
    assert len(await heir.get("/runs", state="needs_review")) == (state == "needs_review")

    assert (await heir.post(f"/runs/{run_id}/resume"))["owner_id"] == heir.email
    await heir.run_in(run_id, "success")
    stored = await service.database.autonomous_runs.find_one({"_id": run_id})
    assert PlaybookRef(**stored["fallback"]) == PlaybookRef(**handed["fallback"])


async def test_a_step_that_only_used_tools_gives_later_steps_no_placeholder(owner):
    silent = streams(tool_start("merge", "c1"), tool_end("c1", result="merged"), DONE)
    playbook = await owner.publish("Merge.", "Apply [{{ steps.step 1.result }}]")
    task = await owner.create(MANUAL, silent, says("Done."), playbook=playbook)
    assert (await task.run())["state"] == "success"
    assert messages(task) == ["Merge.", "Apply []"]


@pytest.mark.parametrize(("extra", "state"), [(0, "success"), (1, "failed")])
async def test_no_step_acts_on_a_result_that_was_cut(owner, extra, state):
    plan = "x" * (LARGEST_STEP_RESULT_BYTES + extra)
    playbook = await owner.publish("Plan.", "Wait.", "{{ steps.step 1.result }}")
    task = await owner.create(MANUAL, says(plan), says("Done."), playbook=playbook)
    run = await task.run()
    assert (run["state"], messages(task)[2:]) == (state, [plan] if state == "success" else [])
    assert state == "success" or "'step 1' is over 128 KiB" in run["error"]
    assert (await owner.get(f"/runs/{run['run_id']}/calls"))[0]["result"] == plan


async def test_an_event_that_comes_while_a_run_has_failed_is_there_when_it_is_resumed(owner):
    playbook = await owner.publish("Ask.", wait_step("review.done", "41"))
    task = await owner.create(MANUAL, fails("No."), says("Asked."), playbook=playbook)
    run_id = (await task.run())["run_id"]
    runs = owner.deployment.database.autonomous_runs
    await eventually(lambda: runs.find_one({"_id": run_id, "in_line": False}), "the run to leave its queue")
    await emit(owner, "review.done", {"review": {"id": 41}})
    await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "success")


async def test_a_run_says_who_resumed_it_after_it_has_gone_on_to_other_steps(owner):
    task = await owner.create(MANUAL, fails("No."), says("Done."), playbook=await owner.publish("One.", "Two."))
    run_id = (await task.run())["run_id"]
    await owner.post(f"/runs/{run_id}/resume")
    run = await owner.run_in(run_id, "success")
    assert run["resumed_by"] == owner.email
    assert [attempt["requested_by"] for attempt in run["attempts"]] == [None, owner.email, None]
