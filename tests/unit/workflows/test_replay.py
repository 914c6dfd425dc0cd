"""Running workflows must survive a new release. docs/architecture.md says what to do when this fails."""

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from app.wiring.worker import WORKFLOWS
from tests.support.paths import ROOT

HISTORIES = sorted((ROOT / "tests" / "histories").rglob("*.json"))


def test_every_workflow_has_a_saved_history():
    assert {path.stem for path in HISTORIES} >= {each.__name__.removesuffix("Workflow").lower() for each in WORKFLOWS}


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_saved_history_replays(path):
    result = await Replayer(workflows=WORKFLOWS).replay_workflow(WorkflowHistory.from_json(path.stem, path.read_text()))
    assert result.replay_failure is None
