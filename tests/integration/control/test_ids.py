"""Ids that are drawn at random. The API's parts run in this process, so that the test can choose the draws."""

import uuid
from types import SimpleNamespace

import pytest

from app.agents.usage import Usage
from app.definitions.playbooks.models import Draft
from app.definitions.tasks.models import TaskInput
from app.kit.identity.caller import Caller
from app.kit.metrics import Metrics
from app.kit.settings import load_settings
from app.runs.ledger import Spender
from app.wiring.api import Api
from app.wiring.layers import open_layers
from tests.support.users import task_body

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
    editor, draft = Api(layers).steering.playbook_editor, Draft(name="Undo")
    deleted = await editor.create(draft, EARLIER)
    await editor.delete(deleted.id, EARLIER)
    assert (deleted.id, (await editor.create(draft, LATER)).id) == ("undo-aaaa", "undo-bbbb")
