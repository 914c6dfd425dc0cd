"""What is stored of a run, and what is made of the documents of CAIPE and of the first release."""

from datetime import UTC, datetime

from app.agents.interface import Ending
from app.agents.text import CUT_MARK
from app.agents.transcript import NO_TEXT
from app.definitions.tasks.models import Task
from app.runs.drafts import draft
from app.runs.journal import latest_entry
from app.runs.machine import commands
from app.runs.models import State
from app.runs.storage.documents import read_run, run_fields, update_between
from app.runs.storage.migration import caipe_entry, unjournaled_entry
from tests.support.users import task_body

AT = datetime(2026, 1, 1, tzinfo=UTC)
CAIPES = {"_id": "r", "run_id": "r", "task_id": "t", "task_name": "Triage", "status": "success", "started_at": AT}
WAIT_FOR = {"event_type": "done", "correlation": {"path": "id", "value": "1"}, "timeout_seconds": 60}


def first_release(**fields):
    return CAIPES | {"state": "success", "queued_at": AT, "version": "v", "step": 0, "lease": None} | fields


def attempt(step, state):
    return {"step": step, "number": 1, "state": state, "started_at": AT, "execution_context_id": "c"}


def call(attempt, said, events=0):
    kept = said if len(said) <= 500 else said[:500] + CUT_MARK
    return {"attempt": attempt, "events": events, "last_words_length": len(said), "last_words": kept, "bookmark": None}


def test_a_default_is_stored_only_where_the_first_release_or_an_index_needs_it():
    stored = run_fields(draft(Task(id="t", owner_id="ana@example.com", **task_body()), "manual"))
    assert {key for key, value in stored.items() if not value} == {"step", "backfilled", "worker_lost", "begun"}
    assert stored["steps"][0].keys() == {"name", "dynamic_agent_id"}
    assert stored.keys() >= {"run_id", "task_id", "task_name", "status", "started_at", "lane", "workspace", "in_line"}


def test_a_run_of_caipes_has_one_call_and_stays_caipes_when_it_is_changed():
    run = read_run(CAIPES | {"response_full": "Fine.", "error": None})
    assert (run.state, run.queued_at, caipe_entry(run).last_words) == (State.SUCCESS, AT, "Fine.")

    abandoned = read_run(CAIPES | {"status": "failed", "state": "needs_review"})
    update = update_between(abandoned, commands.cancel(abandoned, "ana", AT))
    assert update == {"$set": {"state": "cancelled", "status": "skipped", "cancelled_by": "ana"}}


def test_the_first_releases_calls_have_all_that_it_kept_and_say_when_that_is_cut():
    result, lost = "r" * 600, "x" * 600
    run = read_run(
        first_release(
            steps=[{"name": "one", "result": result}, {"name": "two", "result": "Done."}],
            step=1,
            attempts=[attempt(0, "needs_review"), attempt(0, "success"), attempt(1, "success")],
            calls=[call(0, lost), call(1, "May I?", events=1), call(1, result, events=1), call(2, "Done.", events=1)],
            events=[{"n": 1}, {"n": 2}, {"n": 3}],
            response_full="Done.",
        )
    )
    entries = [*(unjournaled_entry(run, index) for index in range(3)), latest_entry(run)]
    assert [(each.step, each.state, each.last_words, each.cut, each.events) for each in entries] == [
        (0, Ending.UNKNOWN, lost[:500] + CUT_MARK, True, []),
        (0, Ending.ASKED, "May I?", False, [{"n": 1}]),
        (0, Ending.DONE, result, False, [{"n": 2}]),
        (1, Ending.DONE, "Done.", False, [{"n": 3}]),
    ]


def test_the_first_releases_steps_get_their_types_and_their_state():
    awaited = {"correlation": "c", "until": AT}
    steps = [
        {"name": "call", "prompt": "Go.", "wait_for": None, "result": NO_TEXT},
        {"name": "heard", "prompt": "", "wait_for": WAIT_FOR, "result": "{}"},
        {"name": "waiting", "prompt": "", "wait_for": WAIT_FOR, "result": None},
    ]
    run = read_run(
        first_release(state="queued", steps=steps, step=2, listens=True, events_heard=["e"], awaited=awaited)
    )
    called, heard, waiting = run.steps
    assert (called.result, heard.event_key, heard.waiting, waiting.event_key) == ("", "e", None, None)
    assert (run_fields(run)["awaited"], run_fields(run)["events_heard"]) == (awaited, ["e"])
