"""An earlier release runs what is stored as it is meant, or refuses it."""

import pytest

from app.definitions.playbooks.downgrade import downgraded
from app.definitions.playbooks.models import Draft
from app.definitions.playbooks.upgrade import STAND_IN_STEP, upgraded
from app.definitions.tasks.documents import NEEDS_LATER_RELEASE, read_task, task_document
from app.definitions.tasks.models import Task
from app.runs.drafts import draft
from app.runs.storage.documents import read_run, run_fields
from tests.support.users import task_body

WAIT_FOR = {"event_type": "done", "correlation": {"path": "id", "value": "{{ inputs.a }}"}, "timeout_seconds": 60}


def stored_steps(step):
    given = Draft(name="P", steps=[step])
    stored = downgraded("draft", given, withheld=False)
    assert Draft(**upgraded(stored)["draft"]) == given
    return stored["draft"]["steps"]


@pytest.mark.parametrize(
    "step",
    [
        {"prompt": r"{{ inputs.a }} {{ steps.b.c.result }} \{{ name }} {{ .Values.x }}", "read_only": True},
        {"prompt": "Do.", "approval": {"message": "May I?"}},
        {"prompt": "Do.", "approval": {}},
        {"wait_for": WAIT_FOR},
    ],
)
def test_a_step_that_uses_nothing_new_is_stored_with_no_new_field(step):
    assert stored_steps(step) == [step]


@pytest.mark.parametrize(
    "step",
    [
        {"when": "inputs.a"},
        {"for_each": "inputs.a"},
        {"tool": "notes.add"},
        {"tools": []},
        {"output_schema": {}},
        {"approval": {"prevent_self_approval": True}},
        {"approval": {"message": "{{ run.url }}"}},
        {"prompt": "{{ payload.a[0] }}"},
        {"prompt": r"\{{ payload.a[0] }}"},
        {"prompt": "{{ steps.a.output.result }}"},
        {"wait_for": WAIT_FOR | {"correlation": {"path": "id", "value": "{{ payload.id }}"}}},
    ],
)
def test_any_other_step_has_a_stand_in(step):
    assert stored_steps(step) == [STAND_IN_STEP]


def test_an_unfinished_draft_opens_from_where_it_used_to_be_stored():
    stand_in = {"name": "P", "steps": [{"name": "Unfinished", "prompt": "Later.", "scope": "unfinished-draft"}]}
    unfinished = {"name": "P", "steps": [{"name": "a"}]}
    assert upgraded({"draft": stand_in, "unfinished_draft": unfinished})["draft"] == unfinished


@pytest.mark.parametrize(
    ("fields", "its_runs_too"),
    [
        ({"tools": []}, True),
        ({"output_schema": {}}, True),
        ({"remember": True}, True),
        ({"budget": {"max_cost_per_run": 1}}, False),
        ({"notify": {"to": ["ops"], "when": "result"}}, False),
        ({"prevent_self_approval": True}, False),
    ],
)
def test_a_task_that_uses_something_new_is_marked(fields, its_runs_too):
    task = Task(id="t", edits=1, **task_body(**fields))
    stored = {"_id": "t"} | task_document(task)
    assert (stored["inputs"], read_task(stored).editable) == ({NEEDS_LATER_RELEASE: True}, task.editable)
    run = run_fields(draft(task, "manual"))
    assert ("unreadable" in run, read_run(run).unreadable) == (its_runs_too, [])


def test_any_other_task_has_no_new_field_where_the_first_release_allows_none():
    stored = task_document(Task(id="t", **task_body(budget={"max_runs_per_day": 1}, notify={"to": ["ops"]})))
    assert (stored["inputs"], [*stored["budget"]], [*stored["notify"]]) == ({}, ["max_runs_per_day"], ["to", "events"])
