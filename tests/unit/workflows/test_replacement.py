"""Which commands a replaced workflow hands on, read from real histories of each version."""

import json

import pytest

from app.control.temporal.replacement import unapplied_commands
from tests.support.histories import saved_history
from workflows.messages import Command, CommandRequest
from workflows.task import VERSION


@pytest.mark.parametrize("version", range(1, VERSION + 1))
async def test_a_command_is_handed_on_with_its_run_id_from_its_signal_until_it_is_applied(version):
    events = saved_history(f"task.v{version}").events

    def first(kind, after):
        return next(index for index in range(after, len(events)) if events[index].HasField(f"{kind}_event_attributes"))

    signalled = [event.workflow_execution_signaled_event_attributes.signal_name for event in events].index("run-now")
    applied = first("marker_recorded", signalled)
    activity = events[first("activity_task_scheduled", applied)].activity_task_scheduled_event_attributes
    dispatched = json.loads(activity.input.payloads[0].data)
    command = CommandRequest(dispatched["task_id"], Command.RUN_NOW, dispatched["run_id"])

    for last in range(len(events)):
        assert await unapplied_commands(events[: last + 1]) == [command] * (signalled <= last < applied)
