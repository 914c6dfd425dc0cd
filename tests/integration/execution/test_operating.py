"""Temporal as an operator's tool. The commands are the ones in docs/how-to/operations.md."""

import asyncio
import base64
import json
import re
import shlex
from pathlib import Path

import pytest
from bson import Timestamp
from temporalio.api.sdk.v1 import WorkflowMetadata

from app.definitions.tasks.documents import read_task
from app.dev.servers import temporal_process
from app.runs.drafts import manual_run
from app.runs.storage.documents import run_fields
from tests.support import agent
from tests.support.agent import at_capacity, held, says
from tests.support.paths import ROOT
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually
from workflows.messages import RunIds
from workflows.task import HISTORY_LIMIT, VERSION

MANUAL_PAGE = (ROOT / "docs/how-to/operations.md").read_text()
HOURLY = {"type": "interval", "hours": 1}


@pytest.fixture(scope="module")
async def operate(service, tmp_path_factory):
    """Runs the documented `temporal` command that contains the given words."""
    program = (await temporal_process(tmp_path_factory.mktemp("cli"), port=0)).command[0]

    async def run(words, task):
        await task.synced()
        [line] = [each for each in re.findall(r"^temporal .*", MANUAL_PAGE, re.M) if words in each]
        arguments = shlex.split(line.replace("$TASK", task.id), comments=True)[1:]
        child = await asyncio.create_subprocess_exec(
            program, *arguments, env=service.env, stdout=asyncio.subprocess.PIPE
        )
        output, _ = await child.communicate()
        assert child.returncode == 0
        return output.decode()

    return run


async def test_a_workflow_shows_its_task_its_queue_and_its_current_run(owner, operate, gate):
    task = await owner.create(GITHUB, held(gate), name="Review [x](y)")
    first, *_ = [await task.accept() for _ in range(3)]

    async def status():
        [shown] = json.loads(await operate("--name status", task))["queryResult"]
        return shown if shown["queued"] == 2 and shown["current_runs"] else None

    assert (await eventually(status))["current_runs"] == [first]
    metadata = await task.workflow.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    assert metadata.current_details.splitlines() == [
        r"**Review \[x\]\(y\)** (enabled)",
        "",
        "- Trigger: webhook from github",
        "- Queued: 2",
        f"- Current run: {first}",
    ]


async def test_signals_run_pause_and_resume_a_task(owner, operate):
    task = await owner.create(GITHUB)
    await operate("--name run-now", task)
    await task.called()
    assert (await task.runs())[0]["trigger"] == "manual"

    async def paused():
        return (await task.read())["paused"]

    await operate("--name pause", task)
    assert "operator" in (await eventually(paused))["reason"]
    held_run = await task.accept()
    await task.edit(name="An edit does not end the pause")
    await owner.deployment.reconciled()
    assert (await owner.get(f"/runs/{held_run}"))["state"] == "queued"
    await operate("--name resume", task)
    await owner.run_in(held_run, "success")
    assert await paused() is None


async def test_a_schedule_can_be_triggered_and_its_pause_is_left_alone(owner, operate):
    task = await owner.create(HOURLY)

    async def shows(paused):
        shown = await task.read()
        return shown["schedule_paused"] is paused and (shown["next_run"] is None) is paused

    await operate("--pause", task)
    await eventually(lambda: shows(paused=True))
    await task.edit(trigger={"type": "interval", "hours": 2})
    await owner.deployment.reconciled()
    schedule = (await task.schedule.describe()).schedule
    assert (schedule.state.paused, schedule.spec.intervals[0].every.total_seconds()) == (True, 7200)

    await operate("schedule trigger", task)
    await task.called()
    await operate("--unpause", task)
    await eventually(lambda: shows(paused=False))
    assert [run["trigger"] for run in await task.runs()] == ["manual"]


async def test_a_schedules_pause_outlasts_the_schedule_but_not_the_trigger(owner, operate):
    task = await owner.create(HOURLY)

    async def shows(paused):
        return (await task.read())["schedule_paused"] is paused

    async def is_paused_in_temporal():
        await owner.deployment.reconciled()
        return (await task.schedule.describe()).schedule.state.paused

    await operate("--pause", task)
    await eventually(lambda: shows(paused=True))
    await task.edit(enabled=False)
    await owner.deployment.reconciled()
    await task.edit(enabled=True)
    assert await is_paused_in_temporal()

    await task.schedule.delete()  # as when Temporal loses its database
    assert await is_paused_in_temporal()
    assert await shows(paused=True)

    await task.edit(trigger=MANUAL)
    await eventually(lambda: shows(paused=False))


async def test_terminating_a_workflow_or_deleting_a_schedule_loses_nothing(owner, operate, gate):
    task = await owner.create(HOURLY, held(gate))
    runs = [await task.start() for _ in range(3)]
    await task.called()
    await operate("workflow terminate", task)
    await task.schedule.delete()
    gate.set()

    assert [(await owner.finished(run_id))["state"] for run_id in runs] == ["success"] * 3
    assert len(task.calls) == 3
    await owner.deployment.reconciled()
    assert (await task.schedule.describe()).info.next_action_times


async def test_history_stays_bounded_under_a_stream_of_signals_during_a_run(owner, gate):
    task = await owner.create(MANUAL, held(gate))
    run_id = await task.start()
    await task.called()
    first_execution = (await task.workflow.describe()).run_id
    while (described := await task.workflow.describe()).run_id == first_execution:
        assert described.history_length < 10 * HISTORY_LIMIT
        await asyncio.gather(*(task.workflow.signal("refresh") for _ in range(50)))
    gate.set()
    assert len((await owner.run_in(run_id, "success"))["attempts"]) == len(task.calls) == 1


def texts(value):
    """Every string in a history, with its payloads decoded."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from [base64.b64decode(child).decode()] if key == "data" and isinstance(child, str) else texts(child)
    elif isinstance(value, list):
        for child in value:
            yield from texts(child)
    else:
        yield str(value)


async def story(task):
    """What the Web UI shows of a task's history: messages, activities with their ends, and timers."""

    def value(payload):
        return json.loads(payload.data)

    await task.synced()
    told = []
    for event in (await task.workflow.fetch_history()).events:
        attributes = getattr(event, kind := event.WhichOneof("attributes"))
        match kind.removesuffix("_event_attributes"):
            case "workflow_execution_signaled" if attributes.input.payloads:
                told.append((attributes.signal_name, value(attributes.input.payloads[0])["run_ids"]))
            case "workflow_execution_update_accepted":
                update = attributes.accepted_request.input
                told.append((update.name, value(update.args.payloads[0])["run_ids"]))
            case "activity_task_scheduled":
                told.append((attributes.activity_type.name, value(event.user_metadata.summary)))
            case "activity_task_completed":
                result = value(attributes.result.payloads[0])
                told.append((result["action"], result["outcome"]))
            case "activity_task_failed":
                told.append((attributes.failure.application_failure_info.type, attributes.failure.message))
            case "timer_started":
                told.append(("timer", value(event.user_metadata.summary)))
    return told


async def told(task, *expected):
    """Waits for these in this order. A late signal may put others between them."""

    async def has_all():
        rest = iter(await story(task))
        return all(each in rest for each in expected)

    await eventually(has_all, f"the history to tell {expected}")


async def test_a_history_tells_of_each_step_and_attempt_and_how_it_ended(owner):
    playbook = await owner.publish("Plan.", {"prompt": "Act.", "approval": True})
    task = await owner.create(
        GITHUB, agent.breaks(), says("A plan."), agent.fails("No."), playbook=playbook, read_only=True
    )
    run = await task.accept()
    approval = await owner.approval_of(run)
    await told(task, ("delivery", [run]))
    await told(task, ("timer", f"approval: run {run}"))
    await owner.decide(approval, "approve")

    await told(
        task,
        ("start_playbook", f"step 1, attempt 1, run {run}"),
        ("outcome_unknown", f"call_agent, step 1, attempt 1, run {run}: to be retried (outcome_unknown)"),
        ("call_agent", f"step 1, attempt 2, run {run}"),
        ("call_agent", "next step"),
        ("request_approval", f"step 2, attempt 1, run {run}"),
        ("request_approval", "waiting_approval"),
        ("call_agent", f"step 2, attempt 1, run {run}"),
        ("agent_error", f"call_agent, step 2, attempt 1, run {run}: failed (agent_error)"),
    )
    await told(task, ("approved", [run]))


async def test_a_history_tells_what_people_did_to_a_run(owner, operate):
    task = await owner.create(MANUAL, playbook=await owner.publish({"prompt": "Act.", "approval": True}))
    run = await task.start()
    await owner.decide(await owner.approval_of(run), "reject")
    rejection = f"finalize, step 1, attempt 1, run {run}: failed (approval_rejected)"
    await told(task, ("finalize", f"step 1, attempt 1, run {run}"), ("approval_rejected", rejection))
    assert len((await owner.get(f"/runs/{run}"))["attempts"]) == 1

    await owner.post(f"/runs/{run}/resume")
    await told(task, ("request_approval", f"step 1, attempt 2, run {run}"))
    await owner.approval_of(run)
    await owner.post(f"/runs/{run}/cancel")
    await told(task, ("rejected", [run]), ("run_resumed", [run]), ("run_cancelled", [run]))
    assert rejection in await operate("workflow show", task)


async def test_a_history_tells_of_the_event_that_a_run_waited_for(owner):
    wait = {"wait_for": {"event_type": "done", "correlation": {"path": "id", "value": "1"}, "timeout_seconds": 600}}
    task = await owner.create(MANUAL, playbook=await owner.publish(wait, "Act."))
    run = await task.start()
    await told(task, ("timer", f"event: run {run}"))
    event = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/tests", "ce-type": "done"}
    await owner.call("POST", "/events", {"id": 1}, headers=event)
    await told(task, ("event_arrived", [run]))
    await told(task, ("check_event", f"step 1, attempt 1, run {run}"), ("check_event", "next step"))


async def test_a_history_links_debounced_runs_to_the_one_that_takes_their_place(owner):
    task = await owner.create(GITHUB | {"debounce": {"seconds": 3}})
    await asyncio.gather(*(task.accept() for _ in range(3)))
    await task.called()
    runs = await task.runs()
    [survivor] = [run["run_id"] for run in runs if not run["superseded_by"]]
    await told(task, ("debounce", "queued"), ("call_agent", f"step 1, attempt 1, run {survivor}"))

    history = await story(task)
    [link] = [text for kind, text in history if kind == "debounce" and text.startswith(f"run {survivor} supersedes ")]
    assert all(run["run_id"] in link for run in runs)
    assert (None, "unchanged") not in history


async def test_a_timer_is_named_for_what_its_run_waits_for(owner):
    wait = {"wait_for": {"event_type": "done", "correlation": {"path": "id", "value": "1"}, "timeout_seconds": 600}}
    tasks = {
        "backoff": await owner.create(GITHUB, agent.refuses(503, retry_after=600)),
        "debounce": await owner.create(GITHUB | {"debounce": {"seconds": 600}}),
        "event": await owner.create(GITHUB, playbook=await owner.publish(wait, "Act.")),
    }
    for reason, task in tasks.items():
        run = await task.accept()
        await told(task, ("timer", f"{reason}: run {run}"))
        await task.delete()


async def test_every_run_of_a_burst_is_named_in_a_delivery_and_they_share_signals(owner, gate):
    task = await owner.create(GITHUB, held(gate))
    runs = await asyncio.gather(*(task.accept() for _ in range(20)))

    async def deliveries():
        named = [run_ids for kind, run_ids in await story(task) if kind == "delivery"]
        return named if {run for each in named for run in each} == set(runs) else None

    assert len(await eventually(deliveries)) < len(runs)
    await task.delete()


async def test_histories_hold_no_content(owner, service, request):
    marker = "only-for-the-owner"
    replies = [at_capacity(), agent.fails(marker, after=marker), says(marker)]
    task = await owner.create(GITHUB, *replies, prompt=marker)
    await owner.run_in(await task.accept({"title": marker}), "failed")
    await task.workflow.signal("run-now")
    await task.called(3)
    await task.edit(trigger=HOURLY)
    await task.synced()
    await task.schedule.trigger()
    await task.called(4)
    await owner.finished((await task.runs())[-1]["run_id"])
    fire = (await task.schedule.describe()).info.recent_actions[0].action.workflow_id
    await task.delete()
    await task.workflow.result()

    finished = service.temporal.list_workflows("WorkflowType = 'Reconcile' AND ExecutionStatus = 'Completed'")
    workflows = {"task": task.workflow.id, "fire": fire, "reconcile": (await anext(finished)).id}
    histories = {
        name: (await service.temporal.get_workflow_handle(each).fetch_history()).to_json_dict()
        for name, each in workflows.items()
    }
    assert not [text for text in texts(histories) if marker in text or task.secret in text]

    if folder := request.config.getoption("--record-histories"):
        anonymous = re.sub(r'"\d+@[^"]*"', '"worker"', json.dumps(histories["task"], indent=1))
        anonymous = re.sub(r'(?<="stackTrace": )".*"', '""', anonymous)  # it has this machine's paths
        (Path(folder) / f"task.v{VERSION}.json").write_text(anonymous + "\n")


async def test_a_run_whose_signal_was_lost_is_not_overtaken_by_one_whose_signal_came(owner, service):
    task = await owner.create(MANUAL)
    await task.run()

    async def is_idle():
        return not (await task.workflow.query("status"))["current_runs"]

    await eventually(is_idle)
    stored = read_task(await task.stored())
    unsignalled, second = manual_run(stored, owner.email, inputs={"first": True}), manual_run(stored, owner.email)
    for order, run in enumerate([unsignalled, second]):
        place = {"_id": run.run_id, "position": Timestamp(0, 0), "inserted_ns": order}
        await service.database.autonomous_runs.insert_one(run_fields(run) | place)
    await task.workflow.execute_update("delivery", RunIds([second.run_id]))
    await owner.finished(second.run_id)
    assert ["first" in call.message for call in task.calls] == [False, True, False]
