"""The ids of what was deleted. The API's parts run in this process, so that a test can choose draws and moments."""

import uuid
from datetime import timedelta
from types import SimpleNamespace

import pytest

from app.agents.usage import Usage
from app.definitions.playbooks.models import Draft
from app.definitions.tasks.models import Task, TaskInput
from app.kit.clock import now
from app.kit.identity.caller import Caller
from app.kit.metrics import Metrics
from app.kit.settings import load_settings
from app.runs.drafts import draft
from app.runs.ledger import Spender
from app.wiring.api import Api
from app.wiring.layers import open_layers
from tests.support.users import task_body
from tests.support.waiting import eventually

EARLIER, LATER = (Caller(f"{name}@example.com", name, False) for name in ("earlier", "later"))


@pytest.fixture
async def layers(servers, temporal):
    settings = load_settings({"MONGODB_URI": servers.mongodb_uri, "MONGODB_DATABASE": f"test-{uuid.uuid4().hex[:8]}"})
    async with open_layers(settings, temporal, Metrics()) as opened:
        yield opened


@pytest.fixture(autouse=True)
def draws(monkeypatch):
    suffixes = iter(["aaaa", "aaaa", "bbbb", "cccc"])
    monkeypatch.setattr("app.kit.ids.secrets", SimpleNamespace(token_hex=lambda _: next(suffixes)))


async def test_a_new_task_takes_no_id_that_the_audit_record_or_the_usage_still_names(layers):
    editor, given = Api(layers).steering.editor, TaskInput(**task_body())
    deleted = (await editor.create(given, EARLIER)).task
    await layers.definitions.tasks.delete(deleted.id)
    await layers.runs.ledger.record(Spender("triage-bbbb", "Triage", EARLIER.email, "agent"), Usage(calls=1))
    assert (deleted.id, (await editor.create(given, LATER)).task.id) == ("triage-aaaa", "triage-cccc")


async def test_a_new_playbook_takes_no_id_that_the_audit_record_still_names(layers):
    editor, given = Api(layers).steering.playbook_editor, Draft(name="Undo")
    deleted = await editor.create(given, EARLIER)
    await editor.delete(deleted.id, EARLIER)
    assert (deleted.id, (await editor.create(given, LATER)).id) == ("undo-aaaa", "undo-bbbb")


async def test_a_late_purge_leaves_the_runs_of_a_new_task_with_the_same_id(layers):
    task, deleted_at = Task(id="nightly", **task_body()), now()
    runs = [
        draft(task, "manual", queued_at=at, started_at=at) for at in (deleted_at, deleted_at + timedelta(seconds=1))
    ]
    await layers.runs.store.insert(runs)
    await eventually(lambda: layers.control.sync.purger.purge(task.id, deleted_at))
    assert [await layers.runs.store.find(run.run_id) is not None for run in runs] == [False, True]
