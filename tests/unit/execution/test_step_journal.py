import asyncio

import pytest

from app.agents.interface import Ending
from app.definitions.tasks.models import Task
from app.execution.loop import step_journal
from app.execution.loop.step_journal import StepJournal
from app.runs.drafts import draft
from tests.support.users import task_body
from tests.support.waiting import eventually

HOUR = 3600


@pytest.fixture
def stored():
    """For each record, its entries' numbers and states."""
    return []


@pytest.fixture
def journal(stored, monkeypatch):
    async def append(record):
        stored.append([(entry.number, entry.state) for entry in record.entries])
        return True

    monkeypatch.setattr(step_journal, "LINGER_SECONDS", HOUR)
    return StepJournal(draft(Task(id="t", owner_id="ana@example.com", **task_body()), "manual"), append=append)


async def test_a_result_shares_its_record_with_the_next_intent(journal, stored):
    journal.end(journal.begin(1, kind="tool"), Ending.DONE, "Added.")
    journal.flush_within(HOUR / 2)
    await asyncio.sleep(0)  # a write that had begun at once would take the result alone
    journal.add(journal.begin(2, kind="tool"))
    await journal.commit()
    assert stored == [[(1, Ending.DONE), (2, "running")]]


async def test_the_earliest_deadline_holds_for_all_that_has_been_added(journal, stored):
    journal.end(journal.begin(1, kind="model"), Ending.DONE, "I will add it.")
    journal.end(journal.begin(2, kind="tool"), Ending.DONE, "Added.")
    journal.flush_within(0)
    journal.end(journal.begin(3, kind="model"), Ending.DONE, "Done.")
    await eventually(lambda: stored)
    assert stored == [[(1, Ending.DONE), (2, Ending.DONE), (3, Ending.DONE)]]
