"""Running workflows must survive a new release. docs/explanation/architecture.md says what to do when this fails."""

import pytest
from temporalio.worker import Replayer

from tests.support.histories import saved_history
from workflows.scheduled import FireWorkflow, ReconcileWorkflow
from workflows.task import VERSION, TaskWorkflow

WORKFLOWS = {f"task.v{VERSION}": TaskWorkflow, "fire": FireWorkflow, "reconcile": ReconcileWorkflow}


@pytest.mark.parametrize("name", WORKFLOWS)
async def test_a_saved_history_replays(name):
    result = await Replayer(workflows=[WORKFLOWS[name]]).replay_workflow(saved_history(name))
    assert result.replay_failure is None
