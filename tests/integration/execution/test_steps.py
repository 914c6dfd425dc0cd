"""What steps can read, which of them run, and what they must answer."""

import json

from tests.support.agent import fails, says
from tests.support.events import emit, wait_step
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually

KIND = {"type": "object", "required": ["kind"], "properties": {"kind": {"enum": ["bug", "question"]}}}
CLASSIFY = {"name": "classify", "prompt": "Classify.", "output_schema": KIND}


def prompts(task):
    return [call.message.split("\n\n")[0] for call in task.calls]


def branch(kind, **fields):
    return {"name": kind, "when": f"steps.classify.output.kind == '{kind}'", "prompt": f"A {kind}."} | fields


async def test_each_kind_takes_its_own_step_and_the_others_ask_for_no_approval(owner):
    after = {"prompt": "[{{ steps.bug.result }}] [{{ steps.question.result }}] {{ steps.classify.output }}"}
    playbook = await owner.publish(CLASSIFY, branch("bug", approval=True), branch("question"), after)
    answers = says('Well:\n```json\n{"kind": "question", "$ref": 1e2}\n```'), says("Answered."), says("Done.")
    task = await owner.create(MANUAL, *answers, playbook=playbook)

    run = await task.run()
    assert (run["state"], run["approvals"], run["output"]) == ("success", [], {"kind": "question", "$ref": 100})
    assert prompts(task) == ["Classify.", "A question.", '[] [Answered.] {"kind": "question", "$ref": 100.0}']
    assert json.loads(task.calls[0].message.rpartition("\n")[2]) == KIND
    assert run["steps"][1]["skip_reason"].endswith('gave false; steps.classify.output.kind is "question".')
    assert [attempt["step"] for attempt in run["attempts"]] == [0, 2, 3]
    report = (await owner.request("GET", f"/runs/{run['run_id']}/report")).text
    assert all(words in report for words in ("Skipped because", "gave false", "Output"))


async def test_a_run_whose_last_step_is_skipped_answers_with_the_last_that_ran(owner):
    playbook = await owner.publish(CLASSIFY, branch("bug", output_schema=KIND))
    run = await (await owner.create(MANUAL, says('{"kind": "question"}'), playbook=playbook)).run()
    plain = await (await owner.create(MANUAL, says('{"kind": "question"}'))).run()
    assert (run["state"], run["output"]) == ("success", {"kind": "question"})
    assert (run["response_full"], run["events"]) == (plain["response_full"], plain["events"])


async def test_the_payload_chooses_the_steps_and_is_never_expanded(owner):
    steps = [
        {"when": "payload.action == 'closed'", "prompt": "Closed."},
        {
            "when": "payload.issue",
            "prompt": "{{ payload.issue.title }} {{ payload.issue.labels[*].name }} {{ run.id }}",
        },
    ]
    task = await owner.create(GITHUB, playbook=await owner.publish(*steps))
    body = {"action": "opened", "issue": {"title": "{{ run.id }}", "labels": [{"name": "bug"}]}}
    run = await owner.run_in(await task.accept(body), "success")
    assert task.calls[0].message.startswith(f'{{{{ run.id }}}} ["bug"] {run["run_id"]}\n\nContext:')
    assert (await owner.post(f"{task.path}/test", {"body": body}))["message"].startswith('{{ run.id }} ["bug"]')

    nothing = await owner.run_in(await task.accept({"action": "edited"}), "skipped")
    assert (nothing["reason"], len(task.calls)) == ("all_steps_skipped", 1)
    assert (await owner.post(f"{task.path}/test", {"body": {}}))["reason"] == nothing["error"]


async def test_braces_that_were_text_when_a_version_was_stored_stay_text(owner, service):
    playbook = await owner.publish({"name": "old", "prompt": "To be replaced."})
    text = r"{{ payload.a[0] }} \{{ payload.a[0] }} {{ previous.a | b }} {{ item.a[0] }} \{{ item[0] }}"
    steps = [{"name": "old", "prompt": text + r" \{{ inputs.a }}"}]
    database = service.database
    await database.autonomous_playbooks.update_one({"_id": playbook}, {"$set": {"draft.steps": steps}})
    await database.autonomous_playbook_versions.update_one(
        {"playbook_id": playbook}, {"$set": {"definition.steps": steps}}
    )
    task = await owner.create(GITHUB, playbook=playbook)
    await owner.run_in(await task.accept({"a": ["filled"]}), "success")

    await owner.call("PUT", f"/playbooks/{playbook}", await owner.get(f"/playbooks/{playbook}") | {"name": "Renamed"})
    await owner.post(f"/playbooks/{playbook}/publish")
    await owner.run_in(await task.accept({"a": ["filled again"]}), "success")
    assert prompts(task) == [text + " {{ inputs.a }}"] * 2


async def test_a_condition_can_read_the_event_that_a_step_waited_for(owner):
    event_type = f"built.{owner.subject}"
    wait = wait_step(event_type, "7", "id") | {"name": "build"}
    deploy = {"when": "steps.build.output.passed", "prompt": "Deploy {{ steps.build.output.id }}."}
    task = await owner.create(playbook=await owner.publish(wait, deploy))
    run_id = await task.start()
    await eventually(lambda: is_waiting(owner, run_id), "the wait")
    await emit(owner, event_type, {"id": 7, "passed": True})
    await owner.run_in(run_id, "success")
    assert prompts(task) == ["Deploy 7."]


async def is_waiting(owner, run_id):
    return (await owner.get(f"/runs/{run_id}"))["reason"] == "waiting_for_event"


async def test_a_condition_that_fails_or_runs_away_fails_its_step_and_keeps_what_was_done(owner):
    doubling = "payload" + " | [@, @]" * 40 + " | to_string(@)"
    for when, cause in (("length(payload.absent)", "length() needs"), (doubling, "The condition took")):
        playbook = await owner.publish("First.", {"when": when, "prompt": "Second."})
        task = await owner.create(GITHUB, says("Kept."), playbook=playbook)
        run = await owner.run_in(await task.accept(), "failed")
        assert (run["reason"], run["steps"][0]["result"], len(task.calls)) == ("cannot_run", "Kept.", 1)
        assert run["error"].startswith("Step 'step 2': ")
        assert cause in run["error"]


async def test_a_run_cannot_be_resumed_without_a_payload_that_a_later_step_reads(owner, service):
    for last, status in (("Last.", 202), ("{{ payload.action }}", 409)):
        playbook = await owner.publish("First.", "Second.", last)
        task = await owner.create(GITHUB, says("One."), fails("No."), says("Fine."), playbook=playbook)
        run_id = (await owner.run_in(await task.accept(), "failed"))["run_id"]
        expired = {"$set": {"context": None, "payload_expired": True}}
        await service.database.autonomous_runs.update_one({"_id": run_id}, expired)
        assert (await owner.request("POST", f"/runs/{run_id}/resume")).status_code == status


async def test_an_agent_whose_answer_does_not_fit_is_not_asked_again_until_a_person_says_so(owner):
    task = await owner.create(MANUAL, says('{"kind": "rant"}'), says('{"kind": "bug"}'), output_schema=KIND)
    run = await task.run()
    assert (run["state"], run["output"], run["response_full"]) == ("failed", None, '{"kind": "rant"}')
    assert "does not fit output_schema: at $.kind, 'rant' is not one of" in run["error"]
    assert (run["reason"], len(task.calls)) == ("invalid_output", 1)

    await owner.post(f"/runs/{run['run_id']}/resume")
    assert (await owner.run_in(run["run_id"], "success"))["output"] == {"kind": "bug"}
    kept = await owner.call("PUT", task.path, task_body(dynamic_agent_id=task.agent_id))  # as the CAIPE UI sends it
    assert kept["output_schema"] == KIND


async def test_an_answer_that_repeats_the_schema_is_no_output(owner):
    lenient = KIND | {"required": []}
    run = await (await owner.create(MANUAL, says(f"You asked for {json.dumps(lenient)}"), output_schema=lenient)).run()
    assert (run["state"], run["error"].endswith("it only repeats the schema.")) == ("failed", True)


async def test_an_output_that_is_too_large_fails_its_step(owner):
    run = await (await owner.create(MANUAL, says(json.dumps(["x" * 140_000])), output_schema={})).run()
    assert (run["state"], run["error"]) == ("failed", "The output is over 128 KiB.")


async def test_previous_moves_on_only_at_a_success_of_the_task_itself(owner):
    step = CLASSIFY | {"prompt": "{{ previous.output.kind }}|{{ previous.time }}|{{ run.time }}"}
    fallback = await owner.publish("Tell someone.")
    answers = says('{"kind": "bug"}'), fails("No."), says("Told."), says('{"kind": "question"}')
    task = await owner.create(MANUAL, *answers, playbook=await owner.publish(step), fallback=fallback)
    first, _ = await task.run(), await task.run()
    await task.called(3)
    last = await task.run()

    one, two, _, three = (prompt.split("|") for prompt in prompts(task))
    assert one[:2] == ["", ""]
    assert two[:2] == three[:2] == ["bug", one[2]]
    assert (last["previous"]["run_id"], last["previous"]["output"]) == (first["run_id"], {"kind": "bug"})


async def test_a_task_that_remembers_is_told_its_last_result(owner):
    task = await owner.create(MANUAL, says("Two alerts."), says("One more."), remember=True)
    await task.run()
    await task.run()
    assert task.calls[0].message == "Triage this.\n\nThis task has no earlier result."
    assert task.calls[1].message.endswith(":\nTwo alerts.")
    await task.edit(remember=False)
    assert ((await task.run())["previous"], task.calls[2].message) == (None, "Triage this.")


async def test_schemas_and_what_is_read_of_the_payload_are_checked_at_save(owner):
    playbook = await owner.publish("{{ payload.issue.titel }}")
    described = GITHUB | {"payload_schema": {"properties": {"issue": {"properties": {"title": {}}}}}}
    remote = CLASSIFY | {"output_schema": {"$ref": "other.json"}}
    for cause, path, body in (
        ("Did you mean title?", "/tasks", task_body(described, playbook=playbook)),
        ("output_schema: at $.type", "/tasks", task_body(output_schema={"type": "text"})),
        ("Give it to a step", "/tasks", task_body(playbook=playbook, output_schema=KIND)),
        ("previous.result", "/tasks", task_body(playbook=playbook, remember=True)),
        ("steps.0.output_schema: each $ref", "/playbooks", {"name": "Plan", "steps": [remote]}),
    ):
        reply = await owner.request("POST", path, body)
        assert (reply.is_client_error, cause in reply.json()["detail"]) == (True, True), reply.text
