"""Temporal as an operator's tool. The commands are the ones in docs/operations.md."""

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
from app.runs.signals.signaller import BURST_SECONDS
from app.runs.storage.documents import run_fields
from tests.support import agent
from tests.support.agent import at_capacity, held, says
from tests.support.paths import ROOT
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually
from workflows.task import HISTORY_LIMIT, VERSION

MANUAL_PAGE = (ROOT / "docs/operations.md").read_text()
HOURLY = {"type": "interval", "hours": 1}


@pytest.fixture(scope="module")
async def operate(service, tmp_path_factory):
    """Runs the documented `temporal` command that contains the given words."""
    program = (await temporal_process(tmp_path_factory.mktemp("cli"), port=0)).command[0]

    async def run(words, task):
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


async def test_histories_show_each_attempt_and_no_content(owner, service, request):
    marker = "only-for-the-owner"
    replies = [at_capacity(), agent.fails(marker, after=marker), says(marker)]
    task = await owner.create(GITHUB, *replies, prompt=marker)
    failed = await task.accept({"title": marker})
    await owner.run_in(failed, "failed")
    await task.workflow.signal("run-now")
    await task.called(3)
    await task.edit(trigger=HOURLY)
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
    activities = [event for event in histories["task"]["events"] if "activityTaskScheduledEventAttributes" in event]
    summaries = [json.loads(base64.b64decode(each["userMetadata"]["summary"]["data"])) for each in activities]
    assert summaries[:2] == [f"run {failed}, step 1, attempt 1"] * 2

    if folder := request.config.getoption("--record-histories"):
        anonymous = re.sub(r'"\d+@[^"]*"', '"worker"', json.dumps(histories["task"], indent=1))
        (Path(folder) / f"task.v{VERSION}.json").write_text(anonymous + "\n")


async def test_a_run_whose_signal_was_lost_is_not_overtaken_by_one_whose_signal_came(owner, service):
    task = await owner.create(MANUAL)
    await task.run()
    stored = read_task(await task.stored())
    unsignalled = manual_run(stored, owner.email, inputs={"first": True})
    placed = {"_id": unsignalled.run_id, "position": Timestamp(0, 0)}
    await service.database.autonomous_runs.insert_one(run_fields(unsignalled) | placed)
    await asyncio.sleep(BURST_SECONDS)  # so that the next signal names its run
    await task.run()
    assert ["first" in call.message for call in task.calls] == [False, True, False]
