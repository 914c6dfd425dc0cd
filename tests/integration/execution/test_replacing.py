"""An upgrade finds workflows that 0.1.0 started. The tests play its worker, with the commands that it recorded."""

import asyncio
import re
import shlex

import pytest
from temporalio.api.command.v1 import Command as WorkerCommand
from temporalio.api.enums.v1 import CommandType
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest, RespondWorkflowTaskCompletedRequest
from temporalio.common import WorkflowIDConflictPolicy

from app.control.temporal.replacement import Replacer
from app.dev.servers import temporal_process
from app.runs.signals.task_workflows import TaskWorkflows
from tests.support.histories import saved_history
from tests.support.paths import ROOT
from tests.support.users import GITHUB
from tests.support.waiting import eventually
from workflows.messages import CommandRequest
from workflows.task import versioned_queue

QUEUE = "autonomous-agents"


class FirstRelease:
    def __init__(self, temporal):
        self.temporal = temporal

    async def start(self, task, carried=()):
        orders = [{"task_id": task.id, "command": command, "run_id": f"carried-{command}"} for command in carried]
        return await self.temporal.start_workflow(
            "Task",
            {"task_id": task.id, "orders": orders},
            id=task.workflow.id,
            task_queue=QUEUE,
            id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            static_summary="Triage",
        )

    async def respond(self, *commands):
        poll = PollWorkflowTaskQueueRequest(namespace=self.temporal.namespace, task_queue={"name": QUEUE})
        token = (await self.temporal.workflow_service.poll_workflow_task_queue(poll)).task_token
        await self.temporal.workflow_service.respond_workflow_task_completed(
            RespondWorkflowTaskCompletedRequest(namespace=self.temporal.namespace, task_token=token, commands=commands)
        )

    async def apply_one_command(self):
        """Repeats the workflow task in which the saved history applied a command, read the queue and started a run."""
        events = saved_history("task.v1").events
        first = next(n for n, event in enumerate(events) if b'"obey"' in event.SerializeToString())
        markers = [event.marker_recorded_event_attributes for event in events[first : first + 2]]
        activity = events[first + 2].activity_task_scheduled_event_attributes
        kept = ("activity_id", "activity_type", "input", "start_to_close_timeout")
        await self.respond(
            *(
                WorkerCommand(
                    command_type=CommandType.COMMAND_TYPE_RECORD_MARKER,
                    record_marker_command_attributes={"marker_name": each.marker_name, "details": each.details},
                )
                for each in markers
            ),
            WorkerCommand(
                command_type=CommandType.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK,
                schedule_activity_task_command_attributes={name: getattr(activity, name) for name in kept}
                | {"task_queue": {"name": "nobody"}},
            ),
        )


@pytest.fixture
async def service(launch):
    return await launch(workers=0)


async def test_an_upgrade_replaces_workflows_and_loses_or_repeats_no_delivery_or_command(service):
    owner, old = service.user(), FirstRelease(service.temporal)
    busy, paused = await owner.create(GITHUB), await owner.create(GITHUB)
    await (await old.start(busy)).signal("run-now")
    await old.apply_one_command()
    await busy.workflow.signal("run-now")
    await (await old.start(paused, carried=["run-now", "resume"])).signal("pause")
    delivered = await busy.accept()

    await service.add_worker()

    await busy.called(2)
    last = await busy.run()
    runs = await busy.runs()
    assert [(run["trigger"], run["state"]) for run in runs] == [("webhook", "success"), *[("manual", "success")] * 2]
    assert (runs[0]["run_id"], runs[2]["run_id"], len(busy.calls)) == (delivered, last["run_id"], 3)

    async def is_paused():
        return (await paused.read())["paused"]

    await eventually(is_paused)
    assert [run["run_id"] for run in await paused.runs()] == ["carried-run-now"]

    # The old API and reconciler go on signalling by their own name, and are heard.
    await busy.update_stored({"$set": {"name": "Renamed"}})
    await busy.workflow.signal("wake")

    async def shows_the_new_name():
        return (await busy.workflow.query("status"))["name"] == "Renamed"

    await eventually(shows_the_new_name)
    await service.reconciled()
    assert (await busy.workflow.describe()).task_queue == versioned_queue(QUEUE)
    assert service.logs().count("workflow_replaced") == 2


async def test_commands_are_found_though_the_old_workflow_continued_as_new_at_the_last_moment(service):
    task, old = await service.user().create(GITHUB), FirstRelease(service.temporal)
    await task.synced()  # Temporal lets no workflow continue as new while a signal is waiting
    workflow = await old.start(task)
    state = await service.temporal.data_converter.encode(
        [{"task_id": task.id, "orders": [{"command": "pause", "run_id": "1"}]}]
    )
    await old.respond(
        WorkerCommand(
            command_type=CommandType.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION,
            continue_as_new_workflow_execution_command_attributes={"input": {"payloads": state}},
        )
    )
    await task.workflow.terminate()

    replacer = Replacer(TaskWorkflows(service.temporal, QUEUE))
    assert await replacer.inherited_commands(task.id, workflow.result_run_id) == [CommandRequest(task.id, "pause", "1")]


async def test_the_manuals_way_back_ends_the_workflows_that_the_old_release_cannot_run(service, tmp_path):
    task, temporal = await service.user().create(GITHUB), await temporal_process(tmp_path, port=0)
    await eventually(TaskWorkflows(service.temporal, QUEUE).running)
    [line] = re.findall(r"^temporal .*", (ROOT / "docs/how-to/deploying.md").read_text(), re.M)
    arguments = shlex.split(line.replace("$TEMPORAL_TASK_QUEUE", QUEUE))[1:]

    child = await asyncio.create_subprocess_exec(temporal.command[0], *arguments, env=service.env)
    assert await child.wait() == 0

    async def ended():
        return (await task.workflow.describe()).status.name == "TERMINATED"

    await eventually(ended)
