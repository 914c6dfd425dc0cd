"""The one way to make a changed copy of a run."""

from collections.abc import Mapping, Set
from typing import Any

from app.runs.models import PARTS, Run, State, new_version

_STOPPED = {State.FAILED, State.CANCELLED}
NEXT_STATES: Mapping[State, Set[State]] = {
    State.QUEUED: {State.RUNNING, State.WAITING_APPROVAL, State.SUCCESS, State.SKIPPED, State.NEEDS_REVIEW, *_STOPPED},
    State.RUNNING: {State.QUEUED, State.WAITING_APPROVAL, State.SUCCESS, State.NEEDS_REVIEW, *_STOPPED},
    State.WAITING_APPROVAL: {State.QUEUED, State.NEEDS_REVIEW, *_STOPPED},
    State.FAILED: {State.QUEUED},
    State.NEEDS_REVIEW: {State.QUEUED, State.CANCELLED},
    State.SUCCESS: set(),
    State.SKIPPED: set(),
    State.CANCELLED: set(),
}
_PART_OF = {field: name for name, part in PARTS.items() for field in part.model_fields}


def change(run: Run, **fields: Any) -> Run:
    """Under a new version, so that whoever read the run before this is stored can no longer save it."""
    return annotate(run, version=None if run.from_caipe else new_version(), **fields)


def annotate(run: Run, **fields: Any) -> Run:
    """Under the same version, so that a worker which holds the run's lease can still record its call."""
    state = fields.get("state", run.state)
    assert state is run.state or state in NEXT_STATES[run.state], f"A run cannot go from {run.state} to {state}."
    update: dict[str, Any] = {}
    for name, value in fields.items():
        if name in vars(run):
            update[name] = value
        else:
            part = _PART_OF[name]
            update[part] = update.get(part, getattr(run, part)).model_copy(update={name: value})
    return run.model_copy(update=update)


def change_step(run: Run, **fields: Any) -> Run:
    """The current one."""
    steps = list(run.steps)
    steps[run.step] = run.current_step.model_copy(update=fields)
    return change(run, steps=steps)


def change_attempt(run: Run, **fields: Any) -> Run:
    """The last one."""
    return change(run, attempts=[*run.attempts[:-1], run.attempts[-1].model_copy(update=fields)])


def change_approval(run: Run, **fields: Any) -> Run:
    """The last one."""
    return change(run, approvals=[*run.approvals[:-1], run.approvals[-1].model_copy(update=fields)])
